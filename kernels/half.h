/* The two 16-bit floating-point types, on the host. Narrowing rounds to nearest, ties to even. */
#ifndef KERNELS_HALF_H
#define KERNELS_HALF_H

#include <string.h>

#include "kernels/tensor.h"

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_widen(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_narrow(float value)
{
    uint32_t bits = bits_of_float(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) /* a NaN, whose payload could carry into the sign */
        return 0x7FC0;
    return (uint16_t)((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

/* fp16's exponent bias is 112 less than fp32's, and its fraction has 13 bits fewer. */
static inline float f16_widen(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7FFFU;
    if (magnitude < 0x400)
        return float_of_bits(sign | bits_of_float((float)magnitude * 0x1p-24F));
    uint32_t rebias = magnitude >= 0x7C00 ? 2 * 112 : 112; /* infinities and NaNs stay at the top */
    return float_of_bits(sign | ((magnitude << 13) + (rebias << 23)));
}

static inline uint16_t f16_narrow(float value)
{
    uint32_t sign = (bits_of_float(value) >> 16) & 0x8000, bits = bits_of_float(value) & 0x7FFFFFFF;
    if (bits >= bits_of_float(65520))
        return (uint16_t)(sign | (bits > 0x7F800000 ? 0x7E00 : 0x7C00));
    /* Floats near 0.5 are spaced as fp16's subnormals are, so the addition does the rounding. */
    if (bits < bits_of_float(0x1p-14F))
        return (uint16_t)(sign | (bits_of_float(float_of_bits(bits) + 0.5F) - bits_of_float(0.5F)));
    return (uint16_t)(sign | ((bits - (112U << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13));
}

static inline float half_widen(DType dtype, uint16_t half)
{
    return dtype == DTYPE_F16 ? f16_widen(half) : bf16_widen(half);
}

static inline uint16_t half_narrow(DType dtype, float value)
{
    return dtype == DTYPE_F16 ? f16_narrow(value) : bf16_narrow(value);
}

/* The nearest value that `dtype` holds. Any type but the two 16-bit ones changes nothing. */
static inline float round_to(DType dtype, float value)
{
    return dtype_is_half(dtype) ? half_widen(dtype, half_narrow(dtype, value)) : value;
}

/* Element `index` of fp32 or 16-bit memory. */
static inline float float_load(const void *data, DType dtype, int64_t index)
{
    return dtype_is_half(dtype) ? half_widen(dtype, ((const uint16_t *)data)[index])
                                : ((const float *)data)[index];
}

static inline void float_store(void *data, DType dtype, int64_t index, float value)
{
    if (dtype_is_half(dtype))
        ((uint16_t *)data)[index] = half_narrow(dtype, value);
    else
        ((float *)data)[index] = value;
}

#endif
