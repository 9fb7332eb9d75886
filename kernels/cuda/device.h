/* The CUDA back end's state, shared by its host code and its kernels. */
#ifndef KERNELS_CUDA_DEVICE_H
#define KERNELS_CUDA_DEVICE_H

#include <cuda_runtime_api.h>

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Cudnn Cudnn;
typedef struct SmallQueue SmallQueue;

enum { STAGING_SLOTS = 4 };

/* Pinned memory through which uploads pass, so that they need not wait for the device. */
typedef struct {
    char *memory;
    cudaEvent_t drained[STAGING_SLOTS];
    int slot;
    size_t used; /* of that slot */
} Staging;

typedef struct {
    cudaStream_t stream; /* all work is on this one, in order */
    Cudnn *cudnn;
    bool allow_tf32;
    SmallQueue *small;
    Staging staging;
    size_t peak_bytes;
    char failure[768];
} Device;

static inline Device *device_of(const Backend *backend)
{
    return (Device *)backend->context;
}

/* Both keep the first failure as the back end's. */
void device_fail(Backend *backend, const char *what, const char *why);
bool device_check(Backend *backend, const char *what, cudaError_t status);

/* small.cu. Queued operations must be launched before anything else goes on the stream. */
SmallQueue *small_queue_create(void);
void small_queue_flush(Backend *backend);

void cuda_cut_samples(Backend *backend, const Cut *cuts, Shape batch, float *input, float *target);

extern const Kernel cuda_small_kernels[], cuda_pointwise_kernels[], cuda_norm_kernels[],
    cuda_direct_conv_kernels[], cuda_cudnn_kernels[], cuda_resample_kernels[], cuda_loss_kernels[],
    cuda_update_kernels[];

#ifdef __cplusplus
}
#endif

#endif
