/* What has been asked for and is not yet on the stream: one held job, and what follows it. */
#ifndef KERNELS_CUDA_PENDING_CUH
#define KERNELS_CUDA_PENDING_CUH

#include "kernels/cuda/collector.cuh"
#include "kernels/cuda/small.cuh"

struct Pending {
    Launcher *launcher; /* null if no job is held */
    alignas(16) char job[MAX_HELD_BYTES];
    Call members[MAX_BATCH]; /* the calls that it does, until a small operation is queued */
    int member_count;
    int offered_parts; /* in which it would sum its output 0, if asked for the moments */
    Collector collector;
    Tail tail;
    int first_call; /* when calls are being timed */
};

/* Judged by their first and last bytes, so slices that interleave count. */
inline bool overlap(const Tensor &a, const Tensor &b)
{
    auto ends_before = [](const Tensor &first, const Tensor &second) {
        int64_t elements = (shape_pixels(first.shape) - 1) * first.stride.w + first.shape.c;
        return (uintptr_t)first.data + elements * dtype_bytes(first.dtype) <=
               (uintptr_t)second.data;
    };
    return a.data && b.data && !ends_before(a, b) && !ends_before(b, a);
}

#endif
