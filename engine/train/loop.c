/* The training loop. Each of its stages returns DD_FINISHED to carry on. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/data/loader.h"
#include "engine/passes/passes.h"
#include "engine/support/alloc.h"
#include "engine/support/clock.h"
#include "engine/train/checkpoint.h"
#include "engine/train/evaluate.h"
#include "engine/train/record.h"
#include "engine/train/weights.h"

/* Looking at the loss makes the host wait for the device, so it is not done every step. */
static const double PROGRESS_INTERVAL_SECONDS = 0.2;

/* Images are scaled to about 0..1. */
static const double EXPLODED_LOSS = 1e6;

typedef struct {
    DdTrainer *trainer;
    const char *dir;
    DdError *error;
    Position position;
    bool unsaved; /* whether the position is ahead of the last checkpoint */
    double saved_at, reported_at;
    double val_seconds; /* of the latest epoch, for the estimate of time left */
} Run;

static DdOutcome carry_on_if(bool ok)
{
    return ok ? DD_FINISHED : DD_ABORTED;
}

static DdOutcome diverged(Run *run, const char *what)
{
    error_format(run->error, DD_FAILED, "in epoch %ld, %s", run->position.epochs_done + 1, what);
    return DD_DIVERGED;
}

static bool scales_loss(const Run *run)
{
    return state_find(&run->trainer->state, LOSS_SCALE_ENTRY) != NULL;
}

/* With a loss scale, an overflow is expected now and then, and only the scale's fall is fatal. */
static DdOutcome judge_loss(Run *run, double loss, const char *complaint)
{
    return isfinite(loss) || scales_loss(run) ? DD_FINISHED : diverged(run, complaint);
}

static DdOutcome save(Run *run, DdWeights which)
{
    double started = clock_seconds();
    SaveResult result = checkpoint_save(run->dir, which, &run->trainer->config,
                                        &run->trainer->state, &run->position, run->error);
    profile_add(run->trainer->profile, "checkpoint", "save", started);
    if (result == SAVED && which == DD_WEIGHTS_LAST) {
        run->unsaved = false;
        run->saved_at = clock_seconds();
    }
    return result == SAVE_NOT_FINITE ? DD_DIVERGED : carry_on_if(result == SAVED);
}

static DdOutcome save_if_best(Run *run)
{
    const Position *position = &run->position;
    bool is_best = position->steps_done == 0 && position->epochs_done > 0 &&
                   position->best_epoch == position->epochs_done;
    return is_best ? save(run, DD_WEIGHTS_BEST) : DD_FINISHED;
}

static DdOutcome start_afresh(Run *run)
{
    DdTrainer *trainer = run->trainer;
    weights_start(&trainer->state, (uint64_t)trainer->config.seed,
                  trainer->initial_weights.count ? &trainer->initial_weights : NULL);
    return save(run, DD_WEIGHTS_LAST);
}

static DdOutcome restore(Run *run)
{
    DdTrainer *trainer = run->trainer;
    if (!checkpoint_restore(run->dir, &trainer->state, &run->position, &trainer->observer,
                            run->error))
        return DD_ABORTED;
    /* The best checkpoint is written after the last one, so a kill may have come between. */
    return save_if_best(run);
}

static DdOutcome begin(Run *run)
{
    DdTrainer *trainer = run->trainer;
    const DdObserver *observer = &trainer->observer;
    if (!folder_create(run->dir, run->error) || !trainer_allocate(trainer, run->error))
        return DD_ABORTED;
    DdOutcome outcome = dd_checkpoint_exists(run->dir) ? restore(run) : start_afresh(run);
    tensor_set_free(&trainer->initial_weights);
    if (outcome != DD_FINISHED)
        return outcome;
    if (observer->began && !observer->began(observer->context, run->position.epochs_done,
                                            run->position.steps_done, run->error))
        return DD_ABORTED;
    if (!dataset_prepare(&trainer->dataset, trainer->resident, trainer->threads, observer,
                         run->error))
        return DD_ABORTED;
    run->saved_at = clock_seconds();
    return trainer_should_stop(trainer) ? DD_STOPPED : DD_FINISHED;
}

