/* What joins a convolution's store, or its data gradient's: bias, activation and statistics, or the
 * norm's gradient. */
#ifndef KERNELS_CPU_VECTOR_CONV_STORE_H
#define KERNELS_CPU_VECTOR_CONV_STORE_H

#include "kernels/cpu/vector/lookahead.h"

/* Stores `groups` vectors of each pixel: one or two, from the channels `firsts`. Two may
 * overlap, so both are read first, as the addend may share the output's memory. */
ALWAYS_INLINE void store_groups(const Call *call, Span out, Span raw, Span addend, int64_t pixels,
                                const int64_t firsts[], int groups, int64_t lanes)
{
    const Tensor *bias = &call->in[CONV_BIAS];
    bool forward = call->op == OP_CONV;
    float slope = forward && call->attrs.activate ? call->attrs.slope : 1;
    Vec offsets[2], values[2];
    for (int g = 0; g < groups; g++)
        offsets[g] =
            forward && tensor_present(bias) ? row_load(bias, 0, firsts[g], lanes) : (Vec){0};
    for (int64_t p = 0; p < pixels; p++) {
        for (int g = 0; g < groups; g++) {
            Vec value = span_load(raw, p, firsts[g], lanes) + offsets[g];
            value = vec_leak(value, value, slope);
            values[g] = addend.data ? value + span_load(addend, p, firsts[g], lanes) : value;
        }
        for (int g = 0; g < groups; g++)
            span_store(out, p, firsts[g], lanes, values[g]);
    }
}

/* out = activation(raw + bias) + addend, each where the call has it. Part of a vector is slow to
 * store, so the last channels go as a whole one that overlaps the one before. */
static inline void store_plain(const Call *call, Span out, Span raw, Span addend, int64_t pixels)
{
    int64_t channels = call->out[0].shape.c;
    if (channels == 1 && is_usual(LANES, out, addend)) { /* a grey image */
        store_groups(call, as_f32(out), as_f32(raw), as_f32(addend), pixels, (int64_t[]){0}, 1, 1);
        return;
    }
    if (channels < LANES || !is_usual(LANES, out, addend)) {
        FOR_EACH_CHANNEL_GROUP (c, lanes, channels)
            store_groups(call, out, as_f32(raw), addend, pixels, &c, 1, lanes);
        return;
    }
    out = as_f32(out), raw = as_f32(raw), addend = as_f32(addend);
    int64_t c = 0;
    for (; channels - c >= 2L * LANES || channels - c == LANES; c += LANES)
        store_groups(call, out, raw, addend, pixels, &c, 1, LANES);
    if (c < channels)
        store_groups(call, out, raw, addend, pixels, (int64_t[]){c, channels - LANES}, 2, LANES);
}

static inline bool goes_back_through_norm(const Call *call)
{
    return call->op != OP_CONV && tensor_present(&call->in[CONV_COEFFS]);
}

/* Finishes a run of at most SPAN_PIXELS raw results, of which the first is the output's `pixel`. */
static inline void conv_store(const Call *call, Span raw, int64_t pixel, int64_t pixels,
                              ChannelSums *sums)
{
    Span addend = span_if_present(&call->in[IN_ADDEND], pixel);
    if (goes_back_through_norm(call)) {
        NormBack spans = {span_if_present(&call->out[0], pixel), raw,
                          span_of(&call->in[CONV_X], pixel), .addend = addend};
        span_normalize_back(sums, spans, pixels, &call->in[CONV_COEFFS]);
        return;
    }
    Span out = span_of(&call->out[0], pixel);
    store_plain(call, out, raw, addend, pixels);
    if (tensor_present(&call->out[1]))
        span_moments(sums, out, pixels, call->out[0].shape.c);
}

/* What the call will read or write at those pixels of its result. If its source is of another size,
 * that is fetched at as far along. */
static inline void conv_look_ahead(Lookahead *ahead, const Call *call, int64_t pixel,
                                   int64_t pixels)
{
    const Tensor *in = call->in, *addend = &in[IN_ADDEND];
    const Tensor *result = tensor_present(&call->out[0]) ? &call->out[0] : &in[CONV_X];
    const Tensor *tensors[] = {&in[CONV_DY], &in[CONV_Y], &in[CONV_X], &call->out[0], addend};
    for (int i = 0; i < (addend->data == call->out[0].data ? 4 : 5); i++) {
        if (!tensor_present(tensors[i]))
            continue;
        int64_t own = shape_pixels(tensors[i]->shape), all = shape_pixels(result->shape);
        lookahead_add(ahead, tensors[i], own == all ? pixel : pixel * own / all,
                      own == all ? pixels : divide_up(pixels * own, all));
    }
}

static inline void conv_store_sums(const Call *call, const PartSums *sums)
{
    if (goes_back_through_norm(call))
        part_sums_to_dcoeffs(sums, &call->in[CONV_COEFFS], &call->out[1]);
    else if (tensor_present(&call->out[1]))
        part_sums_to_moments(sums, shape_pixels(call->out[0].shape), &call->out[1]);
}

#endif
