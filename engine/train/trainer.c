/* Everything that can be decided, and refused, before a run starts. */
#include "engine/train/trainer.h"

#include <errno.h>
#include <png.h>
#include <string.h>

#include "engine/data/sampler.h"
#include "engine/models/ddnet.h"
#include "engine/support/alloc.h"
#include "engine/train/budget.h"
#include "engine/train/device.h"
#include "engine/train/prune.h"
#include "engine/train/vgg_weights.h"
#include "engine/train/weights.h"
#include "kernels/machine.h"

DdConfig dd_config_default(void)
{
    return (DdConfig){
        .epochs = 50,
        .batch_size = 1,
        .ranks = 1,
        .lr = 1e-4,
        .decay = 0.95,
        .loss_ms_ssim = 0.1,
        .gr_mode = DD_GRAPHS_REPLAY,
        .checkpoint_minutes = 10,
        .data = {.size = 256, .window = {-1024, 3071}, .patches_per_slice = 1},
        .prune = {.amount = 0.5, .hold = true},
    };
}

DdConfig dd_config_for(DdModel model)
{
    DdConfig config = dd_config_default();
    config.model = model;
    if (model != DD_MODEL_DDNET) {
        config.loss_ms_ssim = model == DD_MODEL_VGG16 ? 0.03 : 0.04;
        config.loss_vgg = model == DD_MODEL_VGG16 ? 0.05 : 0.04;
    }
    return config;
}

bool trainer_check_config(const DdConfig *config, DdError *error)
{
    const DdDataConfig *data = &config->data;
    if (!data->dir == !data->phantoms)
        return error_set(error, DD_BAD_INPUT,
                         "set either data.dir, to a folder of pairs, or data.phantoms, to a number "
                         "of phantoms to simulate");
    if (config->batch_size < 1 || data->patches_per_slice < 1 ||
        !(data->window[0] < data->window[1]))
        return error_set(error, DD_BAD_INPUT,
                         "batch_size and data.patches_per_slice must be positive, and data.window "
                         "must rise");
    if (data->patch && (data->patch < DDNET_MIN_SIDE || data->patch % DDNET_SIDE_MULTIPLE))
        return error_set(error, DD_BAD_INPUT,
                         "data.patch is %ld, but DDNet trains on sides that are multiples of %d, "
                         "from %d up",
                         data->patch, DDNET_SIDE_MULTIPLE, DDNET_MIN_SIDE);
    if (!(config->prune.amount >= 0 && config->prune.amount < 1))
        return error_set(error, DD_BAD_INPUT, "prune.amount must be from 0 to below 1");
    if (prune_narrows(config) && !config->prune.hold)
        return error_set(error, DD_BAD_INPUT,
                         "prune.hold cannot be false with prune.type l1_struc, as the channels "
                         "that it removes are gone and cannot grow back");
    return true;
}

static const char *slice_label(const Slice *slice)
{
    return slice->scans[DOSE_LOW].path ? slice->scans[DOSE_LOW].path : "each phantom (data.size)";
}

static bool check_size(const Dataset *dataset, const Slice *slice, DdError *error)
{
    const Slice *first = dataset->splits[SPLIT_TRAIN].slices;
    int64_t patch = dataset->config.patch, side = min64(slice->rows, slice->cols);
    bool trained_whole = slice->split == SPLIT_TRAIN && !patch;
    if (side < DDNET_MIN_SIDE)
        error_format(error, DD_BAD_INPUT, "DDNet needs sides of at least %d", DDNET_MIN_SIDE);
    else if (slice->split == SPLIT_TRAIN && side < patch)
        error_format(error, DD_BAD_INPUT, "too small for data.patch = %ld", patch);
    else if (trained_whole &&
             (slice->rows % DDNET_SIDE_MULTIPLE || slice->cols % DDNET_SIDE_MULTIPLE))
        error_format(error, DD_BAD_INPUT,
                     "DDNet trains on whole slices only if their sides are multiples of %d; set "
                     "data.patch to train on crops",
                     DDNET_SIDE_MULTIPLE);
    else if (trained_whole && (slice->rows != first->rows || slice->cols != first->cols))
        error_format(error, DD_BAD_INPUT,
                     "whole training slices must be of one size, and %s is %ld x %ld; set "
                     "data.patch to train on crops",
                     slice_label(first), first->rows, first->cols);
    else
        return true;
    return error_prefix(error, "%s is %ld x %ld", slice_label(slice), slice->rows, slice->cols);
}

