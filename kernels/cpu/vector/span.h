/* The per-channel work of batch norm, on a run of pixels short enough to stay in the L1 cache.
 * The norm kernels are loops over these, and convolutions apply them as they load and store. */
#ifndef KERNELS_CPU_VECTOR_SPAN_H
#define KERNELS_CPU_VECTOR_SPAN_H

#include "kernels/cpu/vector/vec_half.h"

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(float) };

/* Also bounds how many terms are summed in fp32 before the sum moves to a double. */
enum { SPAN_PIXELS = 64 };

/* For passes with no sums: few, since memory streams best in order. */
enum { STREAMED_PIXELS = 8 };

/* SPAN_PIXELS, or fewer where they are wide, or their lines would evict each other. */
static inline int64_t span_pixels_for(int64_t channels)
{
    return channels > 128 ? SPAN_PIXELS / 4 : SPAN_PIXELS;
}

/* Evenly spaced pixels. `data` is NULL for an absent operand. */
typedef struct {
    void *data;
    int64_t stride;
    DType dtype;
} Span;

/* Two running sums for one channel. */
typedef struct {
    double plain, weighted;
} ChannelSums;

ALWAYS_INLINE void channel_sums_add(ChannelSums *sums, Vec plain, Vec weighted, int64_t lanes)
{
    for (int64_t i = 0; i < lanes; i++) {
        sums[i].plain += plain[i];
        sums[i].weighted += weighted[i];
    }
}

ALWAYS_INLINE Span span_from(Span span, int64_t first_pixel)
{
    span.data = (char *)span.data + (size_t)(first_pixel * span.stride) * dtype_bytes(span.dtype);
    return span;
}

ALWAYS_INLINE Span span_of(const Tensor *tensor, int64_t first_pixel)
{
    return span_from((Span){tensor->data, tensor->stride.w, tensor->dtype}, first_pixel);
}

ALWAYS_INLINE Span span_if_present(const Tensor *tensor, int64_t first_pixel)
{
    return tensor_present(tensor) ? span_of(tensor, first_pixel) : (Span){0};
}

ALWAYS_INLINE Vec span_load(Span span, int64_t pixel, int64_t c, int64_t lanes)
{
    int64_t at = pixel * span.stride + c;
    if (__builtin_expect(!vec_is_half(span.dtype), 1))
        return vec_load_first((const float *)span.data + at, lanes);
    VecHalf half = {0};
    copy_lanes(&half, (const uint16_t *)span.data + at, lanes, sizeof(uint16_t));
    return vec_widen(span.dtype, half);
}

ALWAYS_INLINE void span_store(Span span, int64_t pixel, int64_t c, int64_t lanes, Vec value)
{
    int64_t at = pixel * span.stride + c;
    if (__builtin_expect(!vec_is_half(span.dtype), 1)) {
        vec_store_first((float *)span.data + at, value, lanes);
        return;
    }
    VecHalf half = vec_narrow(span.dtype, value);
    copy_lanes((uint16_t *)span.data + at, &half, lanes, sizeof(uint16_t));
}

ALWAYS_INLINE void fetch_beyond(const void *place, size_t bytes)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie beyond the tensor. */
    __builtin_prefetch((void *)((uintptr_t)place + bytes));
}

ALWAYS_INLINE void span_fetch(Span span, int64_t pixel, int64_t c)
{
    fetch_beyond(span.data, (size_t)(pixel * span.stride + c) * dtype_bytes(span.dtype));
}

/* For passes that stream. The processor's own prefetching falls behind on part of a tensor's
 * channels. */
ALWAYS_INLINE void span_fetch_later(Span span, int64_t pixel, int64_t c)
{
    enum { PIXELS_AHEAD = 64 };
    span_fetch(span, pixel + PIXELS_AHEAD, c);
}

ALWAYS_INLINE Vec row_load(const Tensor *rows, int row, int64_t c, int64_t lanes)
{
    return vec_load_first(tensor_pixel(rows, row) + c, lanes);
}

/* The loops below are written once, for one group of channels, and inlined twice: for whole vectors
 * of fp32, where every test of type and length folds away, and for everything else. */
ALWAYS_INLINE bool is_usual(int64_t lanes, Span a, Span b)
{
    return lanes == LANES && !vec_is_half(a.dtype) && !vec_is_half(b.dtype);
}

ALWAYS_INLINE Span as_f32(Span span)
{
    span.dtype = DTYPE_F32;
    return span;
}

