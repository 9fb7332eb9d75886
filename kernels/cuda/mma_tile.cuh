/* A tile of an image in shared memory, as the tensor cores take it: 16-bit, padded with zeros, and
 * already through whatever precedes the convolution.
 *
 * Each group of eight channels is a plane of its own with 16 bytes to a pixel. Eight neighbouring
 * pixels are then one 8x8 matrix that covers every bank once, whichever tap has shifted it.
 *
 * These loops are limited by the number of instructions, not by memory. So which pixel lies at each
 * place is worked out once, into a table, and an address takes a single multiply-add. */
#ifndef KERNELS_CUDA_MMA_TILE_CUH
#define KERNELS_CUDA_MMA_TILE_CUH

#include "kernels/cuda/conv_finish.cuh"
#include "kernels/cuda/norm_math.cuh"

constexpr int CHUNK = 16; /* the side of the matrices that a warp multiplies */

/* Some channels of a 16-bit view. */
template <class Words> struct Channels {
    char *first;
    unsigned pixel_bytes;

    __device__ Channels(View view, int c) : first(view.data + 2 * c), pixel_bytes(2 * view.pitch)
    {
    }

    __device__ Words *at(unsigned pixel) const
    {
        return in_global((Words *)(first + (uint64_t)pixel * pixel_bytes));
    }
};

/* What a tile is made of. */
enum class Recipe {
    PLAIN,      /* `values` */
    NORMALIZED, /* `values` through `coeffs` */
    GRADIENT /* `values` back through the statistics and activation of `y`; kept in `completed` */
};

struct TileSource {
    View values, coeffs; /* for a gradient, the coefficients are the moments' gradient */
    bool has_recipe;     /* else it is plain after all */
    bool whole_groups;   /* of every operand */
};

struct GradientSource : TileSource {
    View y, moments, completed;
    float share, slope;
};

/* The tiles of a batch of images, in rows. */
struct Tiling {
    Plane image, tiles;
    int count;
};

inline Tiling tiling_of(const Tensor &tensor, int height, int width)
{
    Shape shape = tensor.shape;
    Plane tiles = {(int)divide_up(shape.h, height), (int)divide_up(shape.w, width)};
    return {plane_of(tensor), tiles, (int)(shape.n * shape.d * tiles.h * tiles.w)};
}

template <int HEIGHT, int WIDTH, int HALO> struct TileLayout {
    static constexpr int PITCH = WIDTH + 2 * HALO, PIXELS = (HEIGHT + 2 * HALO) * PITCH;
    /* Planes start two pixels apart among the banks, for the threads that fill them side by side.
     */
    static constexpr int PLANE = (PIXELS + 7) / 8 * 8 + 2, TABLE = (PIXELS + 3) / 4;
};

/* All of a block's LOADERS threads call each method. */
template <DType T, int HEIGHT, int WIDTH, int HALO, int LOADERS, Recipe RECIPE>
class Tile : public TileLayout<HEIGHT, WIDTH, HALO>
{
    using Layout = TileLayout<HEIGHT, WIDTH, HALO>;
    using Layout::PIXELS;
    static constexpr bool IS_GRADIENT = RECIPE == Recipe::GRADIENT;
    using Source = std::conditional_t<IS_GRADIENT, GradientSource, TileSource>;
    static constexpr int OUTSIDE = -1, IN_HALO = IS_GRADIENT && HALO ? 1 << 30 : 0;
    static constexpr int PLACES_EACH = (PIXELS + LOADERS - 1) / LOADERS;

    const Source &source;
    int *table;
    int first, end; /* channels */
    /* A thread keeps to one group, so that its coefficients stay in registers. */
    int start, step, group;

  public:
    using Layout::PITCH;
    using Layout::PLANE;
    uint4 *planes;

