/* Training SegNet to rebuild photographs, and to solve jigsaws of them. */
#include "engine/models/segnet.h"

#include <math.h>

#include "engine/data/jigsaw.h"
#include "engine/data/photo_set.h"
#include "engine/support/alloc.h"
#include "engine/tasks/segnet_picture.h"
#include "engine/tasks/task.h"

enum { TILE_SIDE = 96, WHOLE_SIDE = 224, IMAGES_SHOWN = 4 };
enum { FED_INPUT, FED_LABEL };
enum { METRIC_LOSS, METRIC_L1, METRIC_MSE, METRIC_CROSS_ENTROPY, METRIC_ACCURACY };

typedef struct {
    TaskData base;
    Album albums[SPLIT_COUNT];
} Photos;

static Album *album_of(const Task *task, SplitId split)
{
    return &((Photos *)task->data)->albums[split];
}

static int64_t side_of(const DdConfig *config)
{
    int64_t usual = config->variant == DD_VARIANT_VANILLA ? WHOLE_SIDE : TILE_SIDE;
    return config->data.patch ? config->data.patch : usual;
}

static SegnetSize size_of(const DdConfig *config)
{
    return (SegnetSize){.width = config->width ? (int)config->width : SEGNET_WIDTH,
                        .stages = config->depth ? (int)config->depth : SEGNET_STAGES,
                        .tiles = config->variant == DD_VARIANT_VANILLA ? 1 : JIGSAW_TILES,
                        .orders =
                            config->variant == DD_VARIANT_JIGSAW ? (int)config->permutations : 0};
}

static Shape batch_shape(const DdConfig *config, int64_t images)
{
    return (Shape){images * size_of(config).tiles, 1, side_of(config), side_of(config), CHANNELS};
}

static void recipe(DdConfig *config)
{
    config->epochs = 94;
    config->optimizer = DD_OPTIMIZER_SGD;
    config->lr = 0.01;
    config->weight_decay = 1e-4;
    config->schedule = DD_SCHEDULE_LINEAR;
    config->permutations = 500;
    config->loss_l1 = 2;
    config->loss_jigsaw = 0.1;
    config->data.augment = true;
}

static void follow(DdConfig *config)
{
    config->batch_size = config->variant == DD_VARIANT_VANILLA ? 64 : 32;
    config->data.patch = config->variant == DD_VARIANT_VANILLA ? WHOLE_SIDE : TILE_SIDE;
}

static bool check(const DdConfig *config, DdError *error)
{
    if (config->depth < 0 || config->depth > SEGNET_STAGES)
        return error_set(error, DD_BAD_INPUT, "depth: is %ld, but SegNet has 1 to %d stages",
                         config->depth, SEGNET_STAGES);
    int stages = size_of(config).stages;
    if (side_of(config) % (1 << stages))
        return error_set(error, DD_BAD_INPUT,
                         "data.patch: is %ld, but with a depth of %d it must be a multiple of %d",
                         side_of(config), stages, 1 << stages);
    if (config->variant == DD_VARIANT_JIGSAW &&
        (config->permutations < 2 || config->permutations > MAX_PERMUTATIONS))
        return error_set(error, DD_BAD_INPUT, "permutations: is %ld, but must be from 2 to %d",
                         config->permutations, MAX_PERMUTATIONS);
    return true;
}

static void close_data(TaskData *data)
{
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        album_free(&((Photos *)data)->albums[split]);
    free(data);
}

static TaskData *open_data(const DdDataConfig *config, int threads, const DdObserver *observer,
                           DdError *error)
{
    Photos *photos = alloc_zeroed(1, sizeof *photos);
    if (!photo_set_open(photos->albums, config, threads, observer, error)) {
        close_data(&photos->base);
        return NULL;
    }
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        photos->base.counts[split] = photos->albums[split].count;
    photo_set_fingerprint(photos->albums, photos->base.fingerprint);
    return &photos->base;
}

