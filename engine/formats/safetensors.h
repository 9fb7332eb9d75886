/* Named tensors in host memory, and their encoding as safetensors. */
#ifndef ENGINE_FORMATS_SAFETENSORS_H
#define ENGINE_FORMATS_SAFETENSORS_H

#include <jansson.h>

#include "engine/support/file.h"
#include "kernels/tensor.h"

enum { MAX_RANK = 8 };

/* The largest weights file or checkpoint that is read. */
#define MAX_TENSOR_FILE_BYTES ((size_t)16 << 30)

typedef struct {
    int rank;
    int64_t size[MAX_RANK];
} Dims;

typedef struct {
    char *name;
    DType dtype;
    Dims dims;
    void *data; /* row-major */
} NamedTensor;

typedef struct {
    NamedTensor *tensors;
    size_t count;
    json_t *metadata; /* an object of strings, or NULL */
} TensorSet;

int64_t dims_elements(const Dims *dims);
double tensor_value(const NamedTensor *tensor, size_t i);

/* Adds a tensor named prefix + name, and returns its zeroed data. */
void *tensor_set_add(TensorSet *set, const char *prefix, const char *name, DType dtype, Dims dims);
const NamedTensor *tensor_set_find(const TensorSet *set, const char *prefix, const char *name);
void tensor_set_free(TensorSet *set);

/* The encoding follows `leading_bytes` zeros. Equal sets give equal bytes. */
Bytes safetensors_encode(const TensorSet *set, size_t leading_bytes);

/* Widens F16 and BF16 to DTYPE_F32. The error does not name the file. */
bool safetensors_decode(const char *data, size_t size, TensorSet *set, DdError *error);

typedef bool TensorFilter(const void *context, const char *name);

/* The same for some of the tensors, reading a file or a pipe only as far as they reach. */
bool safetensors_read_some(FILE *file, TensorFilter *is_wanted, const void *context, TensorSet *set,
                           DdError *error);

#endif
