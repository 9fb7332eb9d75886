/* A tile of an image in shared memory, as the tensor cores take it: 16-bit, padded with zeros, and
 * already through whatever precedes the convolution.
 *
 * Each group of eight channels is a plane of its own with 16 bytes to a pixel. Eight neighbouring
 * pixels are then one 8x8 matrix that covers every bank once, whichever tap has shifted it. */
#ifndef KERNELS_CUDA_MMA_TILE_CUH
#define KERNELS_CUDA_MMA_TILE_CUH

#include "kernels/cuda/conv_finish.cuh"

constexpr int CHUNK = 16; /* the side of the matrices that a warp multiplies */

/* What a tile is made of. */
enum class Recipe {
    PLAIN,      /* `values` */
    NORMALIZED, /* `values` through `coeffs`, if present */
    GRADIENT /* `values` back through the statistics and activation of `y`, if present, and kept in
                `completed` */
};

struct Affine {
    float center, scale, shift;
};

struct TileSource {
    View values, coeffs; /* for a gradient, the coefficients are the moments' gradient */
    bool whole_groups, has_recipe;
};

struct GradientSource : TileSource {
    View y, moments, completed;
    float share, slope;
};

template <Recipe RECIPE, class Source>
__device__ inline Affine affine_of(const Source &source, int c)
{
    auto at = [c](View view, int row) { return *element<float>(view, row, c); };
    if constexpr (RECIPE == Recipe::GRADIENT) {
        if (!source.coeffs.data)
            return {0, 0, 0};
        return {at(source.moments, MOMENT_MEAN),
                2 * source.share * at(source.coeffs, MOMENT_VARIANCE),
                source.share * at(source.coeffs, MOMENT_MEAN)};
    }
    if (RECIPE == Recipe::PLAIN || !source.coeffs.data)
        return {0, 1, 0};
    return {at(source.coeffs, COEFF_CENTER), at(source.coeffs, COEFF_SCALE),
            at(source.coeffs, COEFF_SHIFT)};
}

template <Recipe RECIPE, class Source>
__device__ inline float follow_recipe(const Source &source, Affine by, float value, float y)
{
    if constexpr (RECIPE == Recipe::GRADIENT)
        return ((y - by.center) * by.scale + by.shift + value) * (y > 0 ? 1 : source.slope);
    return (value - by.center) * by.scale + by.shift;
}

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

