/* Hands out a list of samples in order, which worker threads make ahead in a ring of fixed size. */
#ifndef ENGINE_DATA_LOADER_H
#define ENGINE_DATA_LOADER_H

#include "engine/engine.h"

typedef struct {
    bool (*make)(const void *context, size_t index, float *sample, DdError *error);
    const void *context;
    size_t count, sample_floats;
} LoaderJob;

typedef struct Loader Loader;

/* Up to `batch` + `workers` samples are held at a time. With no workers, each is made on demand. */
Loader *loader_start(LoaderJob job, int workers, size_t batch);

/* Valid until the next call; NULL on failure. */
const float *loader_next(Loader *loader, DdError *error);

void loader_stop(Loader *loader);

#endif