static int64_t samples_left(const Run *run)
{
    return (int64_t)sampler_epoch_size(&run->trainer->dataset) - run->position.samples_done;
}

static const char *tally_name(const StateEntry *entry)
{
    size_t length = strlen(TALLY_PREFIX);
    return strncmp(entry->name, TALLY_PREFIX, length) == 0 ? entry->name + length : NULL;
}

static void clear_tallies(const State *state)
{
    double zero = 0;
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++)
        if (tally_name(entry) || strcmp(entry->name, SKIPPED_STEPS_ENTRY) == 0)
            state->backend->upload(state->backend, state_address(state, entry->place), &zero,
                                   sizeof zero);
}

/* Adds the epoch's means so far, as train_loss and so on, and the loss scale. */
static DdOutcome read_tallies(Run *run, DdRecord *record)
{
    const State *state = &run->trainer->state;
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++) {
        double total;
        if (!tally_name(entry))
            continue;
        if (!device_read(state->backend, &total, state_address(state, entry->place), sizeof total,
                         run->error))
            return DD_ABORTED;
        record_add(record, "train_", tally_name(entry), total / (double)run->position.samples_done);
    }
    float scale = 1;
    if (scales_loss(run) &&
        !device_read(state->backend, &scale, state_address_of(state, LOSS_SCALE_ENTRY),
                     sizeof scale, run->error))
        return DD_ABORTED;
    record_add(record, "", "loss_scale", scale);
    if (scale < 1)
        return diverged(run, "the gradient is not finite even at a loss scale of 1");
    return judge_loss(run, dd_record_get(record, "train_loss"), "the training loss is not finite");
}

static void report_progress(Run *run, double loss)
{
    const DdTrainer *trainer = run->trainer;
    const Position *position = &run->position;
    DdProgress progress = {.epoch = position->epochs_done + 1,
                           .epochs = trainer->config.epochs,
                           .step = position->steps_done,
                           .steps = trainer->plan.steps_per_epoch,
                           .loss = loss,
                           .images_per_second =
                               (double)run->position.samples_done / position->train_seconds};
    double epoch_seconds = position->train_seconds * (double)progress.steps / (double)progress.step;
    progress.seconds_left =
        (epoch_seconds + run->val_seconds) * (double)(progress.epochs - position->epochs_done) -
        position->train_seconds;
    if (trainer->observer.progress)
        trainer->observer.progress(trainer->observer.context, &progress);
}

static bool load_batch(Run *run, Loader *loader, const Program *step)
{
    Shape batch = graph_shape(&step->graph, graph_port(&step->graph, PORT_INPUT));
    size_t pixels = (size_t)(batch.h * batch.w);
    for (size_t i = 0; i < (size_t)batch.n; i++) {
        /* Not the upload too, in which a GPU that is behind makes the host wait for it. */
        double started = clock_seconds();
        const float *sample = loader_next(loader, run->error);
        run->position.data_wait_seconds += clock_seconds() - started;
        if (!sample)
            return false;
        program_write(step, PORT_INPUT, i * pixels, sample, pixels);
        program_write(step, PORT_TARGET, i * pixels, sample + pixels, pixels);
    }
    return true;
}

