/* A bias that no convolution has absorbed, and its gradient. */
#include "kernels/cpu/vector/channel_sum.h"

static void bias_part(const void *context, Part part)
{
    const Call *call = context;
    Span x = span_of(&call->in[0], 0), y = span_of(&call->out[0], 0);
    const float *row = call->in[1].data;
    int64_t channels = call->out[0].shape.c;
    float slope = call->attrs.activate ? call->attrs.slope : 1;
    for (int64_t p = part.first; p < part.end; p++)
        FOR_EACH_CHANNEL_GROUP (c, lanes, channels) {
            Vec value = span_load(x, p, c, lanes) + vec_load_first(row + c, lanes);
            span_store(y, p, c, lanes, vec_leak(value, value, slope));
        }
}

static void bias(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->out[0].shape;
    parallel_for(backend, shape_pixels(shape), shape.c, bias_part, call);
}

static void channel_sum(Backend *backend, const Call *call, const Plan *plan)
{
    channel_sum_run(backend, &call->in[0], DTYPE_NONE, &call->out[0], plan->scratch);
}

const Kernel ISA_SYMBOL(bias_kernels)[] = {
    {.name = ISA_NAME("bias"), .op = OP_BIAS, .run = bias},
    {ISA_NAME("channel_sum"), OP_CHANNEL_SUM, channel_sum, .prepare = part_sums_prepare},
    {0},
};
