/* Tensors as kernels see them. A thread handles a group of eight channels of one pixel, which in
 * 16 bits is a single 16-byte access. */
#ifndef KERNELS_CUDA_VIEW_CUH
#define KERNELS_CUDA_VIEW_CUH

#include <string.h>

#include <initializer_list>
#include <type_traits>

#include "kernels/cuda/device.h"
#include "kernels/cuda/platform.cuh"

constexpr int GROUP = 8;

struct View {
    char *data; /* null for an absent operand, which reads as zeros */
    int pitch, channels;
    DType dtype;
};

inline View view_of(const Tensor &tensor)
{
    return {(char *)tensor.data, (int)tensor.stride.w, (int)tensor.shape.c, tensor.dtype};
}

struct alignas(16) Group {
    float lane[GROUP];
};

#define FOR_LANES(i) _Pragma("unroll") for (int i = 0; (i) < GROUP; (i)++)

__device__ inline float widen(DType dtype, uint16_t bits)
{
    return dtype == DTYPE_F16 ? __half2float(__half(__half_raw{bits}))
                              : __bfloat162float(__nv_bfloat16(__nv_bfloat16_raw{bits}));
}

__device__ inline uint16_t narrow(DType dtype, float value)
{
    return dtype == DTYPE_F16 ? __half_raw(__float2half_rn(value)).x
                              : __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
}

__device__ inline bool is_half(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

__device__ inline float rounded(DType dtype, float value)
{
    return is_half(dtype) ? widen(dtype, narrow(dtype, value)) : value;
}

__device__ inline float leaky(float value, float slope)
{
    return value > 0 ? value : slope * value;
}

/* Of the call's activation; 1 if it has none. */
inline float slope_of(const Call *call)
{
    return call->attrs.activate ? call->attrs.slope : 1;
}

template <class T> __device__ inline T *element(View view, int64_t pixel, int c)
{
    return in_global((T *)view.data + pixel * view.pitch + c);
}

__device__ inline float load(View view, int64_t pixel, int c = 0)
{
    if (!view.data)
        return 0;
    return is_half(view.dtype) ? widen(view.dtype, *element<uint16_t>(view, pixel, c))
                               : *element<float>(view, pixel, c);
}

/* One channel of several pixels, with every load in flight at once. */
template <int COUNT>
__device__ inline void load_each(View view, const int (&pixels)[COUNT], int c,
                                 float (&values)[COUNT])
{
    bool is_wide = view.dtype == DTYPE_F32;
    uint16_t bits[COUNT] = {};
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        values[i] = is_wide ? *element<float>(view, pixels[i], c) : 0;
    if (!is_half(view.dtype))
        return;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        bits[i] = *element<uint16_t>(view, pixels[i], c);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        values[i] = widen(view.dtype, bits[i]);
}

__device__ inline void store(View view, int64_t pixel, int c, float value)
{
    if (is_half(view.dtype))
        *element<uint16_t>(view, pixel, c) = narrow(view.dtype, value);
    else
        *element<float>(view, pixel, c) = value;
}

struct alignas(16) HalfGroup {
    uint16_t lane[GROUP];
};

__device__ inline bool is_whole_group(View view, int64_t pixel, int c)
{
    int64_t offset = (pixel * view.pitch + c) * (is_half(view.dtype) ? 2 : 4);
    return view.data && c + GROUP <= view.channels && ((uintptr_t)view.data + offset) % 16 == 0;
}

/* Lanes past the last channel are zero. */
__device__ inline Group load_group(View view, int64_t pixel, int c)
{
    Group group;
    if (!is_whole_group(view, pixel, c)) {
        FOR_LANES (i)
            group.lane[i] = c + i < view.channels ? load(view, pixel, c + i) : 0;
    } else if (is_half(view.dtype)) {
        HalfGroup bits = *(const HalfGroup *)element<uint16_t>(view, pixel, c);
        FOR_LANES (i)
            group.lane[i] = widen(view.dtype, bits.lane[i]);
    } else {
        group = *(const Group *)element<float>(view, pixel, c);
    }
    return group;
}

__device__ inline void store_group(View view, int64_t pixel, int c, const Group &group)
{
    if (!is_whole_group(view, pixel, c)) {
        FOR_LANES (i)
            if (c + i < view.channels)
                store(view, pixel, c + i, group.lane[i]);
    } else if (is_half(view.dtype)) {
        HalfGroup bits;
        FOR_LANES (i)
            bits.lane[i] = narrow(view.dtype, group.lane[i]);
        *(HalfGroup *)element<uint16_t>(view, pixel, c) = bits;
    } else {
        *(Group *)element<float>(view, pixel, c) = group;
    }
}

/* Two 16-bit values in a word. */
template <DType T> __device__ inline unsigned pack(float low, float high)
{
    unsigned bits;
    if (T == DTYPE_F16) {
        __half2 both = __floats2half2_rn(low, high);
        memcpy(&bits, (const void *)&both, sizeof bits);
    } else {
        __nv_bfloat162 both = __floats2bfloat162_rn(low, high);
        memcpy(&bits, (const void *)&both, sizeof bits);
    }
    return bits;
}

template <DType T> __device__ inline float2 unpack(unsigned bits)
{
    if (T == DTYPE_F16)
        return {widen(T, (uint16_t)bits), widen(T, (uint16_t)(bits >> 16))};
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xFFFF0000)};
}

