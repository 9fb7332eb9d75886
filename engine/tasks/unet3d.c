/* The 3-D U-Net's task. The volumes lie on the device, which cuts and turns the crops, so all that
 * the host sends for a sample is where it is. */
#include "engine/models/unet3d.h"

#include <math.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "engine/tasks/measures.h"
#include "engine/volumes/crop_pick.h"
#include "engine/volumes/histogram.h"
#include "engine/volumes/slices.h"
#include "engine/volumes/volume_set.h"

#define PORT_PICKS "picks"
#define METRIC_NAMES "loss", "l1", "l1_0", "l1_1", "l1_2", "l1_3", "l1_4", "chi2"

enum { METRIC_LOSS, METRIC_L1, METRIC_L1_0, METRIC_CHI2 = METRIC_L1_0 + 5 };
enum { USUAL_VAL_CROPS = 16, VELOCITY_CHANNEL = 1, MAX_WIDTH = 1024 };

/* Beyond this, a crop's sum of physical densities could overflow fp32. */
static const float HIGHEST_DENSITY = 4;

static const char *const METRICS[] = {METRIC_NAMES};
static const char *const VOLUME_ENTRIES[SPLIT_COUNT] = {"volume.train", "volume.val",
                                                        "volume.test"};
static const char *const FIELD_PORTS[FIELD_COUNT] = {"input", "target"};

enum { TRUE_DENSITY, PREDICTED_DENSITY, DENSITIES };
static const char *const DENSITY_PORTS[DENSITIES] = {"target_density", "output_density"};

typedef struct {
    ValueRange bins[SPLIT_COUNT];   /* of the true density, over all the crops that are scored */
    Histogram densities[DENSITIES]; /* of this rank's crops, in the scoring that is under way */
} DensityTally;

static const VolumeSet *volumes_of(const Task *task)
{
    return (const VolumeSet *)task->data;
}

/* With no validation volume, it does as the original does. */
static SplitId source_of(const Task *task, SplitId split)
{
    return task->data->counts[split] ? split : SPLIT_TRAIN;
}

static const Grid *grid_of(const Task *task, SplitId split)
{
    return &volumes_of(task)->grids[source_of(task, split)];
}

static int depth_of(const DdConfig *config)
{
    return config->depth ? (int)config->depth : UNET3D_DEPTH;
}

static bool turns_vector(const Task *task, Field field)
{
    return task->config->data.augment && task->config->data.turn_vectors &&
           grid_of(task, SPLIT_TRAIN)->channels[field] >= VELOCITY_CHANNEL + 3;
}

static void recipe(DdConfig *config)
{
    config->width = UNET3D_WIDTH;
    config->depth = UNET3D_DEPTH;
    config->epochs = 2;
    config->schedule = DD_SCHEDULE_PIECEWISE;
    config->lr_scaling = DD_LR_SCALING_LINEAR;
    config->warmup_steps = 5000;
    config->loss_density = 0.01;
    config->data.patch = 256;
    config->data.augment = true;
    config->data.crops_per_rank = 20;
    config->data.val_crops = USUAL_VAL_CROPS;
}

static bool check(const DdConfig *config, DdError *error)
{
    if (config->depth < 0 || config->depth > UNET3D_MAX_DEPTH)
        return error_set(error, DD_BAD_INPUT, "depth: unet3d has from 1 to %d levels",
                         UNET3D_MAX_DEPTH);
    if (config->width < 0 || config->width > MAX_WIDTH)
        return error_set(error, DD_BAD_INPUT, "width: must be from 1 to %d", MAX_WIDTH);
    if (config->data.crops_per_rank < 1 || config->data.val_crops < 0)
        return error_set(error, DD_BAD_INPUT,
                         "data.crops_per_rank and data.val_crops must be positive");
    int multiple = 1 << depth_of(config);
    if (config->data.patch < multiple || config->data.patch % multiple)
        return error_set(error, DD_BAD_INPUT,
                         "data.patch: is %ld, but must be a multiple of %d for a depth of %d",
                         config->data.patch, multiple, depth_of(config));
    return true;
}