ALWAYS_INLINE void normalize_group(Span y, Span x, int64_t pixels, const Tensor *coeffs, int64_t c,
                                   int64_t lanes)
{
    Vec center = {0}, scale = vec_splat(1), shift = {0};
    if (tensor_present(coeffs)) {
        center = row_load(coeffs, COEFF_CENTER, c, lanes);
        scale = row_load(coeffs, COEFF_SCALE, c, lanes);
        shift = row_load(coeffs, COEFF_SHIFT, c, lanes);
    }
    for (int64_t p = 0; p < pixels; p++)
        span_store(y, p, c, lanes, (span_load(x, p, c, lanes) - center) * scale + shift);
}

/* Copies, through `coeffs` if they are present. */
static inline void span_normalize(Span y, Span x, int64_t pixels, int64_t channels,
                                  const Tensor *coeffs)
{
    if (x.stride == 1 && y.stride == 1 && tensor_present(coeffs)) { /* a grey image */
        float center = *tensor_pixel(coeffs, COEFF_CENTER);
        float scale = *tensor_pixel(coeffs, COEFF_SCALE),
              shift = *tensor_pixel(coeffs, COEFF_SHIFT);
        FOR_EACH_CHANNEL_GROUP (p, lanes, pixels)
            span_store(y, p, 0, lanes, (span_load(x, p, 0, lanes) - center) * scale + shift);
        return;
    }
    FOR_EACH_CHANNEL_GROUP (c, lanes, channels)
        if (is_usual(lanes, y, x))
            normalize_group(as_f32(y), as_f32(x), pixels, coeffs, c, LANES);
        else
            normalize_group(y, x, pixels, coeffs, c, lanes);
}

/* Of any length. */
static inline void span_copy(Span to, Span from, int64_t pixels, int64_t channels)
{
    if (to.stride == channels && from.stride == channels) {
        channels *= pixels;
        pixels = 1;
    }
    for (int64_t p = 0; p < pixels; p++)
        FOR_EACH_CHANNEL_GROUP (c, lanes, channels) {
            span_fetch_later(from, p, c);
            if (is_usual(lanes, to, from))
                span_store(as_f32(to), p, c, LANES, span_load(as_f32(from), p, c, LANES));
            else
                span_store(to, p, c, lanes, span_load(from, p, c, lanes));
        }
}

ALWAYS_INLINE void moments_group(ChannelSums *sums, Span x, int64_t pixels, int64_t c,
                                 int64_t lanes)
{
    Vec pivot = span_load(x, 0, c, lanes), sum = {0}, squares = {0};
    for (int64_t p = 0; p < pixels; p++) {
        span_fetch_later(x, p, c);
        Vec deviation = span_load(x, p, c, lanes) - pivot;
        sum += deviation;
        squares += deviation * deviation;
    }
    for (int64_t i = 0; i < lanes; i++) {
        double at = pivot[i], count = (double)pixels;
        sums[c + i].plain += sum[i] + count * at;
        sums[c + i].weighted += squares[i] + at * (2 * (double)sum[i] + count * at);
    }
}

/* Adds the sums of x and x^2. In fp32 they are taken about the first pixel, or a channel whose
 * mean dwarfs its spread would lose its variance to rounding. */
static inline void span_moments(ChannelSums *sums, Span x, int64_t pixels, int64_t channels)
{
    FOR_EACH_CHANNEL_GROUP (c, lanes, channels)
        if (is_usual(lanes, x, x))
            moments_group(sums, as_f32(x), pixels, c, LANES);
        else
            moments_group(sums, x, pixels, c, lanes);
}

/* With y, dy first goes back through the leaky ReLU whose output that is. */
typedef struct {
    Span dx, dy, x, addend, y;
    float slope;
} NormBack;

ALWAYS_INLINE void normalize_back_group(ChannelSums *sums, NormBack at, int64_t pixels,
                                        const Tensor *coeffs, int64_t c, int64_t lanes)
{
    Vec center = row_load(coeffs, COEFF_CENTER, c, lanes);
    Vec scale = row_load(coeffs, COEFF_SCALE, c, lanes);
    Vec plain = {0}, weighted = {0};
    for (int64_t p = 0; p < pixels; p++) {
        Vec gradient = span_load(at.dy, p, c, lanes);
        if (at.y.data)
            gradient = vec_leak(span_load(at.y, p, c, lanes), gradient, at.slope);
        plain += gradient;
        weighted += gradient * (span_load(at.x, p, c, lanes) - center);
        Vec carried = at.addend.data ? span_load(at.addend, p, c, lanes) : (Vec){0};
        if (at.dx.data)
            span_store(at.dx, p, c, lanes, gradient * scale + carried);
    }
    channel_sums_add(sums + c, plain, weighted, lanes);
}

