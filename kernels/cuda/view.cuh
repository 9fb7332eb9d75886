/* Tensors as kernels see them. A thread handles a group of eight channels of one pixel, which in
 * 16 bits is a single 16-byte access. */
#ifndef KERNELS_CUDA_VIEW_CUH
#define KERNELS_CUDA_VIEW_CUH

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
    return {pixel / size.w / size.h, pixel / size.w % size.h, pixel % size.w};
}

__device__ inline int pixel_at(Plane size, int plane, int h, int w)
{
    return (plane * size.h + h) * size.w + w;
}

__device__ inline bool is_inside(Plane size, int h, int w)
{
    return h >= 0 && h < size.h && w >= 0 && w < size.w;
}

#endif