static bool check_volume(const Task *task, SplitId split, DdError *error)
{
    const VolumeSet *set = volumes_of(task);
    const Grid *grid = &set->grids[split];
    const char *path = set->paths[split];
    if (task->config->data.patch > min64(grid->d, min64(grid->h, grid->w)))
        return error_set(error, DD_BAD_INPUT, "data.patch: is %ld, but %s is only %ld x %ld x %ld",
                         task->config->data.patch, path ? path : "each phantom (data.size)",
                         grid->d, grid->h, grid->w);
    float highest = set->files[split].channels[grid_first_channel(grid, FIELD_TARGET)].max /
                    set->divisors[FIELD_TARGET];
    if (task->config->loss_density != 0 && highest > HIGHEST_DENSITY)
        return error_set(error, DD_BAD_INPUT,
                         "loss.density: channel 0 of '%s' in %s reaches %.4g, where exp(%.0f x) is "
                         "too large; scale it to [-1, 1], or set loss.density to 0",
                         FIELD_DATASETS[FIELD_TARGET], path, highest, UNET3D_DENSITY_GAIN);
    return true;
}

static bool plan(Task *task, DdError *error)
{
    const DdDataConfig *data = &task->config->data;
    const int64_t *counts = task->data->counts;
    for (SplitId split = 0; split < SPLIT_COUNT; split++)
        if (counts[split] && !check_volume(task, split, error))
            return false;
    bool only_tests = volumes_of(task)->is_for_testing;
    volume_set_remark(volumes_of(task), task->observer);
    for (Field field = 0; data->augment && data->turn_vectors && field < FIELD_COUNT; field++)
        if (!turns_vector(task, field))
            observer_say(task->observer, DD_NOTE,
                         "data.turn_vectors has no effect on '%s', which has no channels 1 to 3",
                         FIELD_DATASETS[field]);
    task->samples[SPLIT_TRAIN] = data->crops_per_rank * task->team->count;
    task->samples[SPLIT_VAL] = data->val_crops ? data->val_crops : USUAL_VAL_CROPS;
    task->samples[SPLIT_TEST] = counts[SPLIT_TEST] || only_tests ? task->samples[SPLIT_VAL] : 0;
    task->scored_together = 1; /* so that the device's means are a sample's */
    task->own = alloc_zeroed(1, sizeof(DensityTally));
    return true;
}

static void release(Task *task)
{
    free(task->own);
}

/* The crops that are scored stay upright, and are the same in every epoch. */
static CropPick pick_of(const Task *task, Sample sample)
{
    const DdDataConfig *data = &task->config->data;
    bool trains = sample.split == SPLIT_TRAIN;
    Random random = task_random(task, sample, "crop");
    return crop_pick_draw(&random, grid_of(task, sample.split),
                          trains ? task_item(task, sample) : 0, data->patch,
                          trains && data->augment);
}

static bool fill(const Task *task, Sample sample, float *const values[], DdError *error)
{
    (void)error;
    CropPick pick = pick_of(task, sample);
    crop_pick_write(&pick, values[0]);
    return true;
}

typedef struct {
    Task *task;
    SplitId source;
    bool stopped;
} Upload;

/* Any rank may score any crop, so each must know the bins before the first. */
static void widen_bins(Task *task, SplitId split, int64_t plane, const float *voxels)
{
    const Grid *grid = grid_of(task, split);
    int64_t channels = grid_channels(grid);
    const float *density = voxels + grid_first_channel(grid, FIELD_TARGET);
    for (Sample sample = {.split = split}; sample.place < task->samples[split]; sample.place++) {
        CropPick pick = pick_of(task, sample);
        if (plane < pick.lowest[0] || plane >= pick.lowest[0] + pick.side)
            continue;
        for (int64_t row = pick.lowest[1]; row < pick.lowest[1] + pick.side; row++)
            range_widen(&((DensityTally *)task->own)->bins[split],
                        density + (row * grid->w + pick.lowest[2]) * channels, pick.side, channels);
    }
}

