/* Work that may fail, over many items and on many threads. */
#ifndef ENGINE_SUPPORT_PARALLEL_H
#define ENGINE_SUPPORT_PARALLEL_H

#include "engine/engine.h"

typedef bool ParallelWork(void *context, int64_t index, DdError *error);

/* The first index to fail gives the error. It returns true early if the observer, which may be
 * NULL, asks to stop. */
bool parallel_each(int64_t count, ParallelWork *work, void *context, int threads,
                   const DdObserver *observer, DdError *error);

#endif
