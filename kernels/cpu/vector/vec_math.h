/* Exponentials of vectors, within a few units in the last place. */
#ifndef KERNELS_CPU_VECTOR_VEC_MATH_H
#define KERNELS_CPU_VECTOR_VEC_MATH_H

#include "kernels/cpu/vector/vec.h"

/* exp(x) is 2^power * (1 + excess). */
typedef struct {
    VecMask power;
    Vec excess;
} Exponential;

/* NaN passes through. */
ALWAYS_INLINE Vec vec_clamp(Vec value, float low, float high)
{
    value = vec_select(value < low, vec_splat(low), value);
    return vec_select(value > high, vec_splat(high), value);
}

ALWAYS_INLINE Exponential exponential_of(Vec x)
{
    /* Adding this leaves the nearest whole number in the low bits. */
    const Vec rounder = vec_splat(0x1.8p23F);
    Vec shifted = x * (float)M_LOG2E + rounder, whole = shifted - rounder;
    /* ln 2 in two parts, of which the first multiplies exactly. */
    Vec rest = x - whole * 0x1.63p-1F - whole * (float)(M_LN2 - 0x1.63p-1);
    Vec series = vec_splat(1);
#pragma GCC unroll 6
    for (int term = 7; term > 1; term--)
        series = 1 + series * (rest * (1 / (float)term));
    return (Exponential){((VecMask)shifted & 0x7FFFFF) - 0x400000, series * rest};
}

ALWAYS_INLINE Vec vec_two_to(VecMask power)
{
    return (Vec)(((power + 127) & 0xFF) << 23);
}

ALWAYS_INLINE Vec vec_exp(Vec x)
{
    /* Beyond these it is 0 or infinite, which two factors reach without a test. */
    Exponential parts = exponential_of(vec_clamp(x, -104, 89));
    VecMask half = parts.power >> 1;
    return (1 + parts.excess) * vec_two_to(half) * vec_two_to(parts.power - half);
}

/* From exp(2x) - 1, which stays accurate near 0. */
ALWAYS_INLINE Vec vec_tanh(Vec x)
{
    Exponential parts = exponential_of(2 * vec_clamp(x, -10, 10));
    Vec scale = vec_two_to(parts.power), less_one = scale * parts.excess + (scale - 1);
    return less_one / (less_one + 2);
}

#endif
