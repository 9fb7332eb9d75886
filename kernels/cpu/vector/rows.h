/* For kernels that give each thread whole rows of an image. */
#ifndef KERNELS_CPU_VECTOR_ROWS_H
#define KERNELS_CPU_VECTOR_ROWS_H

#include "kernels/cpu/vector/span.h"

static inline int64_t shape_row_count(Shape shape)
{
    return shape.n * shape.d * shape.h;
}

/* These kernels read several pixels for each that they write, and part of a vector takes as long as
 * a whole one. */
static inline int64_t row_work(Shape shape)
{
    return 4 * shape.w * round_up(shape.c, LANES);
}

/* Runs `function` on the call, split by the rows of output 0 across all its planes. */
static inline void parallel_for_rows(const Backend *backend, const Call *call,
                                     PartFunction *function)
{
    Shape shape = call->out[0].shape;
    parallel_for(backend, shape_row_count(shape), row_work(shape), function, call);
}

ALWAYS_INLINE Span row_of(const Tensor *tensor, int64_t plane, int64_t row)
{
    return span_of(tensor, (plane * tensor->shape.h + row) * tensor->shape.w);
}

/* A gradient that gathers many terms sums each row of output 0 in fp32, so that a 16-bit
 * result is rounded only once. That is in scratch, unless the row already holds an fp32 addend. */
typedef void RowSum(const Call *call, int64_t plane, int64_t row, Span sum);

typedef struct {
    const Call *call;
    RowSum *add_terms;
    void *scratch;
} RowSumJob;

static inline size_t row_sum_bytes(const Call *call)
{
    return part_bytes(call->out[0].shape.w * call->out[0].shape.c, sizeof(float));
}

static inline bool row_sums_prepare(Backend *backend, const Call *call, Plan *plan)
{
    plan->scratch_bytes = (size_t)backend->threads * row_sum_bytes(call);
    return true;
}

static inline void row_sums_part(const void *context, Part part)
{
    const RowSumJob *job = context;
    const Call *call = job->call;
    Shape shape = call->out[0].shape;
    Span scratch = {part_scratch(job->scratch, row_sum_bytes(call), part.index), shape.c,
                    DTYPE_F32};
    const Tensor *addend = &call->in[IN_ADDEND];
    bool in_place = addend->data == call->out[0].data && addend->dtype == DTYPE_F32;
    for (int64_t row = part.first; row < part.end; row++) {
        Span out = span_of(&call->out[0], row * shape.w), sum = in_place ? out : scratch;
        if (!tensor_present(addend))
            memset(sum.data, 0, row_sum_bytes(call));
        else if (!in_place)
            span_copy(sum, span_of(addend, row * shape.w), shape.w, shape.c);
        job->add_terms(call, row / shape.h, row % shape.h, sum);
        if (!in_place)
            span_copy(out, sum, shape.w, shape.c);
    }
}

/* Each thread owns rows of the output, so overlapping windows never race. */
static inline void row_sums_run(const Backend *backend, const Call *call, const Plan *plan,
                                RowSum *add_terms)
{
    Shape shape = call->out[0].shape;
    RowSumJob job = {call, add_terms, plan->scratch};
    parallel_for(backend, shape_row_count(shape), row_work(shape), row_sums_part, &job);
}

ALWAYS_INLINE void span_add(Span span, int64_t pixel, int64_t c, int64_t lanes, Vec value)
{
    span_store(span, pixel, c, lanes, span_load(span, pixel, c, lanes) + value);
}

#endif