template <DType T> __device__ inline Group unpack_group(uint4 bits)
{
    float2 x = unpack<T>(bits.x), y = unpack<T>(bits.y), z = unpack<T>(bits.z),
           w = unpack<T>(bits.w);
    return {x.x, x.y, y.x, y.y, z.x, z.y, w.x, w.y};
}

template <DType T> __device__ inline uint4 pack_group(const Group &group)
{
    const float *lane = group.lane;
    return {pack<T>(lane[0], lane[1]), pack<T>(lane[2], lane[3]), pack<T>(lane[4], lane[5]),
            pack<T>(lane[6], lane[7])};
}

__device__ inline uint4 *group_at(View view, unsigned pixel, int c)
{
    return in_global((uint4 *)(view.data + 2 * c + (uint64_t)pixel * (2U * view.pitch)));
}

/* Whether the view is nothing but aligned groups of this 16-bit type. An absent one qualifies. */
inline bool has_whole_groups(View view, DType dtype)
{
    return !view.data || (view.dtype == dtype && view.channels % GROUP == 0 &&
                          view.pitch % GROUP == 0 && (uintptr_t)view.data % 16 == 0);
}

/* A view that is known to be so. Its loads have no branches, so many can be in flight at once. */
template <DType T> struct WholeView : View {
    WholeView(View view = {}) : View(view)
    {
    }
};

template <DType T> __device__ inline Group load_group(WholeView<T> view, int pixel, int c)
{
    return unpack_group<T>(*group_at(view, pixel, c));
}

template <DType T>
__device__ inline void store_group(WholeView<T> view, int pixel, int c, const Group &group)
{
    *group_at(view, pixel, c) = pack_group<T>(group);
}

template <DType T> __device__ inline Group as_stored(WholeView<T>, const Group &group)
{
    return unpack_group<T>(pack_group<T>(group));
}

template <class Kind> constexpr bool IS_WHOLE = !std::is_same_v<Kind, View>;

/* Calls `use` with an empty view of the fastest kind that can stand for all of these. */
template <class Use> void with_kind_of(std::initializer_list<Tensor> tensors, Use use)
{
    bool bf16 = true, fp16 = true;
    for (const Tensor &tensor : tensors) {
        bf16 &= has_whole_groups(view_of(tensor), DTYPE_BF16);
        fp16 &= has_whole_groups(view_of(tensor), DTYPE_F16);
    }
    bf16 ? use(WholeView<DTYPE_BF16>{}) : fp16 ? use(WholeView<DTYPE_F16>{}) : use(View{});
}

/* An image's size, and the place of a pixel in it. Planes run over batch and depth. */
struct Plane {
    int h, w;
};

struct Spot {
    int plane, h, w;
};

inline Plane plane_of(const Tensor &tensor)
{
    return {(int)tensor.shape.h, (int)tensor.shape.w};
}

__device__ inline Spot spot_at(Plane size, int pixel)
{
    int row = (int)((unsigned)pixel / (unsigned)size.w),
        plane = (int)((unsigned)row / (unsigned)size.h);
    return {plane, row - plane * size.h, pixel - row * size.w};
}

__device__ inline int pixel_at(Plane size, int plane, int h, int w)
{
    return (plane * size.h + h) * size.w + w;
}

__device__ inline bool is_inside(Plane size, int h, int w)
{
    return (unsigned)h < (unsigned)size.h && (unsigned)w < (unsigned)size.w;
}

#endif
