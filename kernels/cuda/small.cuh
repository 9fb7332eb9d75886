/* A launch for each small operation would cost far more than its work. So they queue up as the tail
 * of the job before them, and whichever of its blocks finishes last runs them, in order. */
#ifndef KERNELS_CUDA_SMALL_CUH
#define KERNELS_CUDA_SMALL_CUH

#include "kernels/cuda/small_ops.cuh"

constexpr int TAIL_ROOM = 6;

struct Tail {
    SmallOp ops[TAIL_ROOM];
    int count;
    unsigned *arrivals;
};

template <class Job> struct WithTail {
    Job job;
    int64_t blocks;
    Tail tail;

    __device__ void operator()(int block) const
    {
        /* Arguments are slow to read the first time, so that is done while there is time to spare.
         * A warp reads them one by one, so neighbouring pieces go to different warps. */
        __shared__ SmallOp ops[TAIL_ROOM];
        __shared__ bool is_last;
        static_assert(sizeof ops <= THREADS * sizeof(uint4));
        unsigned piece = threadIdx.x % WARP * (THREADS / WARP) + threadIdx.x / WARP;
        if (piece < tail.count * sizeof(SmallOp) / sizeof(uint4))
            ((uint4 *)ops)[piece] = ((const uint4 *)tail.ops)[piece];
        if (!Needs<Job>::waits_itself)
            wait_for_previous_kernel();
        job(block);
        if (tail.count == 0)
            return;
        __syncthreads();
        if (threadIdx.x == 0)
            is_last = blocks == 1 || arrives_last(in_global(tail.arrivals), (unsigned)blocks);
#pragma unroll 1
        for (int i = 0; i < tail.count; i++) {
            /* Totals in a row are those of a batch, and so do not depend on each other. */
            if (i == 0 || !is_scalar_total(ops[i - 1]) || !is_scalar_total(ops[i]))
                __syncthreads();
            if (!is_last)
                return;
            run_small_op(ops[i], i);
        }
    }
};

template <class Job> struct Needs<WithTail<Job>> : Needs<Job> {
    static constexpr bool waits_itself = true;
};

/* pending.cu. Empties the queue into the result. */
Tail take_tail(Backend *backend);

/* Room in the queue. Unless it is a sum's second step, no later call can join the held job. */
SmallOp &queue_small_op(Backend *backend, bool ends_sum);

template <class Job> void launch_with_tail(Backend *backend, const void *held)
{
    const Job &job = *(const Job *)held;
    launch_now(backend, WithTail<Job>{job, job.blocks, take_tail(backend)});
}

/* For a job that small operations will follow. */
template <class Job> void hold_for_tail(Backend *backend, const Job &job)
{
    static_assert(sizeof job <= MAX_HELD_BYTES);
    hold(backend, nullptr, launch_with_tail<Job>, &job, sizeof job);
}

/* small.cu. Queues the second step of the call's sum: from the parts in scratch to its statistics,
 * its coefficients' gradient, its loss or its gate, according to `as`. */
void queue_totals(Backend *backend, OpKind as, const Call *call, const Sums &sums);

void queue_adam_count(Backend *backend, const Call *call);

#endif
