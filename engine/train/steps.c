/* An epoch's training steps, and the host's catching up with them. */
#include <math.h>

#include "engine/support/alloc.h"
#include "engine/support/clock.h"
#include "engine/train/run.h"

static int64_t samples_left(const Run *run)
{
    return (int64_t)sampler_epoch_size(&run->trainer->dataset) - run->position.samples_done;
}

static Wishes own_wishes(const Run *run)
{
    double unsaved_seconds = clock_seconds() - run->saved_at;
    return (Wishes){.stop = trainer_should_stop(run->trainer),
                    .save = unsaved_seconds >= 60 * run->trainer->config.checkpoint_minutes};
}

/* Waits for the steps so far, which is part of their time, and judges them. */
static DdOutcome catch_up(Run *run)
{
    if (run->caught_up)
        return DD_FINISHED;
    double started = clock_seconds();
    if (!tallies_read(&run->trainer->state, run->position.samples_done, &run->tallies, run->error))
        return DD_ABORTED;
    run->ledger.unsettled.seconds += clock_seconds() - started;
    run->caught_up = true;
    run->wishes = own_wishes(run);
    run->wishes.steps_to_next = pace_caught_up(&run->pace);
    if (!ledger_settle(&run->ledger, &run->position, &run->wishes, run->error))
        return DD_ABORTED;
    if (run->pace.agreed_batches)
        run->pace.agreed_batches = run->wishes.steps_to_next;
    if (run->tallies.loss_scale < 1)
        return run_diverged(run, "the gradient is not finite even at a loss scale of 1");
    return run_judge_loss(run, dd_record_get(&run->tallies.means, "train_loss"),
                          "the training loss is not finite");
}

/* With the present one, and counted in its length. A narrow step's time is taken to go half with
 * its FLOPs and half with its widths, which are their square root. */
static double epochs_left(const Run *run)
{
    const DdTrainer *trainer = run->trainer;
    int64_t dense_left = trainer->config.epochs - run->position.epochs_done;
    if (dense_left <= 0)
        return (double)(run_total_epochs(run) - run->position.epochs_done);
    double share = trainer->plan.sparse_flops_per_step / trainer->plan.flops_per_step;
    return (double)dense_left + (double)trainer->config.retrain * (share + sqrt(share)) / 2;
}

static void report_progress(Run *run)
{
    const DdTrainer *trainer = run->trainer;
    const Position *position = &run->position;
    DdProgress progress = {
        .epoch = position->epochs_done + 1,
        .epochs = run_total_epochs(run),
        .step = position->steps_done,
        .steps = position->steps_done + divide_up(samples_left(run), trainer->step_samples),
        .loss = dd_record_get(&run->tallies.means, "train_loss"),
        .images_per_second = (double)run->position.samples_done / position->train_seconds};
    double epoch_seconds = position->train_seconds * (double)progress.steps / (double)progress.step;
    progress.seconds_left =
        (epoch_seconds + run->val_seconds) * epochs_left(run) - position->train_seconds;
    if (trainer->observer.progress)
        trainer->observer.progress(trainer->observer.context, &progress);
}

/* Moves `picks` on past those that it uses. */
static DdOutcome train_step(Run *run, const Pick **picks)
{
    DdTrainer *trainer = run->trainer;
    int64_t samples = min64(samples_left(run), trainer->step_samples);
    Program *step = trainer_step(trainer, samples, run->error);
    if (!step)
        return DD_ABORTED;
    Batch batch = trainer_batch_of(step);

    Spent *spent = &run->ledger.unsettled;
    double started = clock_seconds();
    if (!trainer->feed->next(trainer->feed, &batch, run->error))
        return DD_ABORTED;
    profile_add(trainer->profile, "data", "load_batch", started);
    team_mark_steps(&trainer->team, true);
    spent->flops += target_features_supply(&trainer->features, step, *picks, trainer->profile);
    profile_run(trainer->profile, step, NULL);
    spent->flops += step->flops;
    spent->seconds += clock_seconds() - started;
    spent->data_wait_seconds += trainer->feed->waited_seconds;
    *picks += batch.shape.n;
    run->position.steps_done++;
    run->position.samples_done += samples;
    run->unsaved = true;
    run->caught_up = false;

    Wishes own = own_wishes(run);
    bool is_last = samples_left(run) == 0;
    if (!pace_add(&run->pace, batch.shape, own.stop || own.save) && !is_last)
        return DD_FINISHED;
    DdOutcome outcome = catch_up(run);
    if (outcome != DD_FINISHED)
        return outcome;
    report_progress(run);
    if (is_last)
        return DD_FINISHED;
    return run->wishes.stop   ? DD_STOPPED
           : run->wishes.save ? run_save(run, DD_WEIGHTS_LAST)
                              : DD_FINISHED;
}

DdOutcome run_train_epoch(Run *run, double rate)
{
    DdTrainer *trainer = run->trainer;
    const State *state = &trainer->state;
    float device_rate = (float)rate;
    state->backend->upload(state->backend, state_address_of(state, LEARNING_RATE_ENTRY),
                           &device_rate, sizeof device_rate);
    if (run->position.steps_done == 0)
        tallies_clear(state);

    Pick *picks = sampler_shuffled_epoch(&trainer->dataset, (uint64_t)trainer->config.seed,
                                         run->position.epochs_done + 1);
    Pick *rest = picks + run->position.samples_done;
    size_t count =
        team_keep_own(&trainer->team, rest, (size_t)samples_left(run), trainer->step_samples);
    trainer->feed->start(trainer->feed, rest, count, (size_t)trainer->batch);
    ledger_open(&run->ledger, &trainer->team, &run->position);
    DdOutcome outcome = run_stop_if_asked(run);
    run->pace = pace_start(&trainer->backend);
    run->pace.agreed_batches = trainer->team.count > 1;
    for (const Pick *next = rest; outcome == DD_FINISHED && samples_left(run) > 0;)
        outcome = train_step(run, &next);
    team_mark_steps(&trainer->team, false);
    trainer->feed->stop(trainer->feed);
    free(picks);
    /* A run that was stopped in validation resumes with no steps left. */
    if (outcome == DD_FINISHED)
        outcome = catch_up(run);
    if (outcome != DD_FINISHED)
        return outcome;
    return carry_on_if(team_reconcile(&trainer->team, state, &trainer->observer, run->error));
}
