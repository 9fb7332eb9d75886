/* Stands for the CUDA plugin on a machine with $FAKE_GPUS visible. None of them opens, so each run
 * trains on the CPU, after saying which it was given. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/plugin.h"

static bool refuse(Backend *backend, const CudaOptions *options, char *reason, size_t reason_size)
{
    (void)backend;
    (void)options;
    snprintf(reason, reason_size, "given GPUs %s", getenv("CUDA_VISIBLE_DEVICES"));
    return false;
}

static int count_gpus(void)
{
    const char *count = getenv("FAKE_GPUS");
    return count ? (int)strtol(count, NULL, 10) : 0;
}

const CudaPlugin PLUGIN_ENTRY = {.open = refuse, .count_gpus = count_gpus};
