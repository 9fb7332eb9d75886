/* One vector of floats, as wide as the instruction set that this file is being compiled for.
 * The Makefile sets VECTOR_ISA to that set's name. */
#ifndef KERNELS_CPU_VECTOR_VEC_H
#define KERNELS_CPU_VECTOR_VEC_H

#include <math.h>
#include <string.h>

#include "kernels/cpu/parallel.h"

/* Each use of intrinsics has a twin in plain C, which lets the tests run 16 lanes on processors
 * that lack them. */
#if defined(__AVX512F__) && defined(VECTOR_LANES)
#include <immintrin.h>
#define VECTOR_AVX512
enum { LANES = 16 };
#elif defined(VECTOR_LANES)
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

/* AVX-512 is for fp32 convolutions whose results fill over half of its vectors. What is narrower,
 * or waits on memory, is left to AVX2. */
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
    return LANES <= 8 || (2 * channels > (int64_t)vectors * LANES && !call_has_halves(call));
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
#elif defined(VECTOR_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << lanes) - 1), from);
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
    if (lanes == 1) { /* as images have */
        to[0] = value[0];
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
#elif defined(VECTOR_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << lanes) - 1), value);
#else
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
#ifdef VECTOR_AVX512
    return _mm512_mask_mul_ps(value, _mm512_cmp_ps_mask(gate, (Vec){0}, _CMP_NGT_UQ), value,
                              vec_splat(slope));
#else
    return vec_select(gate > 0, value, value * slope);
#endif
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

/* Stops GCC from loading a value anew for each of its uses. */
#if defined(VECTOR_AVX2) || defined(VECTOR_AVX512)
#define VEC_KEEP_IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define VEC_KEEP_IN_REGISTER(value) (void)(value)
#endif

ALWAYS_INLINE Vec vec_sqrt(Vec value)
{
    for (int i = 0; i < LANES; i++)
        value[i] = sqrtf(value[i]);
    return value;
}

ALWAYS_INLINE void vec_transpose_rows(Vec rows[LANES])
{
#if defined(VECTOR_AVX2) || defined(VECTOR_AVX512)
#ifdef VECTOR_AVX2
#define WITHIN_FOURS(name) _mm256_##name
#else
#define WITHIN_FOURS(name) _mm512_##name
#endif
    Vec fours[LANES];
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 4) {
        Vec low = WITHIN_FOURS(unpacklo_ps)(rows[i], rows[i + 1]);
        Vec high = WITHIN_FOURS(unpackhi_ps)(rows[i], rows[i + 1]);
        Vec low2 = WITHIN_FOURS(unpacklo_ps)(rows[i + 2], rows[i + 3]);
        Vec high2 = WITHIN_FOURS(unpackhi_ps)(rows[i + 2], rows[i + 3]);
        fours[i] = WITHIN_FOURS(shuffle_ps)(low, low2, 0x44);
        fours[i + 1] = WITHIN_FOURS(shuffle_ps)(low, low2, 0xEE);
        fours[i + 2] = WITHIN_FOURS(shuffle_ps)(high, high2, 0x44);
        fours[i + 3] = WITHIN_FOURS(shuffle_ps)(high, high2, 0xEE);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
#ifdef VECTOR_AVX2
        rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
#else
        Vec even = _mm512_shuffle_f32x4(fours[i], fours[i + 4], 0x88);
        Vec odd = _mm512_shuffle_f32x4(fours[i], fours[i + 4], 0xDD);
        Vec even2 = _mm512_shuffle_f32x4(fours[i + 8], fours[i + 12], 0x88);
        Vec odd2 = _mm512_shuffle_f32x4(fours[i + 8], fours[i + 12], 0xDD);
        rows[i] = _mm512_shuffle_f32x4(even, even2, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd, odd2, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even, even2, 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(odd, odd2, 0xDD);
#endif
    }
#else
    float square[LANES][LANES];
    memcpy(square, rows, sizeof square);
    for (int i = 0; i < LANES; i++)
        for (int j = 0; j < LANES; j++)
            ((float *)rows)[i * LANES + j] = square[j][i];
#endif
}

/* Of a square of LANES rows. */
ALWAYS_INLINE void vec_transpose(float *to, int64_t to_pitch, const float *from, int64_t from_pitch)
{
    Vec rows[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        rows[i] = vec_load(from + i * from_pitch);
    vec_transpose_rows(rows);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        vec_store(to + i * to_pitch, rows[i]);
}

ALWAYS_INLINE float vec_sum(Vec value)
{
#ifdef VECTOR_AVX512
    return _mm512_reduce_add_ps(value);
#else
    float sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += value[i];
    return sum;
#endif
}

#endif