bool trainer_check_data(const DdDataConfig *config, const Dataset *data, DdError *error)
{
    enum { MAX_EPOCH_SAMPLES = 100 * 1000 * 1000 };
    Dataset as_configured = *data, *dataset = &as_configured;
    dataset->config = *config;
    for (size_t i = 0; i < dataset->count; i++)
        if (!check_size(dataset, &dataset->slices[i], error))
            return false;
    return sampler_epoch_size(dataset) <= MAX_EPOCH_SAMPLES ||
           error_set(error, DD_BAD_INPUT,
                     "an epoch would have %zu samples, over the limit of %d; lower "
                     "data.patches_per_slice",
                     sampler_epoch_size(dataset), MAX_EPOCH_SAMPLES);
}

static bool open_data(DdTrainer *trainer, const DdDataConfig *config, DdError *error)
{
    return (trainer->borrows_data ||
            dataset_open(&trainer->dataset, config, trainer->threads, &trainer->observer, error)) &&
           trainer_check_data(config, &trainer->dataset, error);
}

/* Any program may come to use the full step's rival kernels, and so need their scratch. */
static void reserve_workspace(DdTrainer *trainer, const Program *program)
{
    size_t bytes = choices_workspace_bytes(&trainer->choices, program);
    if (bytes > trainer->workspace_bytes)
        trainer->workspace_bytes = bytes;
}

static CompileOptions compile_options(const DdTrainer *trainer)
{
    return (CompileOptions){.no_capture = trainer->config.gr_mode == DD_GRAPHS_NONE};
}

static Program *compile(DdTrainer *trainer, Graph graph, DdError *error)
{
    Program *program = program_compile(&graph, compile_options(trainer), error);
    if (!program || !choices_apply(&trainer->choices, program, error)) {
        program_destroy(program);
        return NULL;
    }
    if (trainer->workspace)
        program_bind(program, trainer->workspace);
    else
        reserve_workspace(trainer, program);
    return program;
}

Program *trainer_scorer(DdTrainer *trainer, const Slice *slice, Scored scored, DdError *error)
{
    Shape image = {1, 1, slice->rows, slice->cols, 1};
    Program **scorer = &trainer->scorers[scored];
    if (*scorer) {
        const Graph *graph = &(*scorer)->graph;
        if (shape_equal(graph_shape(graph, graph_port(graph, PORT_INPUT)), image))
            return *scorer;
        program_destroy(*scorer);
    }
    return *scorer =
               compile(trainer,
                       enhancement_scores(&trainer->state, &trainer->config, image, scored), error);
}

static bool compile_step(DdTrainer *trainer, int64_t samples, Program **step, DdError *error)
{
    Share share = team_share(&trainer->team, samples);
    const Slice *first = trainer->dataset.splits[SPLIT_TRAIN].slices;
    int64_t patch = trainer->config.data.patch;
    Shape shape = {max64(share.own_samples, 1), 1, patch ? patch : first->rows,
                   patch ? patch : first->cols, 1};
    Graph graph = enhancement_step(&trainer->state, &trainer->config, shape);
    pass_allreduce(&graph, share, trainer->config.sync_bn);
    *step = compile(trainer, graph, error);
    return *step != NULL;
}

/* An epoch that is resumed with another number of ranks ends with a step of another size. */
Program *trainer_step(DdTrainer *trainer, int64_t samples, DdError *error)
{
    if (samples == trainer->step_samples)
        return trainer->full_step;
    if (trainer->short_step && samples == trainer->short_samples)
        return trainer->short_step;
    program_destroy(trainer->short_step);
    if (!compile_step(trainer, trainer->short_samples = samples, &trainer->short_step, error))
        return NULL;
    size_t bytes = trainer->short_step->workspace_bytes;
    if (bytes <= trainer->workspace_bytes)
        return trainer->short_step;
    if (!(trainer->spare_workspace = trainer->backend.alloc(&trainer->backend, bytes))) {
        error_format(error, DD_FAILED, "cannot allocate %zu bytes for the epoch's last step",
                     bytes);
        return NULL;
    }
    program_bind(trainer->short_step, trainer->spare_workspace);
    return trainer->short_step;
}

static bool list_choices(DdTrainer *trainer, DdError *error)
{
    if (trainer->config.gr_mode != DD_GRAPHS_AUTOTUNE)
        return true;
    if (!choices_list(&trainer->choices, trainer->full_step, error))
        return false;
    reserve_workspace(trainer, trainer->full_step);
    return true;
}

