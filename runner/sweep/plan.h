/* A sweep's distinct runs: which they are, how far each has come, and which waits for which. */
#ifndef RUNNER_SWEEP_PLAN_H
#define RUNNER_SWEEP_PLAN_H

#include "runner/spec/sweep.h"
#include "runner/sweep/inputs.h"

#define NO_RUN SIZE_MAX

typedef struct {
    const Spec *spec; /* the sweep's first that means this run */
    RunInputs inputs;
    char identity[DD_FINGERPRINT_SIZE];
    char lineage[DD_FINGERPRINT_SIZE]; /* the same for runs whose dense epochs are */
    char *id, *dir;
    char *label; /* its values of the varied keys, as "seed=1 mp=fp16" */
    int64_t dense_epochs, epochs;

    char status[16]; /* "new" if it has never started */
    bool due;        /* neither finished, diverged, running nor queued */
    int64_t epochs_done;

    /* A due run may take its first `inherited` epochs from the run numbered `source`. If that has
     * yet to train them, `waits_for` names it too; it is then due, and waits for nothing itself. */
    size_t source, waits_for;
    int64_t inherited;
} PlannedRun;

typedef struct {
    const Sweep *sweep;
    const char *results;
    bool again;
    PlannedRun *runs;
    size_t count;
    Inputs inputs;
} SweepPlan;

/* Reads each data set once, opens no GPU, and starts nothing. With `again` every run is a new one.
 * The sweep and `results` must outlive the plan, which must be freed even on failure. */
bool plan_create(SweepPlan *plan, const Sweep *sweep, const char *results, bool again,
                 DdError *error);
void plan_free(SweepPlan *plan);

/* Reads the run's status again. `reason`, unless NULL, is set to a copy of why it ended, or "". */
bool plan_refresh(PlannedRun *run, char **reason, DdError *error);

/* Decides which due runs branch from which. plan_create has done so once. */
void plan_share(SweepPlan *plan);

/* Writes that in their folders, where `ddrun run` and `resume` find it. With `again` it makes every
 * run's folder, so that they are then started without --again. */
bool plan_record(const SweepPlan *plan, DdError *error);

#endif