static bool upload_plane(void *context, int64_t plane, float *voxels)
{
    Upload *upload = context;
    Task *task = upload->task;
    size_t bytes = grid_plane_bytes(grid_of(task, upload->source));
    char *volume = state_address_of(task->state, VOLUME_ENTRIES[upload->source]);
    task->state->backend->upload(task->state->backend, volume + (size_t)plane * bytes, voxels,
                                 bytes);
    for (SplitId split = SPLIT_VAL; split < SPLIT_COUNT; split++)
        if (source_of(task, split) == upload->source)
            widen_bins(task, split, plane, voxels);
    const DdObserver *observer = task->observer;
    upload->stopped = observer->should_stop && observer->should_stop(observer->context);
    return !upload->stopped;
}

static bool load(Task *task, bool resident, DdError *error)
{
    (void)resident;
    for (SplitId split = 0; split < SPLIT_COUNT; split++)
        ((DensityTally *)task->own)->bins[split] = (ValueRange){INFINITY, -INFINITY};
    for (Upload upload = {.task = task}; upload.source < SPLIT_COUNT && !upload.stopped;
         upload.source++)
        if (state_find(task->state, VOLUME_ENTRIES[upload.source]) &&
            !volume_set_read(volumes_of(task), upload.source, (int)task->config->threads,
                             upload_plane, &upload, error))
            return false;
    return true;
}

static ValueId stacked_volumes(Graph *graph, const Task *task, SplitId split)
{
    const Grid *grid = grid_of(task, split);
    SplitId source = source_of(task, split);
    StateEntry entry = {
        .dtype = DTYPE_F32,
        .shape = {1, task->data->counts[source] * grid->d, grid->h, grid->w, grid_channels(grid)},
        .place = {.bank = BANK_FROZEN}};
    snprintf(entry.name, sizeof entry.name, "%s", VOLUME_ENTRIES[source]);
    return graph_state_value(graph, &entry);
}

static ValueId network(Graph *graph, const Task *task, ValueId input)
{
    const DdConfig *config = task->config;
    ValueId output = unet3d(graph, input, (int)grid_of(task, SPLIT_TRAIN)->channels[FIELD_TARGET],
                            config->width ? (int)config->width : UNET3D_WIDTH, depth_of(config));
    graph_output(graph, "output", output);
    return output;
}

/* From the picks to the loss. The crops and the output become ports. */
static Unet3dLoss forward(Graph *graph, const Task *task, SplitId split, int64_t samples)
{
    const Grid *grid = grid_of(task, split);
    int64_t side = task->config->data.patch;
    ValueId volumes = stacked_volumes(graph, task, split), crops[FIELD_COUNT];
    ValueId picks = graph_input(graph, PORT_PICKS, (Shape){samples, 1, 1, 1, CROP_COLUMNS});
    for (Field field = 0; field < FIELD_COUNT; field++) {
        crops[field] = graph_crop(
            graph, volumes, picks, (Shape){samples, side, side, side, grid->channels[field]},
            grid_first_channel(grid, field), turns_vector(task, field) ? VELOCITY_CHANNEL : 0);
        graph_output(graph, FIELD_PORTS[field], crops[field]);
    }
    return unet3d_loss(graph, network(graph, task, crops[FIELD_INPUT]), crops[FIELD_TARGET],
                       (float)task->config->loss_density);
}

static Graph step(Task *task, Share share)
{
    Graph graph = graph_create(task->state);
    int64_t samples = max64(share.own_samples, 1);
    Unet3dLoss loss = forward(&graph, task, SPLIT_TRAIN, samples);
    graph_tally(&graph, METRICS[METRIC_LOSS], loss.total, samples);
    graph_tally(&graph, METRICS[METRIC_L1], loss.l1, samples);
    task_train(&graph, task->config, loss.total, share);
    return graph;
}

