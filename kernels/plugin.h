/* The CUDA back end is a plugin, so that ddrun itself links no CUDA and runs on a login node. */
#ifndef KERNELS_PLUGIN_H
#define KERNELS_PLUGIN_H

#include "kernels/kernel.h"

typedef struct {
    bool allow_tf32; /* for the fp32 convolutions */
    bool needs_bf16;
} CudaOptions;

typedef bool CudaOpen(Backend *backend, const CudaOptions *options, char *reason,
                      size_t reason_size);

/* Raise the number with any change to kernel.h or this file, so that an old plugin is refused. */
#define PLUGIN_ENTRY ddrun_cuda_open_1

/* Loads $DDRUN_CUDA_PLUGIN, or else lib/ddrun/cuda.so beside the program's folder, and opens the
 * first visible GPU. On failure, gives the reason. */
CudaOpen cuda_backend_open;

#endif