/* dx = scale * dy + addend, and adds the sums of dy and dy * (x - center). */
ALWAYS_INLINE void span_normalize_back(ChannelSums *sums, NormBack at, int64_t pixels,
                                       const Tensor *coeffs)
{
    NormBack usual = {as_f32(at.dx),     as_f32(at.dy), as_f32(at.x),
                      as_f32(at.addend), as_f32(at.y),  at.slope};
    FOR_EACH_CHANNEL_GROUP (c, lanes, coeffs->shape.c)
        if (is_usual(lanes, at.dx, at.dy) && is_usual(lanes, at.x, at.addend) &&
            is_usual(lanes, at.y, at.y))
            normalize_back_group(sums, usual, pixels, coeffs, c, LANES);
        else
            normalize_back_group(sums, at, pixels, coeffs, c, lanes);
}

/* Every part's sums, at the start of each part's scratch. */
typedef struct {
    void *scratch;
    size_t bytes_each;
    int parts;
} PartSums;

/* For a kernel that shares out the pixels of a tensor, and needs no other scratch. */
static inline PartSums part_sums_over(const Backend *backend, Shape shape, void *scratch)
{
    return (PartSums){scratch, part_bytes(shape.c, sizeof(ChannelSums)) + PART_GAP_BYTES,
                      parallel_parts(backend, shape_pixels(shape), shape.c)};
}

/* Where that tensor is input 0. */
static inline bool part_sums_prepare(Backend *backend, const Call *call, Plan *plan)
{
    PartSums sums = part_sums_over(backend, call->in[0].shape, NULL);
    plan->scratch_bytes = (size_t)sums.parts * sums.bytes_each;
    return true;
}

static inline ChannelSums *part_sums_begin(const PartSums *all, int part, int64_t channels)
{
    return memset(part_scratch(all->scratch, all->bytes_each, part), 0,
                  (size_t)channels * sizeof(ChannelSums));
}

/* What a part keeps `offset` bytes into its scratch, after its sums. */
static inline float *part_floats(const PartSums *all, int part, size_t offset)
{
    return (void *)((char *)part_scratch(all->scratch, all->bytes_each, part) + offset);
}

/* The sum over the parts, in order, of the vector that is `index` floats into that. */
ALWAYS_INLINE Vec part_floats_total(const PartSums *all, size_t offset, int64_t index)
{
    Vec sum = {0};
    for (int part = 0; part < all->parts; part++)
        sum += vec_load(part_floats(all, part, offset) + index);
    return sum;
}

static inline ChannelSums part_sums_total(const PartSums *all, int64_t channel)
{
    ChannelSums total = {0};
    for (int part = 0; part < all->parts; part++) {
        const ChannelSums *sums = part_scratch(all->scratch, all->bytes_each, part);
        total.plain += sums[channel].plain;
        total.weighted += sums[channel].weighted;
    }
    return total;
}

static inline void part_sums_to_moments(const PartSums *all, int64_t pixels, const Tensor *moments)
{
    for (int64_t c = 0; c < moments->shape.c; c++) {
        ChannelSums total = part_sums_total(all, c);
        double mean = total.plain / (double)pixels;
        double variance = total.weighted / (double)pixels - mean * mean;
        tensor_pixel(moments, MOMENT_MEAN)[c] = (float)mean;
        tensor_pixel(moments, MOMENT_VARIANCE)[c] = variance < 0 ? 0 : (float)variance;
    }
}

static inline void sums_to_dcoeffs(ChannelSums total, int64_t c, const Tensor *coeffs,
                                   const Tensor *dcoeffs)
{
    double scale = tensor_pixel(coeffs, COEFF_SCALE)[c];
    tensor_pixel(dcoeffs, COEFF_CENTER)[c] = (float)(-scale * total.plain);
    tensor_pixel(dcoeffs, COEFF_SCALE)[c] = (float)total.weighted;
    tensor_pixel(dcoeffs, COEFF_SHIFT)[c] = (float)total.plain;
}

static inline void part_sums_to_dcoeffs(const PartSums *all, const Tensor *coeffs,
                                        const Tensor *dcoeffs)
{
    for (int64_t c = 0; c < coeffs->shape.c; c++)
        sums_to_dcoeffs(part_sums_total(all, c), c, coeffs, dcoeffs);
}

#endif
