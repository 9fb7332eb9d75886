/* Scoring weights again: a trainer that starts from them, and has no epochs to train. */
#ifndef RUNNER_SCORING_RESCORE_H
#define RUNNER_SCORING_RESCORE_H

#include "runner/spec/spec.h"

typedef struct {
    const char *run_dir;
    DdWeights which;
    const char *signature; /* a file, in place of those */
} Scored;

/* `spec` is the run's, with any changes; `other_data` says whether its data.dir is not the run's.
 * Returns a journal's `eval` record, or NULL. */
json_t *rescore(Scored weights, const Spec *spec, bool other_data, DdError *error);

#endif
