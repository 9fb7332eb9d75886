/* Compiles a trainer's steps and scorers, and sizes the workspace that they share. */
#include "engine/support/alloc.h"
#include "engine/train/prune.h"
#include "engine/train/trainer.h"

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

void trainer_discard_programs(DdTrainer *trainer)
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
    trainer_discard_programs(trainer);
    return compile_programs(trainer, error);
}

/* The narrow programs are tried first, so that the plan covers them and they cannot fail later. */
static bool plan_steps(DdTrainer *trainer, DdError *error)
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
    trainer_discard_programs(trainer);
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

bool trainer_plan_programs(DdTrainer *trainer, DdError *error)
{
    return plan_steps(trainer, error) && plan_features(trainer, error);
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
