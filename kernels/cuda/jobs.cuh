/* The two shapes that most of our kernels take: something for each group of channels, and a sum
 * over the pixels. */
#ifndef KERNELS_CUDA_JOBS_CUH
#define KERNELS_CUDA_JOBS_CUH

#include "kernels/cuda/launch.cuh"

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
template <class Number> struct alignas(2 * sizeof(Number)) PairOf {
    Number plain, weighted;

    __device__ void operator+=(const PairOf &other)
    {
        plain += other.plain;
        weighted += other.weighted;
    }
};

using Pair = PairOf<double>;

/* What one group of one pixel adds to them. */
struct Terms {
    Group plain, weighted;
};

/* Sums are made in two steps of a fixed order, so they repeat exactly: each part of the pixels
 * leaves a Pair for each channel in scratch, and one block then adds those up. */
struct Sums {
    Pair *partials;
    int64_t pixels;
    int parts, channels;
    int columns; /* how many of a block's threads lie across the channels; a power of two */
};

constexpr int SUM_BLOCKS = 512; /* enough to fill a GPU */

inline Sums sums_of_at_most(int64_t parts, int64_t pixels, int64_t channels, int columns,
                            void *scratch)
{
    constexpr int MIN_PIXELS_A_THREAD = 2;
    parts = min64(parts, divide_up(pixels, THREADS / columns * MIN_PIXELS_A_THREAD));
    return {(Pair *)scratch, pixels, (int)parts, (int)channels, columns};
}

inline Sums sums_for(int64_t pixels, int64_t channels, void *scratch)
{
    int columns = 1;
    while (columns * GROUP < channels && columns < WARP)
        columns *= 2;
    return sums_of_at_most(channels == 1 ? SUM_BLOCKS / 2 : SUM_BLOCKS, pixels, channels, columns,
                           scratch);
}

/* For many channels, whose pieces of `columns` groups make up the blocks with fewer parts. */
inline Sums sums_in_pieces(int64_t pixels, int64_t channels, int columns, void *scratch)
{
    int64_t pieces = divide_up(channels, columns * GROUP);
    return sums_of_at_most(divide_up(SUM_BLOCKS, pieces), pixels, channels, columns, scratch);
}

/* A single block may have to add up all the parts, so a wide tensor gets few. */
inline Sums sums_for(const Tensor &tensor, void *scratch)
{
    constexpr int WIDE = 128, COLUMNS = 8;
    int64_t pixels = shape_pixels(tensor.shape), channels = tensor.shape.c;
    return channels > WIDE ? sums_in_pieces(pixels, channels, COLUMNS, scratch)
                           : sums_for(pixels, channels, scratch);
}

inline size_t sums_bytes(const Sums &sums)
{
    return (size_t)round_up((int64_t)sums.parts * sums.channels * (int64_t)sizeof(Pair), 256);
}

/* The block's threads stand in `rows` rows of `width`. Those of the first get their column's sum.
 */
template <class Number>
__device__ inline PairOf<Number> add_rows(PairOf<Number> own, int width, int rows)
{
    __shared__ PairOf<Number> shared[THREADS];
    int thread = (int)threadIdx.x;
    shared[thread] = own;
    __syncthreads();
#pragma unroll 4
    for (int row = 1; thread < width && row < rows; row++)
        own += shared[row * width + thread];
    __syncthreads();
    return own;
}

/* Each thread has a group, and they lie `columns` across. Thread c gets the sum of channel c. */
template <class Number>
__device__ inline PairOf<Number> add_columns(const PairOf<Number> (&own)[GROUP], int columns)
{
    __shared__ PairOf<Number> shared[GROUP][THREADS + 1];
    int thread = (int)threadIdx.x, width = columns * GROUP, c = thread & (width - 1);
    FOR_LANES (i)
        shared[i][thread] = own[i];
    __syncthreads();
    PairOf<Number> total = {};
    FOR_LANES (i)
        total += shared[c % GROUP][thread - c + i * columns + c / GROUP];
    return add_rows(total, width, THREADS / width);
}

