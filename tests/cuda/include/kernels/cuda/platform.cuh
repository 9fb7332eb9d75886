/* Takes the place of the real header, so that g++ can compile the real kernels for the emulator. */
#ifndef KERNELS_CUDA_PLATFORM_CUH
#define KERNELS_CUDA_PLATFORM_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

#include "tests/cuda/emulator.h"

#undef __global__
#undef __device__
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__ static /* one block runs at a time */
#define __grid_constant__
#define __launch_bounds__(threads)
#define __syncthreads() emulator::barrier(__FILE__, __LINE__)

using emulator::blockIdx;
using emulator::threadIdx;

/* The argument is copied now, and the kernel runs only when the stream is waited for. */
#define LAUNCH(kernel, blocks, threads, stream, argument) \
    emulator::launch(stream, blocks, threads, [copy = (argument)] { kernel(copy); })

template <class T> inline T *in_global(T *pointer)
{
    emulator::require_device(pointer, sizeof(T));
    return pointer;
}

#endif
