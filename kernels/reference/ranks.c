/* Reference kernels for the operations across ranks. They also serve the CPU. */
#include "kernels/reference/reference.h"

static bool prepare_doubles(Backend *backend, const Call *call, Plan *plan)
{
    plan->scratch_bytes = (size_t)shape_elements(call->in[0].shape) * sizeof(double);
    return true;
}

/* Variances are pooled as mean squares, which needs the doubles. */
static void rank_mean(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor *x = &call->in[0];
    bool pools = call->op == OP_RANK_MOMENTS;
    double *numbers = plan->scratch, *next = numbers;
    FOR_EACH_INDEX (at, x->shape) {
        double mean = pools && at.w == MOMENT_VARIANCE ? get(x, cell(MOMENT_MEAN, at.c)) : 0;
        *next++ = call->attrs.gain == 0 ? 0 : call->attrs.gain * (get(x, at) + mean * mean);
    }
    if (backend->linked)
        backend->average(backend, numbers, (size_t)shape_elements(x->shape), DTYPE_F64);
    next = numbers;
    FOR_EACH_INDEX (at, x->shape) {
        bool is_variance = pools && at.w == MOMENT_VARIANCE;
        double value = *next++ - (is_variance ? numbers[at.c] * numbers[at.c] : 0);
        put(&call->out[0], at, is_variance && value < 0 ? 0 : value);
    }
}

static void rank_begin(Backend *backend, const Call *call, const Plan *plan)
{
    if (backend->linked)
        backend->average(backend, call->out[0].data, (size_t)shape_elements(call->out[0].shape),
                         DTYPE_F32);
}

/* Here a mean is complete as soon as it is begun. */
static void rank_wait(Backend *backend, const Call *call, const Plan *plan)
{
}

const Kernel reference_rank_kernels[] = {
    {.name = "rank_mean_reference",
     .op = OP_RANK_MEAN,
     .run = rank_mean,
     .prepare = prepare_doubles},
    {.name = "rank_moments_reference",
     .op = OP_RANK_MOMENTS,
     .run = rank_mean,
     .prepare = prepare_doubles},
    {.name = "rank_begin_reference", .op = OP_RANK_BEGIN, .run = rank_begin},
    {.name = "rank_wait_reference", .op = OP_RANK_WAIT, .run = rank_wait},
    {0},
};
