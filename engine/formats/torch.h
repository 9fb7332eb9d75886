/* State dicts from torch.save, zip or legacy, read as data: nothing in a file is ever run. */
#ifndef ENGINE_FORMATS_TORCH_H
#define ENGINE_FORMATS_TORCH_H

#include "engine/formats/safetensors.h"

enum {
    MAX_TORCH_TENSORS = 20000,
    MAX_TORCH_NAME_BYTES = 255,
    /* Tensors may share or repeat values, but have no more than the file has bytes, plus this. */
    MAX_TORCH_EXTRA_VALUES = 4000000,
};

/* Whether a file that starts like this is PyTorch's, rather than safetensors. */
bool torch_recognizes(const char *data, size_t size);

/* Finds the state dict, which may be within a checkpoint's dict, and takes the tensors that are
 * wanted; all, if `is_wanted` is NULL. 16-bit floats become DTYPE_F32, and signed integers
 * DTYPE_I64. pickle.h and zip.h have further limits. The error does not name the file. */
bool torch_decode(const char *data, size_t size, TensorFilter *is_wanted, const void *context,
                  TensorSet *set, DdError *error);

#endif
