/* cuDNN, opened at run time, since on a cluster it may exist only inside a Python wheel. */
#ifndef KERNELS_CUDA_CUDNN_API_H
#define KERNELS_CUDA_CUDNN_API_H

#include <cudnn.h>

#include "kernels/cuda/device.h"

// clang-format off
#define CUDNN_FUNCTIONS(X) \
    X(cudnnGetVersion) \
    X(cudnnGetErrorString) \
    X(cudnnGetLastErrorString) \
    X(cudnnCreate) \
    X(cudnnDestroy) \
    X(cudnnSetStream) \
    X(cudnnBackendCreateDescriptor) \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendSetAttribute) \
    X(cudnnBackendGetAttribute) \
    X(cudnnBackendFinalize) \
    X(cudnnBackendExecute)
// clang-format on

typedef struct CudnnConv CudnnConv;

struct Cudnn {
#define POINTER_TO(name) __typeof__(name) *(name);
    CUDNN_FUNCTIONS(POINTER_TO)
#undef POINTER_TO
    cudnnHandle_t handle;
    CudnnConv *convolutions; /* every one planned so far */
};

/* Sets the device's `cudnn`, and adds its version and place to the back end's libraries. */
bool cudnn_open(Backend *backend);
void cudnn_close(Cudnn *cudnn);

bool cudnn_check(Backend *backend, const char *what, cudnnStatus_t status);

/* cudnn_conv.c */
void cudnn_conv_free_all(Cudnn *cudnn);

#endif
