/* A convolution, or its data gradient, on the tensor cores, for layers whose weights fit in shared
 * memory. cuDNN's tiles are far wider than their 16 or 32 channels, and cannot fuse what this does:
 * the norm or its gradient on loading, and bias, activation and statistics on storing.
 *
 * A block stages the weights once, and then takes tile after tile. A warp makes 16 channels of a
 * strip of 16 x ROWS pixels at a time. Each row that it loads serves every tap of a column of the
 * window, which is what keeps shared memory from limiting the tensor cores. */
#ifndef KERNELS_CUDA_CONV_MMA_CUH
#define KERNELS_CUDA_CONV_MMA_CUH

#include "kernels/cuda/mma_tile.cuh"

/* A tile is ACROSS x DOWN strips. */
template <int STRIP_ROWS, int STRIPS_ACROSS, int STRIPS_DOWN> struct Strips {
    static constexpr int ROWS = STRIP_ROWS, ACROSS = STRIPS_ACROSS, COUNT = ACROSS * STRIPS_DOWN;
    static constexpr int HEIGHT = ROWS * STRIPS_DOWN, WIDTH = CHUNK * ACROSS;
};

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

constexpr int QUAD = 4; /* the channels that a lane makes */

#define FOR_QUAD(i) _Pragma("unroll") for (int i = 0; (i) < QUAD; (i)++)

struct Quad {
    float lane[QUAD];
};

/* A lane's share of 16 x 16 results: pixels lane / 4 and lane / 4 + 8. */
struct Products {
    float4 low, high;

    __device__ Quad of_pixel(int second) const
    {
        return second ? Quad{low.z, low.w, high.z, high.w} : Quad{low.x, low.y, high.x, high.y};
    }
};

struct ConvOperands {
    GradientSource source;
    Filter filter;
    Tiling tiling;
    View out, x, addend;
    View per_channel;   /* the bias, or the coefficients that the gradient goes back through */
    bool whole_groups;  /* of out, x and addend */
    int chunks, slices; /* sixteens of the channels that are read, and that are made */
    float slope;
    PairOf<float> *partials;
    int64_t blocks;
    size_t shared_bytes;
    int prefetches;
};

