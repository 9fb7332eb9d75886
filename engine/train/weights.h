/* Moving the state between the device and named host tensors in PyTorch's shapes. */
#ifndef ENGINE_TRAIN_WEIGHTS_H
#define ENGINE_TRAIN_WEIGHTS_H

#include "engine/formats/safetensors.h"
#include "engine/graph/state.h"

/* A bank's entries are named prefix + entry name. The optimiser's banks use the parameters'. */
bool weights_save_bank(const State *state, Bank bank, const char *prefix, TensorSet *set,
                       DdError *error);

/* Whether the set has every entry of the bank, in the right shape. */
bool weights_check_bank(const State *state, Bank bank, const char *prefix, const TensorSet *set,
                        DdError *error);

/* Uploads the entries that the set has; the others keep their values. */
void weights_load_bank(const State *state, Bank bank, const char *prefix, const TensorSet *set);

/* A model's starting weights, as a state dict. Each tensor depends only on the seed and its name.
 */
TensorSet weights_random(const State *state, uint64_t seed);

/* Reads a state dict that fits the model, with or without "module." before its names. */
bool weights_read_file(const State *state, const char *path, TensorSet *set,
                       char fingerprint[DD_FINGERPRINT_SIZE], DdError *error);

/* The name of a tensor that holds a NaN or an infinity, or NULL. */
const char *weights_find_non_finite(const TensorSet *set);

/* The share of the convolutions' weights that are zero. */
bool weights_sparsity(const State *state, double *sparsity, DdError *error);

#endif
