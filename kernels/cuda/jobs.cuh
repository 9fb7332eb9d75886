/* The two shapes that our kernels take: something for each group of channels, and a sum over the
 * pixels. A job is a number of blocks and what each does. Jobs that do not depend on each other
 * can share a launch, which counts: most layers take less time than a launch does. */
#ifndef KERNELS_CUDA_JOBS_CUH
#define KERNELS_CUDA_JOBS_CUH

#include "kernels/cuda/view.cuh"

constexpr int THREADS = 256;

template <class First, class Second> struct Both {
    First first;
    Second second;
    int64_t blocks;

    __device__ void operator()(int block) const
    {
        if (block < first.blocks)
            first(block);
        else
            second(block - (int)first.blocks);
    }
};

template <class First, class Second>
Both<First, Second> both(const First &first, const Second &second)
{
    return {first, second, first.blocks + second.blocks};
}

template <class Job>
__global__ void __launch_bounds__(THREADS) run_job(const __grid_constant__ Job job)
{
    job((int)blockIdx.x);
}

template <class Job> void launch_now(Backend *backend, const Job &job)
{
    /* Kernels index pixels and threads in 32 bits, which is far faster to divide. */
    if (job.blocks >= INT32_MAX / THREADS) {
        device_fail(backend, "CUDA", "a tensor is too large for ddrun's kernels; lower batch_size");
    } else if (job.blocks > 0) {
        LAUNCH(run_job<Job>, (unsigned)job.blocks, THREADS, device_of(backend)->stream, job);
        device_check(backend, "launching a kernel", cudaGetLastError());
    }
}

template <class Job> void launch(Backend *backend, const Job &job)
{
    small_queue_flush(backend);
    launch_now(backend, job);
}

/* Calls body(pixel, c) for each group of channels. */
template <class Body> struct Each {
    Body body;
    int groups;
    int64_t items, blocks;

    __device__ void operator()(int block) const
    {
        int item = block * THREADS + (int)threadIdx.x;
        if (item < items)
            body(item / groups, item % groups * GROUP);
    }
};

template <class Body> Each<Body> each(int64_t pixels, int64_t channels, const Body &body)
{
    int64_t groups = divide_up(channels, GROUP);
    return {body, (int)groups, pixels * groups, divide_up(pixels * groups, THREADS)};
}

template <class Body> Each<Body> each(const Tensor &tensor, const Body &body)
{
    return each(shape_pixels(tensor.shape), tensor.shape.c, body);
}

/* Two sums for one channel. */
struct Pair {
    double plain, weighted;
};

/* What one group of one pixel adds to them. */
struct Terms {
    Group plain, weighted;
};

/* Sums are made in two steps with no atomics, so they repeat exactly: each part of the pixels
 * leaves a Pair for each channel in scratch, and a later job adds those up. */
struct Sums {
    Pair *partials;
    int64_t pixels;
    int parts, channels;
    int columns; /* how many of a block's threads lie across the channels; a power of two */
};

inline Sums sums_for(int64_t pixels, int64_t channels, void *scratch)
{
    constexpr int MAX_PARTS = 512, MAX_COLUMNS = 32, MIN_PIXELS_A_THREAD = 4;
    int columns = 1;
    while (columns * GROUP < channels && columns < MAX_COLUMNS)
        columns *= 2;
    int64_t parts = min64(MAX_PARTS, divide_up(pixels, THREADS / columns * MIN_PIXELS_A_THREAD));
    return {(Pair *)scratch, pixels, (int)parts, (int)channels, columns};
}

inline Sums sums_for(const Tensor &tensor, void *scratch)
{
    return sums_for(shape_pixels(tensor.shape), tensor.shape.c, scratch);
}

inline size_t sums_bytes(const Sums &sums)
{
    return (size_t)round_up((int64_t)sums.parts * sums.channels * (int64_t)sizeof(Pair), 256);
}

