/* Sets a trainer up: its device, data, plan, weights and memory. */
#include "engine/train/trainer.h"

#include <errno.h>
#include <png.h>
#include <string.h>

#include "engine/data/sampler.h"
#include "engine/support/alloc.h"
#include "engine/train/budget.h"
#include "engine/train/device.h"
#include "engine/train/vgg_weights.h"
#include "engine/train/weights.h"
#include "kernels/machine.h"

static bool open_data(DdTrainer *trainer, const DdDataConfig *config, DdError *error)
{
    return (trainer->borrows_data ||
            dataset_open(&trainer->dataset, config, trainer->threads, &trainer->observer, error)) &&
           trainer_check_data(config, &trainer->dataset, error);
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
    if (!trainer_plan_programs(trainer, error) || !budget_memory(trainer, error))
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
    trainer_discard_programs(trainer);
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
    trainer_discard_programs(trainer);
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