static DdOutcome train_step(Run *run, Loader *loader)
{
    const DdTrainer *trainer = run->trainer;
    Position *position = &run->position;
    int64_t samples = min64(trainer->batch, samples_left(run));
    bool is_last = samples == samples_left(run);
    Program *step = samples < trainer->batch ? trainer->short_step : trainer->full_step;

    double started = clock_seconds();
    if (!load_batch(run, loader, step))
        return DD_ABORTED;
    profile_add(trainer->profile, "data", "load_batch", started);
    profile_run(trainer->profile, step, NULL);
    position->steps_done++;
    position->samples_done += samples;
    position->flops += step->flops;
    run->unsaved = true;

    DdRecord tallies = {0};
    bool look = is_last || clock_seconds() - run->reported_at >= PROGRESS_INTERVAL_SECONDS;
    DdOutcome outcome = look ? read_tallies(run, &tallies) : DD_FINISHED;
    double now = clock_seconds();
    position->train_seconds += now - started;
    if (!look || outcome != DD_FINISHED)
        return outcome;
    run->reported_at = now;
    report_progress(run, dd_record_get(&tallies, "train_loss"));
    bool due = now - run->saved_at >= 60 * trainer->config.checkpoint_minutes;
    return due && !is_last ? save(run, DD_WEIGHTS_LAST) : DD_FINISHED;
}

static DdOutcome train_epoch(Run *run, double rate)
{
    DdTrainer *trainer = run->trainer;
    const State *state = &trainer->state;
    float device_rate = (float)rate;
    state->backend->upload(state->backend, state_address_of(state, LEARNING_RATE_ENTRY),
                           &device_rate, sizeof device_rate);
    if (run->position.steps_done == 0)
        clear_tallies(state);

    Pick *picks = sampler_shuffled_epoch(&trainer->dataset, (uint64_t)trainer->config.seed,
                                         run->position.epochs_done + 1);
    Loader *loader =
        loader_start(&trainer->dataset, picks + run->position.samples_done,
                     (size_t)samples_left(run), trainer->workers, (size_t)trainer->batch);
    DdOutcome outcome = DD_FINISHED;
    while (outcome == DD_FINISHED && samples_left(run) > 0)
        outcome = trainer_should_stop(trainer) ? DD_STOPPED : train_step(run, loader);
    loader_stop(loader);
    free(picks);
    return outcome;
}

static DdOutcome validate(Run *run, DdRecord *record)
{
    DdRecord means;
    double started = clock_seconds();
    DdOutcome outcome = evaluate_validation(run->trainer, &means, run->error);
    if (outcome != DD_FINISHED)
        return outcome;
    run->val_seconds = clock_seconds() - started;
    record_add_all(record, "val_", &means);
    record_add(record, "val_", "images", (double)run->trainer->plan.val_slices);
    return judge_loss(run, dd_record_get(&means, "loss"), "the validation loss is not finite");
}

static bool add_sparsity(Run *run, DdRecord *record)
{
    double sparsity;
    bool ok = weights_sparsity(&run->trainer->state, &sparsity, run->error);
    record_add(record, "", "sparsity", sparsity);
    return ok;
}

static void add_costs(Run *run, DdRecord *record)
{
    DdTrainer *trainer = run->trainer;
    const Position *position = &run->position;
    record_add(record, "", "flops", position->flops);
    record_add(record, "", "train_seconds", position->train_seconds);
    record_add(record, "", "val_seconds", run->val_seconds);
    record_add(record, "", "data_wait_seconds", position->data_wait_seconds);
    record_add(record, "", "images_per_second",
               (double)run->position.samples_done / position->train_seconds);
    record_add(record, "", "peak_bytes", (double)trainer->backend.peak_bytes(&trainer->backend));
}

static bool add_skipped_steps(Run *run, DdRecord *record)
{
    const State *state = &run->trainer->state;
    double skipped;
    if (!device_read(state->backend, &skipped, state_address_of(state, SKIPPED_STEPS_ENTRY),
                     sizeof skipped, run->error))
        return false;
    record_add(record, "", "skipped_steps", skipped);
    if (skipped > 0 && !scales_loss(run))
        observer_say(&run->trainer->observer, DD_WARNING,
                     "%.0f of this epoch's %ld steps changed nothing, as their gradients "
                     "overflowed; too high an lr, or a batch of constant images, can do that",
                     skipped, run->position.steps_done);
    return true;
}

