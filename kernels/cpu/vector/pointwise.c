/* Kernels that treat each element alone. */
#include "kernels/cpu/vector/span.h"

ALWAYS_INLINE void apply(OpKind op, const OpAttrs *attrs, Span out, Span first, Span second,
                         int64_t count)
{
    float gain = attrs->gain, offset = attrs->offset, slope = attrs->slope;
    FOR_EACH_CHANNEL_GROUP (i, lanes, count) {
        Vec value = span_load(first, 0, i, lanes);
        if (op == OP_ADD)
            value += span_load(second, 0, i, lanes);
        else if (op == OP_SCALE)
            value = value * gain + offset;
        else if (op == OP_LEAKY || op == OP_LEAKY_BACK)
            value = vec_leak(span_load(second, 0, i, lanes), value, slope);
        span_store(out, 0, i, lanes, value);
    }
}

static void pointwise_part(const void *context, Part part)
{
    const Call *call = context;
    const Tensor *out = &call->out[0], *first = &call->in[0];
    const Tensor *second = tensor_present(&call->in[1]) ? &call->in[1] : first;
    /* Packed tensors are one long run, which fills the vectors even with a single channel. */
    bool packed = tensor_is_packed(out) && tensor_is_packed(first) && tensor_is_packed(second);
    int64_t run = packed ? part.end - part.first : 1;
    for (int64_t p = part.first; p < part.end; p += run)
        apply(call->op, &call->attrs, span_of(out, p), span_of(first, p), span_of(second, p),
              run * out->shape.c);
}

static void pointwise(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->out[0].shape;
    parallel_for(backend, shape_pixels(shape), shape.c, pointwise_part, call);
}

const Kernel ISA_SYMBOL(pointwise_kernels)[] = {
    {.name = ISA_NAME("copy"), .op = OP_COPY, .run = pointwise},
    {.name = ISA_NAME("add"), .op = OP_ADD, .run = pointwise},
    {.name = ISA_NAME("scale"), .op = OP_SCALE, .run = pointwise},
    {.name = ISA_NAME("leaky"), .op = OP_LEAKY, .run = pointwise},
    {.name = ISA_NAME("leaky_back"), .op = OP_LEAKY_BACK, .run = pointwise},
    {0},
};