template <DType T, int SIZE, class Shape, bool BACKWARD> struct ConvMma : ConvOperands {
    using Input = Tile<T, Shape::HEIGHT, Shape::WIDTH, SIZE / 2, THREADS>;
    static constexpr int ROWS = Shape::ROWS;
    static constexpr Recipe RECIPE = BACKWARD ? Recipe::GRADIENT : Recipe::NORMALIZED;

    /* What a lane needs to finish its channels, and what it adds up for them. */
    struct Channels {
        int first;
        Quad offset, scale; /* the offset is the bias, or the norm's centre */
        Quad plain, weighted;
    };

    __device__ Channels channels_of(int first) const
    {
        Channels channels = {first};
        FOR_QUAD(i)
        {
            bool given = per_channel.data && first + i < made_channels();
            channels.offset.lane[i] = given ? *element<float>(per_channel, 0, first + i) : 0;
            if (BACKWARD)
                channels.scale.lane[i] =
                    given ? *element<float>(per_channel, COEFF_SCALE, first + i) : 1;
        }
        return channels;
    }

    __device__ int made_channels() const
    {
        return BACKWARD ? filter.inputs : filter.outputs;
    }

    __device__ void multiply(const uint4 *pixels, const uint4 *weights, int slice,
                             Products (&sums)[ROWS]) const
    {
        int lane = (int)threadIdx.x % WARP, row = lane % 8, half = lane / 8 % 2, side = lane / 16;
        pixels += side * Input::PLANE + lane % 16;
        weights += BACKWARD ? (half * 8 + row) * filter.pitch + 2 * slice + side
                            : (slice * CHUNK + side * 8 + row) * filter.pitch + half;
#pragma unroll 1
        for (int chunk = 0; chunk < chunks; chunk++) {
#pragma unroll
            for (int across = 0; across < SIZE; across++) {
                uint4 rows[ROWS + SIZE - 1];
#pragma unroll
                for (int r = 0; r < ROWS + SIZE - 1; r++)
                    rows[r] = load_matrices<false>(pixels + r * Input::PITCH + across);
#pragma unroll
                for (int down = 0; down < SIZE; down++) {
                    int tap = down * SIZE + across;
                    uint4 b = load_matrices<BACKWARD>(
                        weights + (BACKWARD ? SIZE * SIZE - 1 - tap : tap) * filter.groups);
#pragma unroll
                    for (int r = 0; r < ROWS; r++) {
                        multiply_add<T>(sums[r].low, rows[r + down], b.x, b.y);
                        multiply_add<T>(sums[r].high, rows[r + down], b.z, b.w);
                    }
                }
            }
            pixels += 2 * Input::PLANE;
            weights += BACKWARD ? CHUNK * filter.pitch : 2;
        }
    }

    /* Turns a sum into the value to store, rounded if it has statistics, and adds up its terms. */
    __device__ float finish(Channels &channels, int i, float sum, float x_value, float carried,
                            DType stored_as) const
    {
        if (BACKWARD) {
            channels.plain.lane[i] += sum;
            channels.weighted.lane[i] += sum * (x_value - channels.offset.lane[i]);
            return carried + sum * channels.scale.lane[i];
        }
        float biased = sum + channels.offset.lane[i];
        float value = rounded(stored_as, biased > 0 ? biased : slope * biased);
        channels.plain.lane[i] += value;
        channels.weighted.lane[i] += value * value;
        return value;
    }

    __device__ static Quad unpack_quad(uint2 bits)
    {
        float2 low = unpack<T>(bits.x), high = unpack<T>(bits.y);
        return {low.x, low.y, high.x, high.y};
    }

    /* A lane's pixels in a strip, two to a row. */
    struct Pixels {
        int first, pitch, rows, columns; /* the last two are what is left of the image */

        __device__ int operator[](int n) const
        {
            return first + n / 2 * pitch + n % 2 * 8;
        }

        __device__ bool has(int n) const
        {
            return n / 2 < rows && n % 2 * 8 < columns;
        }
    };

    __device__ static void fetch(View view, Pixels pixels, int c, uint2 (&bits)[2 * ROWS])
    {
#pragma unroll
        for (int n = 0; n < 2 * ROWS; n++)
            if (view.data && pixels.has(n))
                bits[n] = *words_at<uint2>(view, pixels[n], c);
    }

    __device__ void store_by_values(Channels &channels, Pixels pixels, Products (&sums)[ROWS]) const
    {
#pragma unroll 1
        for (int n = 0; n < 2 * ROWS; n++) {
            Quad sum = sums[0].of_pixel(n % 2);
            FOR_QUAD(i)
            {
                int c = channels.first + i;
                if (!pixels.has(n) || c >= made_channels())
                    continue;
                float value = finish(channels, i, sum.lane[i], BACKWARD ? load(x, pixels[n], c) : 0,
                                     BACKWARD ? load(addend, pixels[n], c) : 0, out.dtype);
                if (out.data)
                    store(out, pixels[n], c, value);
            }
            /* Registers cannot be indexed, so they move up instead. */
#pragma unroll
            for (int r = 1; r < ROWS; r++)
                sums[r - 1] = n % 2 ? sums[r] : sums[r - 1];
        }
    }

    /* Returns the strip's sum of one term of one channel; see store_partials. */
    __device__ float make_strip(const Input &tile, const uint4 *weights, int strip, int slice) const
    {
        int lane = (int)threadIdx.x % WARP;
        int top = strip / Shape::ACROSS * ROWS, left = strip % Shape::ACROSS * CHUNK;
        int h = tile.corner.h + top, w = tile.corner.w + left + lane / 4;
        if (h >= tile.image.h || tile.corner.w + left >= tile.image.w)
            return 0;
        Channels channels = channels_of(slice * CHUNK + lane % 4 * QUAD);
        Pixels pixels = {pixel_at(tile.image, tile.corner.plane, h, w), tile.image.w,
                         channels.first < made_channels() ? tile.image.h - h : 0, tile.image.w - w};

        /* Asked for before multiplying, as far as registers allow, to have arrived by its end. */
        uint2 x_bits[2 * ROWS] = {}, carried_bits[2 * ROWS] = {};
        if (BACKWARD && whole_groups)
            fetch(x, pixels, channels.first, x_bits);
        if (BACKWARD && whole_groups && SIZE == 1)
            fetch(addend, pixels, channels.first, carried_bits);
        Products sums[ROWS] = {};
        multiply(tile.memory + top * Input::PITCH + left, weights, slice, sums);
        if (!whole_groups) {
            store_by_values(channels, pixels, sums);
            return add_across_pixels(channels);
        }
        if (BACKWARD && SIZE > 1)
            fetch(addend, pixels, channels.first, carried_bits);
#pragma unroll
        for (int n = 0; n < 2 * ROWS; n++) {
            if (!pixels.has(n))
                continue;
            Quad value = sums[n / 2].of_pixel(n % 2), x_value = unpack_quad(x_bits[n]),
                 carried = unpack_quad(carried_bits[n]);
            FOR_QUAD(i)
            value.lane[i] = finish(channels, i, value.lane[i], x_value.lane[i], carried.lane[i], T);
            if (out.data)
                *words_at<uint2>(out, pixels[n], channels.first) = {
                    pack<T>(value.lane[0], value.lane[1]), pack<T>(value.lane[2], value.lane[3])};
        }
        return add_across_pixels(channels);
    }

    /* Eight lanes hold eight terms each. At every exchange a lane gives half of them away. */
    __device__ static float add_across_pixels(const Channels &channels)
    {
        auto keep_one = [](float first, float second, int bit) {
            bool keeps_second = threadIdx.x & bit;
            return (keeps_second ? second : first) + exchange(keeps_second ? first : second, bit);
        };
        Quad kept;
        FOR_QUAD(i)
        kept.lane[i] = keep_one(channels.plain.lane[i], channels.weighted.lane[i], 16);
        float even = keep_one(kept.lane[0], kept.lane[2], 8);
        float odd = keep_one(kept.lane[1], kept.lane[3], 8);
        return keep_one(even, odd, 4);
    }

    /* Lane l has channel 4 * (l % 4) + l / 4 % 4 of its slice: plain below 16, else weighted. */
    __device__ void store_partials(const float *strip_sums, int block) const
    {
        for (int c = (int)threadIdx.x; partials && c < made_channels(); c += THREADS) {
            const float *own = strip_sums + c / CHUNK * Shape::COUNT * WARP + c % 4 * 4 + c / 4 % 4;
            PairOf<float> total = {};
#pragma unroll
            for (int strip = 0; strip < Shape::COUNT; strip++)
                total += {own[strip * WARP], own[strip * WARP + WARP / 2]};
            *in_global(partials + block * made_channels() + c) = total;
        }
    }

    __device__ void operator()(int block) const
    {
        uint4 *weights = dynamic_shared(), *planes = weights + filter.rows * filter.pitch;
        float *strip_sums = (float *)(planes + 2 * chunks * Input::PLANE);
        int terms = slices * Shape::COUNT * WARP;
        for (int term = (int)threadIdx.x; term < terms; term += THREADS)
            strip_sums[term] = 0;
        /* The forward pass's tensors have long left the cache. */
        if (BACKWARD && prefetches) {
            Input(planes, tiling, block).prefetch(source.y);
            Tile<T, Shape::HEIGHT, Shape::WIDTH, 0, THREADS>(planes, tiling, block).prefetch(x);
        }
        if (!filter.is_settled)
            wait_for_previous_kernel();
        filter.stage<T, BACKWARD>(weights);
        wait_for_previous_kernel();
#pragma unroll 1
        for (int index = block; index < tiling.count; index += (int)blocks) {
            Input tile(planes, tiling, index);
            tile.template request<RECIPE>(source, 0, 2 * chunks);
            tile.template complete<RECIPE>(source, 0, 2 * chunks);
            __syncthreads();
#pragma unroll 1
            for (int term = (int)threadIdx.x; term < terms; term += THREADS)
                strip_sums[term] += make_strip(tile, weights, term / WARP % Shape::COUNT,
                                               term / WARP / Shape::COUNT);
            __syncthreads();
        }
        store_partials(strip_sums, block);
    }
};

template <DType T, int SIZE, class Shape, bool BACKWARD>
struct Needs<ConvMma<T, SIZE, Shape, BACKWARD>> {
    static constexpr int threads = THREADS, blocks_a_multiprocessor = 2;
    static constexpr bool waits_itself = true;
};

#endif