static void advance_epoch(Position *position, double val_loss)
{
    val_loss = isfinite(val_loss) ? val_loss : DBL_MAX;
    position->epochs_done++;
    position->steps_done = position->samples_done = 0;
    position->flops = position->train_seconds = position->data_wait_seconds = 0;
    plateau_observe(&position->plateau, val_loss);
    if (position->best_epoch == 0 || val_loss < position->best_val_loss) {
        position->best_epoch = position->epochs_done;
        position->best_val_loss = val_loss;
    }
}

static DdOutcome run_epoch(Run *run)
{
    const DdObserver *observer = &run->trainer->observer;
    int64_t epoch = run->position.epochs_done + 1;
    double rate = schedule_rate(&run->trainer->config, epoch, &run->position.plateau);
    DdRecord record = {0};
    record_add(&record, "", "epoch", (double)epoch);
    record_add(&record, "", "lr", rate);

    DdOutcome outcome = train_epoch(run, rate);
    if (outcome == DD_FINISHED)
        outcome = read_tallies(run, &record);
    if (outcome == DD_FINISHED)
        outcome = validate(run, &record);
    if (outcome != DD_FINISHED)
        return outcome;
    add_costs(run, &record);
    if (!add_sparsity(run, &record) || !add_skipped_steps(run, &record))
        return DD_ABORTED;
    /* Skipping can hold an exploded network still, just short of an infinite loss. */
    if (dd_record_get(&record, "skipped_steps") == (double)run->position.steps_done &&
        dd_record_get(&record, "train_loss") > EXPLODED_LOSS)
        return diverged(run, "every step's gradient overflows, and the loss is over a million");
    if (observer->epoch && !observer->epoch(observer->context, &record, run->error))
        return DD_ABORTED;

    advance_epoch(&run->position, dd_record_get(&record, "val_loss"));
    outcome = save(run, DD_WEIGHTS_LAST);
    return outcome == DD_FINISHED ? save_if_best(run) : outcome;
}

static DdOutcome finish(Run *run)
{
    const DdObserver *observer = &run->trainer->observer;
    DdRecord result = {0};
    DdOutcome outcome = evaluate_test(run->trainer, run->dir, &result, run->error);
    if (outcome != DD_FINISHED)
        return outcome;
    if (!add_sparsity(run, &result))
        return DD_ABORTED;
    if (observer->result)
        observer->result(observer->context, &result);
    return DD_FINISHED;
}

static DdOutcome stop(Run *run)
{
    const Position *position = &run->position;
    /* It may have diverged since the loss was last looked at, or still have steps to finish. */
    double started = clock_seconds();
    DdOutcome outcome = run->unsaved ? read_tallies(run, &(DdRecord){0}) : DD_FINISHED;
    run->position.train_seconds += clock_seconds() - started;
    if (outcome == DD_FINISHED && run->unsaved)
        outcome = save(run, DD_WEIGHTS_LAST);
    if (outcome != DD_FINISHED)
        return outcome;
    if (position->steps_done)
        error_format(run->error, DD_OK, "after step %ld of epoch %ld", position->steps_done,
                     position->epochs_done + 1);
    else
        error_format(run->error, DD_OK, "after %ld of %ld epochs", position->epochs_done,
                     run->trainer->config.epochs);
    return DD_STOPPED;
}

DdOutcome dd_trainer_run(DdTrainer *trainer, const char *dir, DdError *error)
{
    Run run = {.trainer = trainer, .dir = dir, .error = error};
    trainer->profile = trainer->config.profile ? profile_create() : NULL;
    DdOutcome outcome = begin(&run);
    while (outcome == DD_FINISHED && run.position.epochs_done < trainer->config.epochs)
        outcome = run_epoch(&run);
    if (outcome == DD_FINISHED)
        outcome = finish(&run);
    if (outcome == DD_STOPPED)
        outcome = stop(&run);
    profile_report(trainer->profile, dir, &trainer->observer);
    return outcome;
}
