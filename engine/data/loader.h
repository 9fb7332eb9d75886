/* Hands out a list of samples in order. From a resident data set it cuts each on demand; otherwise
 * worker threads read ahead into a ring of fixed size. */
#ifndef ENGINE_DATA_LOADER_H
#define ENGINE_DATA_LOADER_H

#include "engine/data/sampler.h"

typedef struct Loader Loader;

/* `picks` must outlive the loader. Up to `batch` + `workers` samples are held at a time. */
Loader *loader_start(const Dataset *dataset, const Pick *picks, size_t count, int workers,
                     size_t batch);

/* The next input, followed by its target, valid until the next call; NULL on failure. */
const float *loader_next(Loader *loader, DdError *error);

void loader_stop(Loader *loader);

#endif
