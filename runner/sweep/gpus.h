/* The GPUs that a sweep's jobs may use. */
#ifndef RUNNER_SWEEP_GPUS_H
#define RUNNER_SWEEP_GPUS_H

#include "engine/support/file.h"

/* Up to `wanted` of them, named as in CUDA_VISIBLE_DEVICES. This process holds none afterwards. */
Listing gpus_find(size_t wanted);

#endif
