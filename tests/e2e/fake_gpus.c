/* Stands for the CUDA plugin on a machine with $FAKE_GPUS of them. A sweep finds those, but its runs
 * are refused, and so train on the CPU, after logging which GPUs they were given. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/plugin.h"
#include "runner/present/message.h"

CudaOpen PLUGIN_ENTRY;

bool PLUGIN_ENTRY(Backend *backend, const CudaOptions *options, char *reason, size_t reason_size)
{
    (void)backend;
    (void)options;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *count = getenv("FAKE_GPUS");
    snprintf(reason, reason_size, "given GPUs %s", visible);
    return !getenv(MESSAGE_RELAY_VARIABLE) && visible && count &&
           strtol(visible, NULL, 10) < strtol(count, NULL, 10);
}