/* Scorers are compiled for every size now, so that the workspace is large enough for them all. */
static bool compile_programs(DdTrainer *trainer, DdError *error)
{
    int64_t samples = (int64_t)sampler_epoch_size(&trainer->dataset);
    trainer->step_samples = min64(trainer->config.batch_size * trainer->team.count, samples);
    trainer->batch = max64(team_share(&trainer->team, trainer->step_samples).own_samples, 1);
    int64_t remainder = trainer->short_samples = samples % trainer->step_samples;
    if (!compile_step(trainer, trainer->step_samples, &trainer->full_step, error) ||
        !list_choices(trainer, error) ||
        (remainder && !compile_step(trainer, remainder, &trainer->short_step, error)))
        return false;
    const Dataset *dataset = &trainer->dataset;
    for (size_t i = dataset->splits[SPLIT_TRAIN].count; i < dataset->count; i++)
        if (!trainer_scorer(trainer, &dataset->slices[i], SCORE_MODEL, error) ||
            !trainer_scorer(trainer, &dataset->slices[i], SCORE_INPUT, error))
            return false;
    return true;
}

static void discard_programs(DdTrainer *trainer)
{
    choices_free(&trainer->choices);
    Program **programs[] = {&trainer->full_step, &trainer->short_step,
                            &trainer->scorers[SCORE_MODEL], &trainer->scorers[SCORE_INPUT]};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        program_destroy(*programs[i]);
        *programs[i] = NULL;
    }
}

bool trainer_recompile(DdTrainer *trainer, DdError *error)
{
    discard_programs(trainer);
    return compile_programs(trainer, error);
}

/* The narrow programs are tried first, so that the plan covers them and they cannot fail later. */
static bool plan_programs(DdTrainer *trainer, DdError *error)
{
    bool narrows = prune_narrows(&trainer->config);
    trainer->state.holds_weights = prune_holds(&trainer->config);
    if (narrows)
        prune_declare_narrow(&trainer->state, &trainer->config);
    if (!compile_programs(trainer, error))
        return false;
    trainer->plan.sparse_parameters = state_parameter_count(&trainer->state);
    trainer->plan.sparse_flops_per_step = trainer->full_step->flops;
    if (!narrows)
        return true;
    discard_programs(trainer);
    state_free(&trainer->state);
    return compile_programs(trainer, error);
}

static bool plan_features(DdTrainer *trainer, DdError *error)
{
    if (!enhancement_takes_features(&trainer->config))
        return true;
    const Slice *first = trainer->dataset.splits[SPLIT_TRAIN].slices;
    Shape image = {1, 1, first->rows, first->cols, 1};
    Graph graph = enhancement_features(&trainer->state, &trainer->config, image);
    trainer->features.program = program_compile(&graph, compile_options(trainer), error);
    return trainer->features.program != NULL;
}

static void describe_libraries(DdTrainer *trainer)
{
    char tiff[32];
    tiff_describe(tiff, sizeof tiff);
    snprintf(trainer->libraries, sizeof trainer->libraries, "%s, %s, libpng %s",
             trainer->backend.libraries, tiff, png_get_libpng_ver(NULL));
}

static void describe(DdTrainer *trainer)
{
    static const char *const PRECISIONS[] = {
        [DD_MP_FP32] = "fp32", [DD_MP_TF32] = "tf32", [DD_MP_BF16] = "bf16", [DD_MP_FP16] = "fp16"};
    const Dataset *dataset = &trainer->dataset;
    describe_libraries(trainer);
    DdPlan *plan = &trainer->plan;
    plan->parameters = state_parameter_count(&trainer->state);
    plan->train_slices = (int64_t)dataset->splits[SPLIT_TRAIN].count;
    plan->val_slices = (int64_t)dataset->splits[SPLIT_VAL].count;
    plan->test_slices = (int64_t)dataset->splits[SPLIT_TEST].count;
    plan->steps_per_epoch = divide_up((int64_t)sampler_epoch_size(dataset), trainer->step_samples);
    plan->kernels_per_step = trainer->full_step->graph.node_count;
    const TargetFeatures *features = &trainer->features;
    double remade = features->program && !features->slices
                        ? features->program->flops * (double)trainer->batch
                        : 0;
    plan->flops_per_step = trainer->full_step->flops + remade;
    plan->sparse_flops_per_step += remade;
    plan->threads = trainer->threads;
    plan->device = trainer->config.device == DD_DEVICE_CUDA ? "cuda" : "cpu";
    plan->precision = PRECISIONS[trainer->config.mp];
    plan->device_name = trainer->backend.device_name;
    plan->loader = trainer->data_home == DATA_ON_DISK ? "stream" : "doll";
    plan->libraries = trainer->libraries;
    memcpy(plan->data_fingerprint, dataset->fingerprint, DD_FINGERPRINT_SIZE);
    if (trainer->step_samples < trainer->team.count)
        observer_say(
            &trainer->observer, DD_WARNING,
            "ranks: an epoch has only %ld samples, so %ld of the %d ranks have none to train on",
            trainer->step_samples, trainer->team.count - trainer->step_samples,
            trainer->team.count);
}

