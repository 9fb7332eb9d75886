/* Vectors to and from the 16-bit types, with the same results as kernels/half.h. */
#ifndef KERNELS_CPU_VECTOR_VEC_HALF_H
#define KERNELS_CPU_VECTOR_VEC_HALF_H

#include "kernels/cpu/vector/vec.h"
#include "kernels/half.h"

typedef uint16_t VecHalf __attribute__((vector_size(LANES * sizeof(uint16_t))));
typedef uint32_t VecBits __attribute__((vector_size(LANES * sizeof(uint32_t))));

ALWAYS_INLINE Vec vec_widen(DType dtype, VecHalf half)
{
#ifdef VECTOR_AVX2
    return dtype == DTYPE_F16 ? (Vec)_mm256_cvtph_ps((__m128i)half)
                              : (Vec)((VecBits)_mm256_cvtepu16_epi32((__m128i)half) << 16);
#else
    Vec value = {0};
    for (int i = 0; i < LANES; i++)
        value[i] = half_widen(dtype, half[i]);
    return value;
#endif
}

ALWAYS_INLINE VecHalf vec_narrow(DType dtype, Vec value)
{
#ifdef VECTOR_AVX2
    if (dtype == DTYPE_F16)
        return (VecHalf)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
    VecBits bits = (VecBits)vec_select(vec_is_nan(value), vec_splat(NAN), value);
    __m256i rounded = (__m256i)((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
    return (VecHalf)_mm_packus_epi32(_mm256_castsi256_si128(rounded),
                                     _mm256_extracti128_si256(rounded, 1));
#else
    VecHalf half = {0};
    for (int i = 0; i < LANES; i++)
        half[i] = half_narrow(dtype, value[i]);
    return half;
#endif
}

/* A copy of known size is one instruction; of unknown size, a call. */
ALWAYS_INLINE void copy_lanes(void *to, const void *from, int64_t lanes, size_t lane_bytes)
{
    if (lanes == LANES)
        memcpy(to, from, LANES * lane_bytes);
    else
        memcpy(to, from, (size_t)lanes * lane_bytes);
}

/* To a 16-bit type and back; any other type changes nothing. */
ALWAYS_INLINE Vec vec_round(DType dtype, Vec value)
{
    return vec_is_half(dtype) ? vec_widen(dtype, vec_narrow(dtype, value)) : value;
}

static inline void round_floats(DType dtype, float *values, int64_t count)
{
    if (!vec_is_half(dtype))
        return;
    FOR_EACH_CHANNEL_GROUP (i, lanes, count)
        vec_store_first(values + i, vec_round(dtype, vec_load_first(values + i, lanes)), lanes);
}

#endif