    /* `memory` has room for the table and `groups` planes. A barrier must follow. */
    __device__ Tile(const Source &given, uint4 *memory, int first_channel, int groups)
        : source(given), table((int *)memory), first(first_channel),
          end(min(first + groups * GROUP, given.values.channels)), planes(memory + Layout::TABLE)
    {
        unsigned filled = (end - first + GROUP - 1) / GROUP, row = threadIdx.x / filled;
        group = (int)(threadIdx.x - row * filled);
        step = (int)(LOADERS / filled);
        start = (int)row < step ? (int)row : PIXELS;
#pragma unroll 1
        for (int i = (end - first) / GROUP * PLANE + (int)threadIdx.x; i < groups * PLANE;
             i += LOADERS)
            planes[i] = {};
    }

    /* Moves to another tile, and returns its corner. A barrier must follow, but the planes can be
     * read until then.
     *
     * The compiler keeps the row and column of each of a thread's places from tile to tile. FRUGAL
     * frees two registers, by having the first worked out again. */
    template <bool FRUGAL = false> __device__ Spot locate(const Tiling &tiling, int index) const
    {
        Spot corner = spot_at(tiling.tiles, index);
        corner = {corner.plane, corner.h * HEIGHT, corner.w * WIDTH};
#pragma unroll
        for (unsigned i = 0, place = threadIdx.x; i < PLACES_EACH; i++, place += LOADERS) {
            unsigned same = FRUGAL && i == 0 ? thread_index_afresh() : place;
            int down = (int)(same / PITCH) - HALO, across = (int)(same % PITCH) - HALO;
            int h = corner.h + down, w = corner.w + across;
            int mark = is_inside({HEIGHT, WIDTH}, down, across) ? 0 : IN_HALO;
            if (place < PIXELS)
                table[place] = is_inside(tiling.image, h, w)
                                   ? pixel_at(tiling.image, corner.plane, h, w) | mark
                                   : OUTSIDE;
        }
        return corner;
    }

    __device__ void request() const
    {
        if (!source.whole_groups)
            return fill_by_values();
        Channels<uint4> values(source.values, first + group * GROUP);
#pragma unroll 3
        for (int place = start; place < PIXELS; place += step) {
            int entry = table[place];
            start_copy(planes + group * PLANE + place, values.at(max(entry, 0) & ~IN_HALO),
                       entry >= 0);
        }
    }

    /* Waits for all that this thread has requested, and follows the recipe in place. */
    __device__ void complete() const
    {
        if (source.whole_groups && source.has_recipe) {
            if constexpr (IS_GRADIENT)
                complete_gradient();
            else
                normalize();
        }
        wait_for_copies();
    }

  private:
    __device__ Group row_of(View view, int row) const
    {
        return *(const Group *)&cell(view, row, first + group * GROUP);
    }

    /* The centre is folded into the shift, which in fp32 costs far less than x's own rounding. */
    __device__ void normalize() const
    {
        Group center = row_of(source.coeffs, COEFF_CENTER),
              scale = row_of(source.coeffs, COEFF_SCALE),
              shift = row_of(source.coeffs, COEFF_SHIFT);
        FOR_LANES (i)
            shift.lane[i] -= center.lane[i] * scale.lane[i];
        wait_for_copies();
#pragma unroll 2
        for (int place = start; place < PIXELS; place += step) {
            Group value = unpack_group<T>(planes[group * PLANE + place]);
            FOR_LANES (i)
                value.lane[i] = value.lane[i] * scale.lane[i] + shift.lane[i];
            if (table[place] >= 0)
                planes[group * PLANE + place] = pack_group<T>(value);
        }
    }