/* Adds up the threads of each column, and stores the part's sums. */
__device__ inline void store_part(const Sums &sums, int part, int c, const Pair (&own)[GROUP])
{
    __shared__ Pair shared[GROUP][THREADS];
    int thread = (int)threadIdx.x, lanes = sums.channels < GROUP ? sums.channels : GROUP;
    FOR_LANES (i)
        shared[i][thread] = own[i];
    for (int half = THREADS / 2; half >= sums.columns; half /= 2) {
        __syncthreads();
        for (int i = 0; thread < half && i < lanes; i++) {
            shared[i][thread].plain += shared[i][thread + half].plain;
            shared[i][thread].weighted += shared[i][thread + half].weighted;
        }
    }
    for (int i = 0; thread < sums.columns && i < GROUP && c + i < sums.channels; i++)
        *in_global(sums.partials + part * sums.channels + c + i) = shared[i][thread];
}

/* Sums the Terms that body(pixel, c) returns. With SQUARES it sums `plain` and its square instead,
 * about each thread's first value, or a large mean would leave nothing of a small variance. */
template <class Body, bool SQUARES> struct Sum {
    Body body;
    Sums sums;
    int64_t blocks;

    __device__ void operator()(int block) const
    {
        int part = block % sums.parts, thread = (int)threadIdx.x;
        int c = (block / sums.parts * sums.columns + thread % sums.columns) * GROUP;
        int first = (int)(sums.pixels * part / sums.parts),
            end = (int)(sums.pixels * (part + 1) / sums.parts);
        Group pivot = {};
        Terms total = {};
        int count = 0;
        for (int pixel = first + thread / sums.columns; c < sums.channels && pixel < end;
             pixel += THREADS / sums.columns) {
            Terms terms = body(pixel, c);
            if (SQUARES && count++ == 0)
                pivot = terms.plain;
            FOR_LANES (i) {
                float value = terms.plain.lane[i] - pivot.lane[i];
                total.plain.lane[i] += value;
                total.weighted.lane[i] += SQUARES ? value * value : terms.weighted.lane[i];
            }
        }
        Pair own[GROUP];
        FOR_LANES (i) {
            double at = pivot.lane[i], plain = total.plain.lane[i];
            own[i] = {plain + count * at,
                      total.weighted.lane[i] + (SQUARES ? at * (2 * plain + count * at) : 0)};
        }
        store_part(sums, part, c, own);
    }
};

template <bool SQUARES = false, class Body>
Sum<Body, SQUARES> sum(const Sums &sums, const Body &body)
{
    return {body, sums, sums.parts * divide_up(sums.channels, sums.columns * GROUP)};
}

constexpr int TOTALS_A_BLOCK = 32;

/* The whole block adds up the parts of the TOTALS_A_BLOCK channels from `first`. Thread i returns
 * true, with the total of channel first + i, if there is such a channel. */
__device__ inline bool add_parts(const Sums &sums, int first, Pair *total)
{
    constexpr int ROWS = THREADS / TOTALS_A_BLOCK;
    __shared__ Pair shared[THREADS];
    int thread = (int)threadIdx.x, c = first + thread % TOTALS_A_BLOCK;
    Pair own = {};
    for (int part = thread / TOTALS_A_BLOCK; c < sums.channels && part < sums.parts; part += ROWS) {
        Pair partial = *in_global(sums.partials + part * sums.channels + c);
        own = {own.plain + partial.plain, own.weighted + partial.weighted};
    }
    shared[thread] = own;
    __syncthreads();
    for (int other = thread + TOTALS_A_BLOCK; thread < TOTALS_A_BLOCK && other < THREADS;
         other += TOTALS_A_BLOCK)
        own = {own.plain + shared[other].plain, own.weighted + shared[other].weighted};
    __syncthreads();
    *total = own;
    return thread < TOTALS_A_BLOCK && c < sums.channels;
}

#endif