/* The task's own is the list of permutations, if there is a head. */
static bool plan(Task *task, DdError *error)
{
    (void)error;
    const DdDataConfig *data = &task->config->data;
    if (data->epoch_images)
        task->samples[SPLIT_TRAIN] = data->epoch_images;
    for (SplitId split = SPLIT_VAL; split < SPLIT_COUNT; split++)
        if (task->samples[split] && data->val_crops)
            task->samples[split] = data->val_crops;
    if (data->val_crops && !task->samples[SPLIT_VAL] && !task->samples[SPLIT_TEST])
        observer_say(task->observer, DD_NOTE,
                     "data.val_crops has no effect, as the data has no val or test folder");
    if (size_of(task->config).orders)
        task->own = permutations_choose(task->config->permutations);
    return true;
}

static void release(Task *task)
{
    free(task->own);
}

static size_t resident_bytes(const Task *task)
{
    size_t bytes = 0;
    for (SplitId split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        bytes += album_bytes_to_keep(album_of(task, split));
    return bytes;
}

static bool load(Task *task, bool resident, DdError *error)
{
    int threads = task->state->backend->threads;
    bool ok = true;
    for (SplitId split = SPLIT_TRAIN; ok && resident && split < SPLIT_COUNT; split++)
        ok = album_keep(album_of(task, split), threads, task->observer, error);
    return ok;
}

/* An epoch takes up where the last left off, so that none comes twice before all have come once. */
static int64_t photo_of(const Task *task, Sample sample)
{
    if (sample.epoch) {
        int64_t seen = (sample.epoch - 1) * task->samples[SPLIT_TRAIN] + sample.place;
        int64_t count = task->data->counts[SPLIT_TRAIN];
        sample = (Sample){SPLIT_TRAIN, .epoch = 1 + seen / count, .place = seen % count};
    }
    return task_item(task, sample);
}

static bool fill(const Task *task, Sample sample, float *const values[], DdError *error)
{
    const DdConfig *config = task->config;
    Cutting cutting = {side_of(config), size_of(config).tiles > 1,
                       .is_distorted = config->data.augment};
    if (task->own) {
        Random random = task_random(task, sample, "permutation");
        int64_t label = random_below(&random, config->permutations);
        cutting.order = (const Permutation *)task->own + label;
        *values[FED_LABEL] = (float)label;
    }
    const Album *album = album_of(task, sample.split);
    int64_t index = photo_of(task, sample);
    Canvas photo;
    if (!album_borrow(album, index, &photo, error))
        return false;
    jigsaw_cut(&photo, cutting, task_random(task, sample, "distortion"), values[FED_INPUT]);
    album_give_back(album, index, &photo);
    return true;
}

/* With the ports input and output, and for a jigsaw, label and logits. */
static Graph network(State *state, const DdConfig *config, int64_t images, NormMode mode)
{
    Graph graph = graph_create(state);
    ValueId input = graph_input(&graph, "input", batch_shape(config, images));
    Segnet net = segnet(&graph, input, size_of(config), mode);
    graph_output(&graph, "output", net.output);
    if (net.logits) {
        graph_input(&graph, "label", (Shape){images, 1, 1, 1, 1});
        graph_output(&graph, "logits", net.logits);
    }
    return graph;
}

/* A jigsaw's loss is the sum of its two terms times these, and of the offset. */
typedef struct {
    ValueId l1, jigsaw, offset;
} LossWeights;

static LossWeights loss_weights(Graph *graph, const DdConfig *config)
{
    Shape one = shape_rows(1, 1);
    LossWeights weights;
    if (config->loss_weights == DD_LOSS_WEIGHTS_FIXED) {
        weights.l1 = graph_fill(graph, one, (float)config->loss_l1);
        weights.jigsaw = graph_fill(graph, one, (float)config->loss_jigsaw);
        weights.offset = graph_fill(graph, one, 0);
        return weights;
    }
    ValueId jigsaw = layer_scalar(graph, "log_variance_jigsaw", -1.2);
    ValueId l1 = layer_scalar(graph, "log_variance_l1", 0);
    weights.l1 = graph_exp(graph, l1, -1);
    weights.jigsaw = graph_exp(graph, jigsaw, -1);
    weights.offset = graph_add(graph, jigsaw, l1);
    return weights;
}

static ValueId jigsaw_loss(Graph *graph, const DdConfig *config, ValueId l1, int64_t images)
{
    ValueId logits = graph_port(graph, "logits"), label = graph_port(graph, "label");
    ValueId entropy = graph_cross_entropy(graph, logits, label);
    LossWeights weights = loss_weights(graph, config);
    graph_tally(graph, "cross_entropy", entropy, images);
    graph_tally(graph, "accuracy", graph_accuracy(graph, logits, label), images);
    if (config->loss_weights == DD_LOSS_WEIGHTS_LEARNED) {
        graph_tally(graph, "weight_l1", weights.l1, images);
        graph_tally(graph, "weight_jigsaw", weights.jigsaw, images);
    }
    ValueId loss = graph_add(graph, graph_multiply(graph, l1, weights.l1), weights.offset);
    return graph_add(graph, loss, graph_multiply(graph, entropy, weights.jigsaw));
}

static Graph step(Task *task, Share share)
{
    int64_t images = max64(share.own_samples, 1);
    Graph graph = network(task->state, task->config, images, NORM_TRAIN);
    ValueId input = graph_port(&graph, "input"), output = graph_port(&graph, "output");
    ValueId l1 = graph_mae(&graph, output, input);
    graph_tally(&graph, "l1", l1, images);
    graph_tally(&graph, "mse", graph_mse(&graph, output, input), images);
    ValueId loss = task->own ? jigsaw_loss(&graph, task->config, l1, images) : l1;
    graph_tally(&graph, "loss", loss, images);
    task_train(&graph, task->config, loss, share);
    return graph;
}

static Graph scorer(Task *task, SplitId split, int64_t samples)
{
    (void)split;
    Graph graph = network(task->state, task->config, samples, NORM_RUNNING);
    if (task->own) {
        LossWeights weights = loss_weights(&graph, task->config);
        ValueId all[] = {weights.l1, weights.jigsaw, weights.offset};
        graph_output(&graph, "loss_weights", graph_concat(&graph, all, COUNT_OF(all)));
    }
    pass_precision(&graph, task_activation_type(task->config));
    return graph;
}

static Graph traced(State *state, const DdConfig *config)
{
    return network(state, config, 1, NORM_RUNNING);
}

/* NULL on failure. The caller frees it. */
static float *read_port(const Program *program, const char *port, DdError *error)
{
    Shape shape = graph_shape(&program->graph, graph_port(&program->graph, port));
    float *values = alloc_zeroed((size_t)shape_elements(shape), sizeof *values);
    if (program_read(program, port, values, error))
        return values;
    free(values);
    return NULL;
}

static bool score_pixels(const Task *task, const Program *program, int64_t count,
                         double rows[][MAX_METRICS], DdError *error)
{
    float *input = read_port(program, "input", error);
    float *output = input ? read_port(program, "output", error) : NULL;
    bool ok = output != NULL;
    int64_t values = shape_elements(batch_shape(task->config, 1));
    for (int64_t n = 0; ok && n < count; n++) {
        double absolute = 0, squared = 0;
        for (int64_t i = n * values; i < (n + 1) * values; i++) {
            double difference = output[i] - input[i];
            absolute += fabs(difference);
            squared += difference * difference;
        }
        rows[n][METRIC_LOSS] = rows[n][METRIC_L1] = absolute / (double)values;
        rows[n][METRIC_MSE] = squared / (double)values;
    }
    free(input);
    free(output);
    return ok;
}

static bool score_orders(const Task *task, const Program *program, int64_t count,
                         double rows[][MAX_METRICS], DdError *error)
{
    float weights[3], *labels = read_port(program, "label", error);
    float *all_logits = labels ? read_port(program, "logits", error) : NULL;
    bool ok = all_logits && program_read(program, "loss_weights", weights, error);
    int64_t orders = task->config->permutations;
    for (int64_t n = 0; ok && n < count; n++) {
        const float *logits = all_logits + n * orders;
        int64_t label = (int64_t)labels[n], best = 0;
        for (int64_t i = 1; i < orders; i++)
            best = logits[i] > logits[best] ? i : best;
        double total = 0, *row = rows[n];
        for (int64_t i = 0; i < orders; i++)
            total += exp((double)logits[i] - logits[best]);
        row[METRIC_CROSS_ENTROPY] = log(total) + logits[best] - logits[label];
        row[METRIC_ACCURACY] = best == label;
        row[METRIC_LOSS] =
            weights[0] * row[METRIC_L1] + weights[1] * row[METRIC_CROSS_ENTROPY] + weights[2];
    }
    free(labels);
    free(all_logits);
    return ok;
}

static bool score(Task *task, const Program *program, Sample first, int64_t count,
                  double rows[][MAX_METRICS], DdError *error)
{
    (void)first;
    return score_pixels(task, program, count, rows, error) &&
           (!task->own || score_orders(task, program, count, rows, error));
}

/* NULL on failure. The caller frees them. */
static Colour *read_colours(const Program *program, const char *port, int64_t count, DdError *error)
{
    float *values = read_port(program, port, error);
    Colour *colours = values ? alloc_zeroed((size_t)count, sizeof *colours) : NULL;
    for (int64_t i = 0; colours && i < count; i++)
        colours[i] = jigsaw_colour(values + i * CHANNELS);
    free(values);
    return colours;
}

static bool picture(Task *task, const Program *program, Sample first, int64_t count,
                    const char *path, DdError *error)
{
    (void)first;
    count = min64(count, IMAGES_SHOWN);
    int64_t pixels = shape_pixels(batch_shape(task->config, count));
    Colour *inputs = read_colours(program, "input", pixels, error);
    Colour *outputs = inputs ? read_colours(program, "output", pixels, error) : NULL;
    Reconstructions shown = {count, size_of(task->config).tiles > 1 ? JIGSAW_SIDE : 1,
                             side_of(task->config), inputs, outputs};
    bool ok = outputs && reconstructions_save(&shown, path, error);
    free(inputs);
    free(outputs);
    return ok;
}

/* The head's classes mean nothing without the list. */
static void describe(const Task *task, json_t *metadata)
{
    const Permutation *orders = task->own;
    if (!orders)
        return;
    size_t count = (size_t)task->config->permutations;
    char *text = alloc_zeroed(count, JIGSAW_TILES + 1), *next = text;
    for (size_t i = 0; i < count; i++) {
        for (int slot = 0; slot < JIGSAW_TILES; slot++)
            *next++ = (char)('0' + orders[i].tiles[slot]);
        *next++ = i + 1 < count ? ' ' : '\0';
    }
    json_object_set_new(metadata, "permutations", json_string(text));
    free(text);
}

const TaskKind segnet_task = {
    .unit = "images",
    .recipe = recipe,
    .follow = follow,
    .check = check,
    .open_data = open_data,
    .close_data = close_data,
    .plan = plan,
    .release = release,
    .resident_bytes = resident_bytes,
    .load = load,
    .step = step,
    .scorer = scorer,
    .ports = {[FED_INPUT] = "input", [FED_LABEL] = "label"},
    .fill = fill,
    .metrics = {"loss", "l1", "mse", "cross_entropy", "accuracy"},
    .score = score,
    .picture = picture,
    .traced = traced,
    .describe = describe,
};
