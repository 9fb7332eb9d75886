/* IDX, the format of MNIST: an array of bytes with its dimensions, perhaps in gzip. */
#ifndef ENGINE_FORMATS_IDX_H
#define ENGINE_FORMATS_IDX_H

#include "engine/support/file.h"

enum { IDX_MAX_RANK = 4 };

typedef struct {
    int rank;
    int64_t size[IDX_MAX_RANK]; /* 1 beyond the rank */
    uint8_t *values;            /* the caller's to free */
} IdxArray;

bool idx_read(const char *path, IdxArray *array, DdError *error);

#endif