static bool make_plan(DdTrainer *trainer, DdError *error)
{
    if (!plan_programs(trainer, error) || !plan_features(trainer, error) ||
        !budget_memory(trainer, error))
        return false;
    describe(trainer);
    return true;
}

/* OMP_NUM_THREADS is for each process, whereas the cores are for all that may run on them. */
static int automatic_threads(const Team *team)
{
    int sharers = getenv("OMP_NUM_THREADS") ? 1 : team->member.sharing_cores;
    return (int)max64(machine_usable_cores() / sharers, 1);
}

DdTrainer *trainer_create_on(const DdConfig *config, const Dataset *data,
                             const DdObserver *observer, DdError *error)
{
    DdTrainer *trainer = alloc_zeroed(1, sizeof *trainer);
    trainer->config = *config;
    trainer->config.data.dir = NULL; /* the caller's to free */
    trainer->team = team_of(config, &trainer->backend);
    trainer->config.team = &trainer->team.member;
    trainer->threads = config->threads ? (int)config->threads : automatic_threads(&trainer->team);
    trainer->config.threads = trainer->threads;
    trainer->state = (State){.backend = &trainer->backend};
    if (observer)
        trainer->observer = *observer;
    if (data) {
        trainer->borrows_data = true;
        trainer->dataset = *data;
        trainer->dataset.config = trainer->config.data;
    }
    if (trainer_check_config(config, error) &&
        device_open(&trainer->config, &trainer->backend, &trainer->observer, error) &&
        open_data(trainer, &config->data, error) && make_plan(trainer, error))
        return trainer;
    dd_trainer_destroy(trainer);
    return NULL;
}

DdTrainer *dd_trainer_create(const DdConfig *config, const DdObserver *observer, DdError *error)
{
    return trainer_create_on(config, NULL, observer, error);
}

void dd_trainer_destroy(DdTrainer *trainer)
{
    if (!trainer)
        return;
    discard_programs(trainer);
    target_features_free(&trainer->features, &trainer->backend);
    if (trainer->workspace)
        trainer->backend.free(&trainer->backend, trainer->workspace);
    if (trainer->spare_workspace)
        trainer->backend.free(&trainer->backend, trainer->spare_workspace);
    if (trainer->scorecard)
        trainer->backend.free(&trainer->backend, trainer->scorecard);
    if (trainer->feed)
        trainer->feed->destroy(trainer->feed);
    profile_destroy(trainer->profile);
    state_free(&trainer->state);
    device_close(&trainer->backend);
    tensor_set_free(&trainer->initial_weights);
    tensor_set_free(&trainer->vgg_weights);
    if (!trainer->borrows_data)
        dataset_close(&trainer->dataset);
    free(trainer);
}

const DdPlan *dd_trainer_plan(const DdTrainer *trainer)
{
    return &trainer->plan;
}

bool dd_trainer_connect(DdTrainer *trainer, DdError *error)
{
    bool ok = team_connect(&trainer->team, error);
    describe_libraries(trainer);
    return ok;
}

bool dd_trainer_init_from(DdTrainer *trainer, const char *path,
                          char fingerprint[DD_FINGERPRINT_SIZE], DdError *error)
{
    TensorSet *weights = &trainer->initial_weights;
    tensor_set_free(weights);
    if (!weights_read_file(&trainer->state, path, weights, fingerprint, error))
        return error_prefix(error, "init");
    /* Only our exports say; all other DDNet weights are for the plain network. */
    const char *said = json_string_value(json_object_get(weights->metadata, "residual"));
    bool residual = said && strcmp(said, "true") == 0;
    if (residual != trainer->config.residual)
        observer_say(&trainer->observer, DD_WARNING,
                     "init: %s is %smarked as a residual network's, but residual is %s here", path,
                     residual ? "" : "not ", residual ? "false" : "true");
    return true;
}