__device__ inline Pair add_lanes(Pair own)
{
#pragma unroll
    for (int bit = 1; bit < WARP; bit *= 2)
        own += {exchange(own.plain, bit), exchange(own.weighted, bit)};
    return own;
}

/* The first thread gets the block's sum. */
__device__ inline Pair add_threads(Pair own)
{
    return add_rows(add_lanes(own), WARP, THREADS / WARP);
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
        auto unpivoted = [&](int i) -> Pair {
            double at = pivot.lane[i], plain = total.plain.lane[i];
            return {plain + count * at,
                    total.weighted.lane[i] + (SQUARES ? at * (2 * plain + count * at) : 0)};
        };
        Pair own[GROUP], sum;
        if (sums.channels == 1) {
            sum = add_threads(unpivoted(0));
        } else {
            FOR_LANES (i)
                own[i] = unpivoted(i);
            sum = add_columns(own, sums.columns);
        }
        int channel = block / sums.parts * sums.columns * GROUP + thread;
        if (thread < sums.columns * GROUP && channel < sums.channels)
            *in_global(sums.partials + part * sums.channels + channel) = sum;
    }
};

template <bool SQUARES = false, class Body>
Sum<Body, SQUARES> sum(const Sums &sums, const Body &body)
{
    return {body, sums, sums.parts * divide_up(sums.channels, sums.columns * GROUP)};
}

/* Loads several partials before it needs any, since each takes hundreds of cycles to come. */
__device__ inline Pair add_column(const Sums &sums, int c, int row, int rows)
{
    constexpr int IN_FLIGHT = 8;
    Pair total = {};
    for (; row < sums.parts; row += IN_FLIGHT * rows) {
        Pair loaded[IN_FLIGHT];
#pragma unroll
        for (int i = 0, part = row; i < IN_FLIGHT; i++, part += rows)
            loaded[i] =
                part < sums.parts ? *in_global(sums.partials + part * sums.channels + c) : Pair{};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            total += loaded[i];
    }
    return total;
}

/* The whole block adds up the parts of `width` channels from `first`, at most THREADS. Thread i
 * returns true, with the total of channel first + i, if there is such a channel. */
__device__ inline bool add_parts(const Sums &sums, int first, int width, Pair *total)
{
    constexpr int MAX_ROWS = 32;
    int thread = (int)threadIdx.x, row = thread / width, c = first + thread % width;
    int rows = width * MAX_ROWS < THREADS ? MAX_ROWS : THREADS / width;
    Pair own = {};
    if (row < rows && c < sums.channels)
        own = add_column(sums, c, row, rows);
    *total = add_rows(own, width, rows);
    return row == 0 && c < sums.channels;
}

constexpr int TOTALS_A_BLOCK = 32;

/* The second step of a sum whose totals are a gradient, packed in `out` and rounded to `dtype`. */
struct StoreTotals {
    Sums sums;
    float *out;
    DType dtype;
    int64_t blocks;

    __device__ void operator()(int block) const
    {
        Pair total;
        if (add_parts(sums, block * TOTALS_A_BLOCK, TOTALS_A_BLOCK, &total))
            *in_global(out + block * TOTALS_A_BLOCK + threadIdx.x) =
                rounded(dtype, (float)total.plain);
    }
};

inline StoreTotals store_totals(const Sums &sums, const Tensor &out, DType dtype)
{
    return {sums, (float *)out.data, dtype,
            tensor_present(&out) ? divide_up(sums.channels, TOTALS_A_BLOCK) : 0};
}

/* Both steps, into an fp32 row. */
template <class Body>
void launch_sum(Backend *backend, const Sums &sums, const Body &body, const Tensor &out)
{
    launch(backend, sum(sums, body));
    launch(backend, store_totals(sums, out, DTYPE_F32));
}

#endif
