/* The kernels that only queue a small operation. */
#include "kernels/cuda/small.cuh"

#include "kernels/cuda/collector.cuh"

namespace
{

enum { MAX_SMALL_PIXELS = COEFF_ROWS, MAX_SMALL_CHANNELS = 4096 };

SmallOp &push(Backend *backend, OpKind kind, const Call *call, bool ends_sum)
{
    const OpAttrs &attrs = call->attrs;
    SmallOp &op = queue_small_op(backend, ends_sum);
    op.op = kind;
    op.rows = (int)shape_pixels(call->out[0].shape);
    for (int i = 0; i < SMALL_INPUTS; i++)
        op.in[i] = view_of(call->in[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        op.out[i] = view_of(call->out[i]);
    bool plain = kind == OP_COPY || kind == OP_ADD;
    op.gain = plain ? 1 : attrs.gain;
    op.offset = plain ? 0 : attrs.offset;
    op.epsilon = (float)attrs.epsilon;
    op.count = attrs.count;
    for (int i = 0; i < MAX_POWERS; i++)
        op.powers[i] = attrs.powers[i];
    return op;
}

void queue(Backend *backend, const Call *call, const Plan *)
{
    if (!join_collector(backend, call))
        push(backend, call->op, call, false);
}

bool is_small(const Call *call)
{
    return shape_pixels(call->out[0].shape) <= MAX_SMALL_PIXELS &&
           call->out[0].shape.c <= MAX_SMALL_CHANNELS;
}

} // namespace

void queue_totals(Backend *backend, OpKind as, const Call *call, const Sums &sums)
{
    SmallOp &op = push(backend, as, call, true);
    op.sums = sums;
    op.share = 1 / (double)sums.pixels;
    if (as == OP_NORMALIZE_BACK)
        op.in[0] = view_of(call->in[call->op == as ? 2 : CONV_COEFFS]);
    if (as == OP_NORMALIZE_BACK || call->op == OP_CONV)
        op.out[0] = op.out[1];
}

void queue_adam_count(Backend *backend, const Call *call)
{
    push(backend, OP_ADAM, call, false).out[0].channels = 1;
}

const Kernel cuda_small_kernels[] = {
    {"copy_small_cuda", OP_COPY, queue, is_small},
    {"fill_small_cuda", OP_FILL, queue, is_small},
    {"add_small_cuda", OP_ADD, queue, is_small},
    {"scale_small_cuda", OP_SCALE, queue, is_small},
    {"norm_coeffs_cuda", OP_NORM_COEFFS, queue},
    {"norm_coeffs_back_cuda", OP_NORM_COEFFS_BACK, queue},
    {"power_product_cuda", OP_POWER_PRODUCT, queue},
    {"power_product_back_cuda", OP_POWER_PRODUCT_BACK, queue},
    {"tally_cuda", OP_TALLY, queue},
    {},
};
