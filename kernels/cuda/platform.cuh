/* All that differs between nvcc and the tests' emulator, which supplies its own version. */
#ifndef KERNELS_CUDA_PLATFORM_CUH
#define KERNELS_CUDA_PLATFORM_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define LAUNCH(kernel, blocks, threads, stream, argument) \
    kernel<<<blocks, threads, 0, stream>>>(argument)

/* Every access to global memory goes through this, so that the emulator can check it. */
template <class T> __device__ inline T *in_global(T *pointer)
{
    return pointer;
}

#endif
