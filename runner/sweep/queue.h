/* Training a plan's due runs on this machine, each in a process of its own. */
#ifndef RUNNER_SWEEP_QUEUE_H
#define RUNNER_SWEEP_QUEUE_H

#include "runner/sweep/plan.h"

enum { MAX_JOBS = 256 };

/* Records the plan first. With `jobs` 0, one at a time on each GPU, or on the CPU. A run that fails
 * stops no other. After a signal, none starts, and this returns once all have saved a checkpoint.
 * Each run's status is then up to date. False means that the queue itself failed. */
bool queue_run(SweepPlan *plan, size_t jobs, DdError *error);

#endif
