/* What joins a convolution's store, or its data gradient's: bias, activation and statistics, or the
 * norm's gradient. */
#ifndef KERNELS_CPU_VECTOR_CONV_STORE_H
#define KERNELS_CPU_VECTOR_CONV_STORE_H

#include "kernels/cpu/vector/lookahead.h"

ALWAYS_INLINE void store_group(const Call *call, Span out, Span raw, Span addend, int64_t pixels,
                               int64_t c, int64_t lanes)
{
    const Tensor *bias = &call->in[CONV_BIAS];
    float slope = call->attrs.activate ? call->attrs.slope : 1;
    Vec offset = tensor_present(bias) ? row_load(bias, 0, c, lanes) : (Vec){0};
    for (int64_t p = 0; p < pixels; p++) {
        Vec value = span_load(raw, p, c, lanes) + offset;
        value = vec_leak(value, value, slope);
        span_store(out, p, c, lanes, addend.data ? value + span_load(addend, p, c, lanes) : value);
    }
}

/* out = activation(raw + bias) + addend, each where the call has it. */
static inline void store_plain(const Call *call, Span out, Span raw, Span addend, int64_t pixels)
{
    FOR_EACH_CHANNEL_GROUP (c, lanes, call->out[0].shape.c)
        if (is_usual(lanes, out, addend))
            store_group(call, as_f32(out), as_f32(raw), as_f32(addend), pixels, c, LANES);
        else
            store_group(call, out, as_f32(raw), addend, pixels, c, lanes);
}

static inline bool goes_back_through_norm(const Call *call)
{
    return call->op == OP_CONV_BACK_DATA && tensor_present(&call->in[CONV_COEFFS]);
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

/* What conv_store will touch. */
static inline void conv_store_ahead(Lookahead *ahead, const Call *call, int64_t pixel,
                                    int64_t pixels)
{
    if (goes_back_through_norm(call))
        lookahead_add(ahead, &call->in[CONV_X], pixel, pixels);
    if (call->in[IN_ADDEND].data != call->out[0].data)
        lookahead_add(ahead, &call->in[IN_ADDEND], pixel, pixels);
    lookahead_add(ahead, &call->out[0], pixel, pixels);
}

static inline void conv_store_sums(const Call *call, const PartSums *sums)
{
    if (goes_back_through_norm(call))
        part_sums_to_dcoeffs(sums, &call->in[CONV_COEFFS], &call->out[1]);
    else if (tensor_present(&call->out[1]))
        part_sums_to_moments(sums, shape_pixels(call->out[0].shape), &call->out[1]);
}

#endif
