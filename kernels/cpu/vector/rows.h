/* For kernels that give each thread whole rows of an image. */
#ifndef KERNELS_CPU_VECTOR_ROWS_H
#define KERNELS_CPU_VECTOR_ROWS_H

#include "kernels/cpu/vector/span.h"

static inline int64_t shape_row_count(Shape shape)
{
    return shape.n * shape.d * shape.h;
}

/* Runs `function` on the call, split by the rows of output 0 across all its planes. */
static inline void parallel_for_rows(const Backend *backend, const Call *call,
                                     PartFunction *function)
{
    Shape shape = call->out[0].shape;
    parallel_for(backend, shape_row_count(shape), shape.w * shape.c, function, call);
}

ALWAYS_INLINE Span row_of(const Tensor *tensor, int64_t plane, int64_t row)
{
    return span_of(tensor, (plane * tensor->shape.h + row) * tensor->shape.w);
}

/* Readies a row of output 0 for sums: with the addend, or zeros. */
static inline Span row_begin_sum(const Call *call, int64_t plane, int64_t row)
{
    Shape shape = call->out[0].shape;
    Span out = row_of(&call->out[0], plane, row);
    Span addend = span_if_present(&call->in[IN_ADDEND], (plane * shape.h + row) * shape.w);
    if (addend.data && addend.data == out.data)
        return out;
    for (int64_t w = 0; w < shape.w; w++)
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
            span_store(out, w, c, lanes, addend.data ? span_load(addend, w, c, lanes) : (Vec){0});
    return out;
}

ALWAYS_INLINE void span_add(Span span, int64_t pixel, int64_t c, int64_t lanes, Vec value)
{
    span_store(span, pixel, c, lanes, span_load(span, pixel, c, lanes) + value);
}

#endif
