/* What the tasks' `score` functions share. */
#ifndef ENGINE_TASKS_MEASURES_H
#define ENGINE_TASKS_MEASURES_H

#include "engine/passes/program.h"

/* All its values, which the caller frees. NULL on failure. */
float *port_read(const Program *program, const char *port, DdError *error);

typedef struct {
    double cross_entropy;
    bool is_right; /* the first maximum is the label's */
} Guess;

Guess guess_of(const float *logits, int64_t classes, int64_t label);

#endif
