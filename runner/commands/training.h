/* What `run` and `resume` share. */
#ifndef RUNNER_COMMANDS_TRAINING_H
#define RUNNER_COMMANDS_TRAINING_H

#include "runner/commands/command.h"
#include "runner/launch/job.h"

/* Whether the run is neither finished, diverged nor live. */
bool training_is_due(const Job *job, const Arguments *arguments);

/* Trains the run if that is due, or says why not; prints it; and returns the exit status. */
int training_carry_out(Job *job, const Arguments *arguments, DdError *error);

/* The same for one resolved spec, which it plans first. */
int training_run_spec(const Spec *spec, const Arguments *arguments, DdError *error);

#endif
