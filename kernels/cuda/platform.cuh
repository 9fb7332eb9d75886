/* All that differs between nvcc and the tests' emulator, which supplies its own version. */
#ifndef KERNELS_CUDA_PLATFORM_CUH
#define KERNELS_CUDA_PLATFORM_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/device.h"

#define KERNEL_ARGUMENT(Type) const __grid_constant__ Type

template <class Argument>
cudaError_t launch_kernel(void (*kernel)(Argument), const Grid &grid, cudaStream_t stream,
                          const Argument &argument)
{
    if (grid.shared_bytes)
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             (int)grid.shared_bytes);
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {grid.blocks, grid.threads, grid.shared_bytes,
                                 stream,      &early,       grid.starts_early};
    return cudaLaunchKernelEx(&config, kernel, argument);
}

/* The compute capability that the code in use was compiled for, which may be below the GPU's. */
template <class Argument> int compiled_capability(void (*kernel)(Argument))
{
    cudaFuncAttributes attributes = {};
    cudaFuncGetAttributes(&attributes, kernel);
    return attributes.ptxVersion;
}

/* From Hopper on, a kernel starts while the one before it is still running, which hides the launch.
 * It must come here before it touches global memory. Then the next kernel may start in its turn. */
__device__ inline void wait_for_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Every access to global memory goes through one of these, so that the emulator can check it. The
 * second is for memory that the previous kernel does not write, and so needs no wait. */
template <class T> __device__ inline T *in_global(T *pointer)
{
    return pointer;
}

template <class T> __device__ inline const T *in_settled_global(const T *pointer)
{
    return pointer;
}

/* True for the last of `count` callers, who then sees all that their blocks wrote before a barrier.
 * The counter returns to zero. */
__device__ inline bool arrives_last(unsigned *counter, unsigned count)
{
    unsigned before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(counter), "r"(count - 1)
                 : "memory");
    return before == count - 1;
}

/* Words that pass between running blocks, each as a whole and in no order. */
__device__ inline void publish(uint64_t *word, uint64_t value)
{
    asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

__device__ inline ulonglong2 peek(const uint64_t *two_words)
{
    ulonglong2 values;
    asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                 : "=l"(values.x), "=l"(values.y)
                 : "l"(two_words)
                 : "memory");
    return values;
}

/* In a loop that waits for another block. */
__device__ inline void let_others_run()
{
    __nanosleep(20);
}

__device__ inline int64_t clock_nanoseconds()
{
    int64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ inline void sleep_for(int64_t nanoseconds)
{
    for (int64_t end = clock_nanoseconds() + nanoseconds; clock_nanoseconds() < end;)
        __nanosleep(1000);
}

/* threadIdx.x, but what follows from it is not moved out of a loop. */
__device__ inline unsigned thread_index_afresh()
{
    unsigned index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    return index;
}

__device__ inline uint4 *dynamic_shared()
{
    extern __shared__ uint4 shared_memory[];
    return shared_memory;
}

/* From global to shared memory, or else zeros, with no register in between. Only the same thread
 * may read the result before a barrier, and only after it has waited. */
__device__ inline void start_copy(uint4 *to, const uint4 *from, bool wanted)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     (unsigned)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(wanted ? 16 : 0));
#endif
}

__device__ inline void wait_for_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* The rest are called by all the lanes of a warp together. */

template <class Number> __device__ inline Number exchange(Number value, int lane_mask)
{
    return __shfl_xor_sync(~0U, value, lane_mask);
}

/* Four 8x8 matrices of 16-bit values; lanes 8i to 8i + 7 give the rows of the i-th. */
template <bool TRANSPOSE> __device__ inline uint4 load_matrices(const uint4 *row)
{
    uint4 m;
    unsigned address = (unsigned)__cvta_generic_to_shared(row);
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(address)
                     : "memory");
    return m;
}

#define MMA(type)                                                                  \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)                      \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_first), "r"(b_second))

/* c (16x8) += a (16x16) * b (16x8), in the layouts of PTX's mma.m16n8k16. */
template <DType T>
__device__ inline void multiply_add(float4 &c, uint4 a, unsigned b_first, unsigned b_second)
{
#if __CUDA_ARCH__ >= 800
    if (T == DTYPE_F16)
        MMA("f16");
    else
        MMA("bf16");
#else
    __trap();
#endif
}

#undef MMA

#endif
