/* Choosing what to prune, and removing it from a state. docs/model.md defines each type. */
#ifndef ENGINE_TRAIN_PRUNE_H
#define ENGINE_TRAIN_PRUNE_H

#include "engine/engine.h"
#include "engine/formats/safetensors.h"
#include "engine/graph/state.h"

/* Whether the run will remove whole channels, and so need new programs. */
bool prune_narrows(const DdConfig *config);

/* Whether it will hold single weights at zero, for which its state needs `holds_weights`. */
bool prune_holds(const DdConfig *config);

/* Prunes a dense state by its present weights. The same weights and seed give the same result. */
bool prune_state(State *state, const DdConfig *config, DdError *error);

/* For planning: gives an empty state the shapes that narrowing will, which no weight affects. */
void prune_declare_narrow(State *state, const DdConfig *config);

/* Narrows a dense state to the channels that a checkpoint kept. Its values must be loaded next. */
void prune_narrow_to(State *state, const DdConfig *config, const TensorSet *kept);

#endif
