/* Takes the place of the real header, so that g++ can compile the real kernels for the emulator. */
#ifndef KERNELS_CUDA_PLATFORM_CUH
#define KERNELS_CUDA_PLATFORM_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

#include <algorithm>
#include <bit>
#include <ctime>

#include "kernels/cuda/device.h"
#include "tests/cuda/emulator.h"

#undef __global__
#undef __device__
#undef __shared__

#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__ static /* one block runs at a time */
#define KERNEL_ARGUMENT(Type) const Type &
#define __launch_bounds__(...)
#define __syncthreads() emulator::barrier(__FILE__, __LINE__)

using emulator::blockIdx;

using emulator::threadIdx;
using std::max;
using std::min;

/* The argument is copied now, and the kernel runs only when the stream is waited for. */
template <class Argument>
cudaError_t launch_kernel(void (*kernel)(const Argument &), const Grid &grid, cudaStream_t stream,
                          const Argument &argument)
{
    emulator::launch(stream, grid, [=] { kernel(argument); });
    return cudaSuccess;
}

template <class Argument> int compiled_capability(void (*)(const Argument &))
{
    return 90;
}

inline float __uint_as_float(unsigned bits)
{
    return std::bit_cast<float>(bits);
}

inline unsigned __float_as_uint(float value)
{
    return std::bit_cast<unsigned>(value);
}

inline float __fmul_rn(float a, float b)
{
    return a * b;
}

template <class Number> inline Number exchange(Number value, int lane_mask)
{
    return (Number)emulator::exchange(value, lane_mask);
}

inline void wait_for_previous_kernel()
{
    emulator::progress[threadIdx.x].has_waited = true;
}

template <class T> inline void check_address(const T *pointer)
{
    emulator::require_device(pointer, sizeof(T));
    if ((uintptr_t)pointer % alignof(T))
        emulator::fail("an access is misaligned");
}

template <class T> inline const T *in_settled_global(const T *pointer)
{
    check_address(pointer);
    if (!emulator::progress[threadIdx.x].has_waited)
        emulator::check_early_read((uintptr_t)pointer);
    return pointer;
}

template <class T> inline T *in_global(T *pointer)
{
    if (!emulator::progress[threadIdx.x].has_waited)
        emulator::fail("memory was touched while the previous kernel may be running");
    check_address(pointer);
    if ((uintptr_t)pointer >= emulator::watched.begin && (uintptr_t)pointer < emulator::watched.end)
        emulator::note_access((uintptr_t)pointer);
    return pointer;
}

inline bool arrives_last(unsigned *counter, unsigned count)
{
    *counter = (*counter + 1) % count;
    return *counter == 0;
}

inline void publish(uint64_t *word, uint64_t value)
{
    if (*word != ~0ULL)
        emulator::fail("a word was published over another, which a reader could have taken for it");
    *word = value;
}

inline ulonglong2 peek(const uint64_t *two_words)
{
    return {two_words[0], two_words[1]};
}

inline void let_others_run()
{
    emulator::fail("the last block waits for something that no other gave");
}

inline int64_t clock_nanoseconds()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

inline void sleep_for(int64_t)
{
}

inline unsigned thread_index_afresh()
{
    return threadIdx.x;
}

inline uint4 *dynamic_shared()
{
    return emulator::dynamic_shared;
}

inline void start_copy(uint4 *to, const uint4 *from, bool wanted)
{
    *to = {~0U, ~0U, ~0U, ~0U};
    emulator::progress[threadIdx.x].copies.emplace_back(to, wanted ? *from : uint4{});
}

inline void wait_for_copies()
{
    auto &copies = emulator::progress[threadIdx.x].copies;
    for (auto [to, value] : copies)
        *to = value;
    copies.clear();
}

template <bool TRANSPOSE> inline uint4 load_matrices(const uint4 *row)
{
    return emulator::load_matrices(row, TRANSPOSE);
}

template <DType T> inline void multiply_add(float4 &c, uint4 a, unsigned b_first, unsigned b_second)
{
    c = emulator::multiply_add(c, a, {b_first, b_second}, T == DTYPE_BF16);
}

#endif