    __device__ void complete_gradient() const
    {
        constexpr int AT_ONCE = 4;
        Channels<uint4> y(source.y, first + group * GROUP),
            completed(source.completed, first + group * GROUP);
        uint4 y_bits[AT_ONCE];
        int entries[AT_ONCE];
        auto fetch = [&](int i, int place) {
            entries[i] = place < PIXELS ? table[place] : OUTSIDE;
            y_bits[i] = *y.at(max(entries[i], 0) & ~IN_HALO);
        };
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            fetch(i, start + i * step);
        Group scale = {}, shift = {};
        if (source.coeffs.data) {
            Group mean = row_of(source.moments, MOMENT_MEAN);
            scale = row_of(source.coeffs, MOMENT_VARIANCE);
            shift = row_of(source.coeffs, MOMENT_MEAN);
            FOR_LANES (i) {
                scale.lane[i] *= 2 * source.share;
                shift.lane[i] = source.share * shift.lane[i] - mean.lane[i] * scale.lane[i];
            }
        }
        wait_for_copies();
#pragma unroll 1
        for (int place = start; place < PIXELS;) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++, place += step) {
                int entry = entries[i];
                Group output = unpack_group<T>(y_bits[i]);
                if (place + AT_ONCE * step < PIXELS)
                    fetch(i, place + AT_ONCE * step);
                else
                    entries[i] = OUTSIDE;
                if (entry < 0)
                    continue;
                Group value = unpack_group<T>(planes[group * PLANE + place]);
                FOR_LANES (n) {
                    value.lane[n] += output.lane[n] * scale.lane[n] + shift.lane[n];
                    if (!(output.lane[n] > 0))
                        value.lane[n] *= source.slope;
                }
                uint4 bits = planes[group * PLANE + place] = pack_group<T>(value);
                if (!(entry & IN_HALO))
                    *completed.at(entry) = bits;
            }
        }
    }

    /* For any type, width and alignment; in DDNet, the one-channel images at either end. */
    __device__ void fill_by_values() const
    {
#pragma unroll 1
        for (int c = first; c < end; c++) {
            float center = 0, scale = IS_GRADIENT ? 0 : 1, shift = 0;
            if constexpr (IS_GRADIENT) {
                center = load(source.moments, MOMENT_MEAN, c);
                scale = 2 * source.share * load(source.coeffs, MOMENT_VARIANCE, c);
                shift = source.share * load(source.coeffs, MOMENT_MEAN, c);
            } else if (RECIPE == Recipe::NORMALIZED && source.has_recipe) {
                center = cell(source.coeffs, COEFF_CENTER, c);
                scale = cell(source.coeffs, COEFF_SCALE, c);
                shift = cell(source.coeffs, COEFF_SHIFT, c);
            }
            int entries[PLACES_EACH], pixels[PLACES_EACH];
            float values[PLACES_EACH], y[PLACES_EACH];
#pragma unroll
            for (int i = 0, place = (int)threadIdx.x; i < PLACES_EACH; i++, place += LOADERS) {
                entries[i] = place < PIXELS ? table[place] : OUTSIDE;
                pixels[i] = max(entries[i], 0) & ~IN_HALO;
            }
            load_each(source.values, pixels, c, values);
            if constexpr (IS_GRADIENT)
                load_each(source.y, pixels, c, y);
            uint16_t *column = (uint16_t *)(planes + (c - first) / GROUP * PLANE) + c % GROUP;
#pragma unroll
            for (int i = 0, place = (int)threadIdx.x; i < PLACES_EACH; i++, place += LOADERS) {
                float result = (values[i] - center) * scale + shift;
                if constexpr (IS_GRADIENT) {
                    result = ((y[i] - center) * scale + shift + values[i]) *
                             (y[i] > 0 ? 1 : source.slope);
                    if (source.completed.data && entries[i] == pixels[i])
                        store(source.completed, pixels[i], c, result);
                }
                if (place < PIXELS)
                    column[place * GROUP] = narrow(T, entries[i] < 0 ? 0 : result);
            }
        }
    }
};

/* Whether fours of a row of fp32 values can be loaded at once. An absent view qualifies. */
inline bool has_aligned_rows(View view)
{
    return (uintptr_t)view.data % 16 == 0 && view.pitch % 4 == 0;
}

/* What all the tensor-core kernels need of a call. */
inline bool suits_tensor_cores(const Call *call)
{
    const Tensor &weights = conv_weights(call);
    int64_t size = weights.shape.h;
    return dtype_is_half(call->attrs.multiply_in) && window_is_same_2d(&call->attrs.window) &&
           tensor_is_packed(&weights) && weights.shape.w == size &&
           (size == 1 || size == 5 || size == 7) &&
           shape_pixels(conv_y(call).shape) < INT32_MAX / 2;
}

#endif