static Graph scorer(Task *task, SplitId split, int64_t samples)
{
    Graph graph = graph_create(task->state);
    Unet3dLoss loss = forward(&graph, task, split, samples);
    graph_output(&graph, METRICS[METRIC_LOSS], loss.total);
    graph_output(&graph, METRICS[METRIC_L1], loss.l1);
    ValueId output = graph_port(&graph, "output"), target = graph_port(&graph, "target");
    for (int64_t c = 0; c < min64(graph_shape(&graph, target).c, METRIC_CHI2 - METRIC_L1_0); c++) {
        ValueId predicted = graph_slice(&graph, output, c, 1),
                real = graph_slice(&graph, target, c, 1);
        graph_output(&graph, METRICS[METRIC_L1_0 + c], graph_mae(&graph, predicted, real));
        if (c == 0) {
            graph_output(&graph, DENSITY_PORTS[TRUE_DENSITY], real);
            graph_output(&graph, DENSITY_PORTS[PREDICTED_DENSITY], predicted);
        }
    }
    pass_precision(&graph, task_activation_type(task->config));
    return graph;
}

static bool count_densities(Task *task, const Program *program, SplitId split, DdError *error)
{
    DensityTally *tally = task->own;
    for (int i = 0; i < DENSITIES; i++) {
        float *values = port_read(program, DENSITY_PORTS[i], error);
        if (!values)
            return false;
        histogram_add(&tally->densities[i], tally->bins[split], values,
                      shape_elements(port_shape(program, DENSITY_PORTS[i])));
        free(values);
    }
    return true;
}

static bool score(Task *task, const Program *program, Sample first, int64_t count,
                  double rows[][MAX_METRICS], DdError *error)
{
    (void)count;
    for (size_t i = 0; i < COUNT_OF(METRICS); i++) {
        float value = NAN;
        if (graph_port(&program->graph, METRICS[i]) &&
            !program_read(program, METRICS[i], &value, error))
            return false;
        rows[0][i] = value;
    }
    return count_densities(task, program, first.split, error);
}

/* There is one histogram of all the crops, whichever ranks scored them. */
static bool pool_scores(Task *task, SplitId split, double means[MAX_METRICS], DdError *error)
{
    (void)split;
    Histogram *own = ((DensityTally *)task->own)->densities, pooled[DENSITIES] = {0};
    size_t ranks = (size_t)task->team->count;
    Histogram(*all)[DENSITIES] = alloc_zeroed(ranks, sizeof *all);
    memcpy(all[task->team->member.rank], own, sizeof *all);
    memset(own, 0, sizeof *all);
    bool ok = team_merge(task->team, all, ranks * sizeof *all, error);
    for (size_t rank = 0; rank < ranks; rank++)
        for (int i = 0; i < DENSITIES; i++)
            for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
                pooled[i].counts[bin] += all[rank][i].counts[bin];
    free(all);
    means[METRIC_CHI2] = histogram_chi2(&pooled[TRUE_DENSITY], &pooled[PREDICTED_DENSITY]);
    return ok;
}

static bool picture(Task *task, const Program *program, Sample first, int64_t count,
                    const char *path, DdError *error)
{
    (void)task, (void)first, (void)count;
    return slices_save(program, path, error);
}

static void describe(const Task *task, json_t *metadata)
{
    volume_set_describe(volumes_of(task), metadata);
}

const TaskKind unet3d_task = {
    .unit = "volumes",
    .recipe = recipe,
    .check = check,
    .open_data = volume_set_open,
    .close_data = volume_set_close,
    .conform = volume_set_conform,
    .plan = plan,
    .release = release,
    .load = load,
    .step = step,
    .scorer = scorer,
    .ports = {PORT_PICKS},
    .fill = fill,
    .metrics = {METRIC_NAMES},
    .score = score,
    .pool_scores = pool_scores,
    .picture = picture,
    .describe = describe,
};
