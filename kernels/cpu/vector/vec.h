/* One vector of floats, as wide as the instruction set that this file is being compiled for.
 * The Makefile sets VECTOR_ISA to that set's name. */
#ifndef KERNELS_CPU_VECTOR_VEC_H
#define KERNELS_CPU_VECTOR_VEC_H

#include <math.h>
#include <string.h>

#include "kernels/cpu/parallel.h"

/* Only AVX2 has intrinsics. With 16 lanes all is plain C, which lets the tests run that width on
 * processors that lack it. */
#if defined(VECTOR_LANES)
enum { LANES = VECTOR_LANES };
#elif defined(__AVX2__)
#include <immintrin.h>
#define VECTOR_AVX2
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

#define ISA_PASTE(name, isa) name##_##isa
#define ISA_EXPAND(name, isa) ISA_PASTE(name, isa)
#define ISA_SYMBOL(name) ISA_EXPAND(name, VECTOR_ISA)
#define ISA_QUOTE(text) #text
#define ISA_STRING(text) ISA_QUOTE(text)
#define ISA_NAME(name) name "_f32_" ISA_STRING(VECTOR_ISA)

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE static __attribute__((noinline, unused))

typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t VecMask __attribute__((vector_size(LANES * sizeof(int32_t))));

/* Steps `c` through the channels a vector at a time; `lanes` is short of LANES only at the end. */
#define FOR_EACH_CHANNEL_GROUP(c, lanes, channels)                      \
    for (int64_t(c) = 0, (lanes) = min64(LANES, channels); (lanes) > 0; \
         (c) += LANES, (lanes) = min64(LANES, (channels) - (c)))

/* AVX-512 is for the fp32 convolutions that fill its vectors; what is narrower, or waits on memory,
 * is left to AVX2. */
ALWAYS_INLINE bool vec_is_half(DType dtype)
{
    return LANES <= 8 && dtype_is_half(dtype);
}

static inline bool call_has_halves(const Call *call)
{
    bool found = dtype_is_half(call->attrs.multiply_in) || dtype_is_half(call->out[0].dtype);
    for (int i = 0; i < MAX_INPUTS; i++)
        found |= dtype_is_half(call->in[i].dtype);
    return found;
}

static inline bool vec_suits(const Call *call, int64_t channels, int vectors)
{
    return LANES <= 8 || (channels % ((int64_t)vectors * LANES) == 0 && !call_has_halves(call));
}

ALWAYS_INLINE Vec vec_splat(float value)
{
    return value - (Vec){0};
}

ALWAYS_INLINE Vec vec_load(const float *from)
{
    Vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

ALWAYS_INLINE void vec_store(float *to, Vec value)
{
    memcpy(to, &value, sizeof value);
}

ALWAYS_INLINE VecMask vec_first_lanes(int64_t lanes)
{
    VecMask index;
    for (int i = 0; i < LANES; i++)
        index[i] = i;
    return index < (int32_t)lanes;
}

/* Touches only the first `lanes` floats; the other lanes are zero. */
ALWAYS_INLINE Vec vec_load_first(const float *from, int64_t lanes)
{
    if (lanes == LANES)
        return vec_load(from);
#ifdef VECTOR_AVX2
    return _mm256_maskload_ps(from, (__m256i)vec_first_lanes(lanes));
#else
    Vec value = {from[0]};
    for (int i = 1; i < LANES; i++)
        value[i] = i < lanes ? from[i] : 0;
    return value;
#endif
}

ALWAYS_INLINE void vec_store_first(float *to, Vec value, int64_t lanes)
{
    if (lanes == LANES) {
        vec_store(to, value);
        return;
    }
#ifdef VECTOR_AVX2
    /* In pieces, since masked stores are slow on AMD. */
    __m128 rest = _mm256_castps256_ps128(value);
    if (lanes & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (lanes & 2) {
        memcpy(to + (lanes & 4), &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (lanes & 1)
        to[lanes - 1] = rest[0];
#else
    if (lanes == 1) /* as images have */
        to[0] = value[0];
    else
        memcpy(to, &value, (size_t)lanes * sizeof(float));
#endif
}

ALWAYS_INLINE Vec vec_select(VecMask mask, Vec yes, Vec no)
{
    return (Vec)((mask & (VecMask)yes) | (~mask & (VecMask)no));
}

ALWAYS_INLINE VecMask vec_is_nan(Vec value)
{
    return value != value; /* NOLINT(misc-redundant-expression) */
}

/* `value` where `gate` is positive, else slope * value: a leaky ReLU, or its gradient. */
ALWAYS_INLINE Vec vec_leak(Vec gate, Vec value, float slope)
{
    return vec_select(gate > 0, value, value * slope);
}

/* With one rounding where there is an instruction for it. Branches can hide that from GCC. */
ALWAYS_INLINE Vec vec_multiply_add(Vec a, Vec b, Vec c)
{
#ifdef VECTOR_AVX2
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

ALWAYS_INLINE Vec vec_sqrt(Vec value)
{
    for (int i = 0; i < LANES; i++)
        value[i] = sqrtf(value[i]);
    return value;
}

/* Of a square of LANES rows. */
ALWAYS_INLINE void vec_transpose(float *to, int64_t to_pitch, const float *from, int64_t from_pitch)
{
#ifdef VECTOR_AVX2
    for (int half = 0; half < 2; half++, from += 4, to += 4 * to_pitch) {
        __m256 rows[4];
        for (int i = 0; i < 4; i++)
            rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_pitch, from + i * from_pitch);
        __m256 low = _mm256_unpacklo_ps(rows[0], rows[1]),
               low2 = _mm256_unpacklo_ps(rows[2], rows[3]);
        __m256 high = _mm256_unpackhi_ps(rows[0], rows[1]),
               high2 = _mm256_unpackhi_ps(rows[2], rows[3]);
        vec_store(to, _mm256_shuffle_ps(low, low2, 0x44));
        vec_store(to + to_pitch, _mm256_shuffle_ps(low, low2, 0xEE));
        vec_store(to + 2 * to_pitch, _mm256_shuffle_ps(high, high2, 0x44));
        vec_store(to + 3 * to_pitch, _mm256_shuffle_ps(high, high2, 0xEE));
    }
#else
    for (int i = 0; i < LANES; i++)
        for (int j = 0; j < LANES; j++)
            to[i * to_pitch + j] = from[j * from_pitch + i];
#endif
}

ALWAYS_INLINE float vec_sum(Vec value)
{
    float sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += value[i];
    return sum;
}

#endif
