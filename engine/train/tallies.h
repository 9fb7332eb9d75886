/* What the steps of an epoch count on the device. */
#ifndef ENGINE_TRAIN_TALLIES_H
#define ENGINE_TRAIN_TALLIES_H

#include "engine/engine.h"
#include "engine/graph/state.h"

typedef struct {
    DdRecord means; /* train_loss and its terms */
    double loss_scale, skipped_steps;
} Tallies;

void tallies_clear(const State *state);

/* In one download. `samples` is how many have been counted. */
bool tallies_read(const State *state, int64_t samples, Tallies *tallies, DdError *error);

#endif