bool dd_trainer_vgg_from(DdTrainer *trainer, const char *path,
                         char fingerprint[DD_FINGERPRINT_SIZE], DdError *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_set(error, DD_BAD_INPUT, "vgg_weights: %s: %s", path, strerror(errno));
    tensor_set_free(&trainer->vgg_weights);
    bool ok =
        vgg_weights_read(trainer->config.model, file, &trainer->vgg_weights, fingerprint, error);
    fclose(file);
    return ok || error_prefix(error, "vgg_weights: %s", path);
}

/* Only rank 0 is heard. */
static bool name_faulty_ranks(DdTrainer *trainer, bool is_faulty, DdError *error)
{
    Team *team = &trainer->team;
    bool *faulty = alloc_zeroed((size_t)team->count, sizeof *faulty);
    faulty[team->member.rank] = is_faulty;
    bool ok = team_merge(team, faulty, (size_t)team->count * sizeof *faulty, error);
    for (int rank = 1; ok && rank < team->count; rank++)
        if (faulty[rank])
            observer_say(&trainer->observer, DD_WARNING,
                         "device: ONE OF DDRUN'S OWN CONVOLUTIONS IS WRONG ON THE GPU OF RANK %d, "
                         "which will use cuDNN's. Run 'ddrun doctor' on that GPU",
                         rank);
    free(faulty);
    return ok;
}

/* Planning has compiled every kind of call that the run will make, the narrow ones included. Other
 * kernels need other fusions and scratch, so losing any means a new plan. */
static bool check_kernels(DdTrainer *trainer, DdError *error)
{
    bool dropped = device_drops_kernels(&trainer->backend, &trainer->observer);
    if (!name_faulty_ranks(trainer, dropped, error))
        return false;
    if (!dropped)
        return true;
    discard_programs(trainer);
    target_features_free(&trainer->features, &trainer->backend);
    state_free(&trainer->state);
    trainer->workspace_bytes = 0;
    return make_plan(trainer, error);
}

bool trainer_allocate(DdTrainer *trainer, DdError *error)
{
    if (enhancement_uses_vgg(&trainer->config) && !trainer->vgg_weights.count)
        return error_set(error, DD_BAD_INPUT,
                         "the VGG term has no weights; see dd_trainer_vgg_from");
    if (!check_kernels(trainer, error))
        return false;
    trainer->workspace = trainer->backend.alloc(&trainer->backend, trainer->workspace_bytes);
    trainer->scorecard = trainer->backend.alloc(&trainer->backend, SCORECARD_BYTES);
    if (!trainer->workspace || !trainer->scorecard || !state_allocate(&trainer->state) ||
        !target_features_allocate(&trainer->features, &trainer->backend))
        return error_set(error, DD_FAILED, "cannot allocate the %zu bytes that the model needs",
                         budget_model_bytes(trainer));
    vgg_weights_load(&trainer->state, &trainer->vgg_weights);
    tensor_set_free(&trainer->vgg_weights);
    Program *programs[] = {trainer->full_step, trainer->short_step, trainer->scorers[SCORE_MODEL],
                           trainer->scorers[SCORE_INPUT]};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (programs[i])
            program_bind(programs[i], trainer->workspace);
    return true;
}

bool trainer_apply_choices(DdTrainer *trainer, DdError *error)
{
    Program *programs[] = {trainer->full_step, trainer->short_step, trainer->scorers[SCORE_MODEL],
                           trainer->scorers[SCORE_INPUT]};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (programs[i] && !choices_apply(&trainer->choices, programs[i], error))
            return false;
    return true;
}

bool trainer_open_feed(DdTrainer *trainer, DdError *error)
{
    Dataset *dataset = &trainer->dataset;
    Backend *backend = &trainer->backend;
    if (trainer->data_home == DATA_ON_DEVICE)
        trainer->feed = device_feed_create(dataset, backend, (size_t)trainer->batch,
                                           trainer->threads, &trainer->observer, error);
    else if (dataset_prepare(dataset, trainer->data_home == DATA_ON_HOST, trainer->threads,
                             &trainer->observer, error))
        trainer->feed = host_feed_create(dataset, backend, trainer->workers);
    return trainer->feed != NULL;
}

Batch trainer_batch_of(const Program *program)
{
    return (Batch){graph_shape(&program->graph, graph_port(&program->graph, PORT_INPUT)),
                   program_port_address(program, PORT_INPUT),
                   program_port_address(program, PORT_TARGET)};
}

bool trainer_should_stop(const DdTrainer *trainer)
{
    const DdObserver *observer = &trainer->observer;
    return observer->should_stop && observer->should_stop(observer->context);
}
