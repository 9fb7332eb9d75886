/* A layer's weights as the tensor cores take them. */
#ifndef KERNELS_CUDA_MMA_FILTER_CUH
#define KERNELS_CUDA_MMA_FILTER_CUH

#include "kernels/cuda/launch.cuh"

/* The weights in shared memory: a row for each output channel, as in global memory, but padded.
 *
 * A lane gets columns 2q and 2q + 1 of two products. The channels that are being made are shuffled
 * within each 16, so that those four are neighbours, and one 8-byte store. */
struct Filter {
    const float *values;
    int outputs, inputs, taps;
    int rows, groups, pitch; /* padded: outputs, inputs / 8, and a row's length in groups */
    unsigned quads_inverse;  /* 2^32 / the fours in a row of `values`; 0 if it needs padding */
    bool is_settled;

    __device__ static int shuffled(int c)
    {
        return (c & ~14) | (c & 2) << 2 | (c & 12) >> 1;
    }

    template <DType T, bool BACKWARD> __device__ void stage(uint4 *memory) const
    {
        if (quads_inverse)
            stage_by_fours<T, BACKWARD>((unsigned *)memory);
        else
            stage_by_values<T, BACKWARD>(memory);
    }

    template <DType T, bool BACKWARD> __device__ void stage_by_fours(unsigned *words) const
    {
        constexpr int IN_FLIGHT = 13;
        unsigned quads_a_row = taps * inputs / 4, quads = outputs * quads_a_row;
#pragma unroll 1
        for (unsigned start = threadIdx.x; start < quads; start += IN_FLIGHT * THREADS) {
            float4 loaded[IN_FLIGHT] = {};
#pragma unroll
            for (unsigned i = 0, at = start; i < IN_FLIGHT; i++, at += THREADS)
                if (at < quads)
                    loaded[i] = *in_settled_global((const float4 *)values + at);
#pragma unroll
            for (unsigned i = 0, at = start; i < IN_FLIGHT && at < quads; i++, at += THREADS) {
                unsigned row = (unsigned)((uint64_t)at * quads_inverse >> 32),
                         quad = at - row * quads_a_row;
                unsigned *to = BACKWARD ? words + row * pitch * 4 + 2 * quad - quad % 4
                                        : words + shuffled(row) * pitch * 4 + 2 * quad;
                to[0] = pack<T>(loaded[i].x, loaded[i].y);
                to[BACKWARD ? 4 : 1] = pack<T>(loaded[i].z, loaded[i].w);
            }
        }
    }

    template <DType T, bool BACKWARD> __device__ void stage_by_values(uint4 *memory) const
    {
        for (int i = (int)threadIdx.x; i < rows * pitch; i += THREADS)
            memory[i] = {};
        __syncthreads();
#pragma unroll 1
        for (int i = (int)threadIdx.x; i < outputs * taps * inputs; i += THREADS) {
            int input = i % inputs, tap = i / inputs % taps, output = i / inputs / taps;
            uint4 *to = memory + (BACKWARD ? output : shuffled(output)) * pitch + tap * groups;
            ((uint16_t *)to)[BACKWARD ? shuffled(input) : input] =
                narrow(T, *in_settled_global(values + i));
        }
    }
};

#endif