template <DType T, int HEIGHT, int WIDTH, int HALO, int LOADERS> struct Tile {
    static constexpr int PITCH = WIDTH + 2 * HALO, PIXELS = (HEIGHT + 2 * HALO) * PITCH;
    /* Planes start two pixels apart among the banks, for the threads that fill them side by side.
     */
    static constexpr int PLANE = (PIXELS + 7) / 8 * 8 + 2;

    uint4 *memory;
    Plane image;
    Spot corner; /* without the halo */

    __device__ Tile(uint4 *place, const Tiling &tiling, int index)
        : memory(place), image(tiling.image), corner(spot_at(tiling.tiles, index))
    {
        corner.h *= HEIGHT;
        corner.w *= WIDTH;
    }

    /* The image's pixel at this place in the tile, or -1. */
    __device__ int pixel_under(unsigned place) const
    {
        int h = corner.h - HALO + (int)(place / PITCH), w = corner.w - HALO + (int)(place % PITCH);
        return place < PIXELS && is_inside(image, h, w) ? pixel_at(image, corner.plane, h, w) : -1;
    }

    __device__ static bool is_own(unsigned place)
    {
        return place / PITCH - HALO < HEIGHT && place % PITCH - HALO < WIDTH;
    }

    __device__ void prefetch(View view) const
    {
        constexpr int FETCHED_BYTES = 64;
        int width = is_half(view.dtype) ? 2 : 4;
#pragma unroll 1
        for (int place = (int)threadIdx.x; view.data && place < PIXELS; place += LOADERS) {
            int64_t pixel = pixel_under(place);
#pragma unroll 1
            for (int at = 0; pixel >= 0 && at < view.channels * width; at += FETCHED_BYTES)
                prefetch_to_l2(view.data + pixel * view.pitch * width + at);
        }
    }

    /* Starts to fill `groups` planes from channel `first` on. All the block's threads take part. */
    template <Recipe RECIPE, class Source>
    __device__ void request(const Source &source, int first, int groups) const
    {
        if (!source.whole_groups)
            return fill_by_values<RECIPE>(source, first, groups);
        Column own(memory, first, groups);
#pragma unroll 2
        for (int place = own.start; place < PIXELS; place += own.step) {
            int pixel = own.c < source.values.channels ? pixel_under(place) : -1;
            if (pixel >= 0)
                start_copy(own.plane + place, words_at<uint4>(source.values, pixel, own.c));
            else
                own.plane[place] = {};
        }
    }

    /* Waits for all that this thread has requested, and follows the recipe in place. */
    template <Recipe RECIPE, class Source>
    __device__ void complete(const Source &source, int first, int groups) const
    {
        constexpr bool IS_GRADIENT = RECIPE == Recipe::GRADIENT;
        constexpr int AT_ONCE = IS_GRADIENT ? 6 : 2;
        Column own(memory, first, groups);
        bool has_work = source.whole_groups && own.c < source.values.channels && source.has_recipe;
        Affine by[GROUP] = {};
        FOR_LANES (i)
            if (has_work)
                by[i] = affine_of<RECIPE>(source, own.c + i);
#pragma unroll 1
        for (int start = own.start; has_work && start < PIXELS; start += AT_ONCE * own.step) {
            uint4 y[AT_ONCE] = {};
            int pixels[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                pixels[i] = pixel_under(start + i * own.step);
                if constexpr (IS_GRADIENT)
                    if (pixels[i] >= 0)
                        y[i] = *words_at<uint4>(source.y, pixels[i], own.c);
            }
            wait_for_copies();
#pragma unroll
            for (int i = 0, place = start; i < AT_ONCE; i++, place += own.step) {
                if (pixels[i] < 0)
                    continue;
                uint4 bits = own.plane[place];
                own.plane[place] = bits = {convert<RECIPE>(source, by, bits.x, y[i].x),
                                           convert<RECIPE>(source, by + 2, bits.y, y[i].y),
                                           convert<RECIPE>(source, by + 4, bits.z, y[i].z),
                                           convert<RECIPE>(source, by + 6, bits.w, y[i].w)};
                if constexpr (IS_GRADIENT)
                    if (is_own(place))
                        *words_at<uint4>(source.completed, pixels[i], own.c) = bits;
            }
        }
        wait_for_copies();
    }

  private:
    /* A thread keeps to one group, so that its coefficients stay in registers. */
    struct Column {
        int start, step, c;
        uint4 *plane;

        __device__ Column(uint4 *planes, int first, int groups)
        {
            int row = (int)(threadIdx.x / (unsigned)groups),
                group = (int)threadIdx.x - row * groups;
            step = (int)(LOADERS / (unsigned)groups);
            start = row < step ? row : PIXELS;
            c = first + group * GROUP;
            plane = planes + group * PLANE;
        }
    };

    template <Recipe RECIPE, class Source>
    __device__ static unsigned convert(const Source &source, const Affine *by, unsigned value_bits,
                                       unsigned y_bits)
    {
        float2 value = unpack<T>(value_bits), y = unpack<T>(y_bits);
        return pack<T>(follow_recipe<RECIPE>(source, by[0], value.x, y.x),
                       follow_recipe<RECIPE>(source, by[1], value.y, y.y));
    }

    /* For any type, width and alignment; in DDNet, the one-channel images at either end. */
    template <Recipe RECIPE, class Source>
    __device__ void fill_by_values(const Source &source, int first, int groups) const
    {
        constexpr int IN_FLIGHT = 4;
        for (int i = (int)threadIdx.x; i < groups * PLANE; i += LOADERS)
            memory[i] = {};
        __syncthreads();
#pragma unroll 1
        for (int c = first; c < first + groups * GROUP && c < source.values.channels; c++) {
            Affine by = affine_of<RECIPE>(source, c);
            uint16_t *column = (uint16_t *)(memory + (c - first) / GROUP * PLANE) + c % GROUP;
#pragma unroll 1
            for (int start = (int)threadIdx.x; start < PIXELS; start += IN_FLIGHT * LOADERS) {
                float values[IN_FLIGHT], y[IN_FLIGHT] = {};
                int pixels[IN_FLIGHT];
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; i++) {
                    pixels[i] = pixel_under(start + i * LOADERS);
                    values[i] = load(source.values, pixels[i] < 0 ? 0 : pixels[i], c);
                    if constexpr (RECIPE == Recipe::GRADIENT)
                        y[i] = load(source.y, pixels[i] < 0 ? 0 : pixels[i], c);
                }
#pragma unroll
                for (int i = 0, place = start; i < IN_FLIGHT; i++, place += LOADERS) {
                    float result = follow_recipe<RECIPE>(source, by, values[i], y[i]);
                    if (pixels[i] >= 0)
                        column[place * GROUP] = narrow(T, result);
                    if constexpr (RECIPE == Recipe::GRADIENT)
                        if (pixels[i] >= 0 && source.completed.data && is_own(place))
                            store(source.completed, pixels[i], c, result);
                }
            }
        }
    }
};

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
