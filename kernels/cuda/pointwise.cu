/* Kernels that treat each element alone. */
#include "kernels/cuda/jobs.cuh"

namespace
{

struct Pointwise {
    OpKind op;
    View first, second, out;
    float gain, offset, slope;

    __device__ void operator()(int pixel, int c) const
    {
        Group a = load_group(first, pixel, c), b = load_group(second, pixel, c);
        FOR_LANES (i) {
            float &value = a.lane[i];
            if (op == OP_ADD)
                value += b.lane[i];
            else if (op == OP_SCALE || op == OP_FILL)
                value = value * gain + offset;
            else if (op != OP_COPY && !((op == OP_LEAKY ? value : b.lane[i]) > 0))
                value *= slope;
        }
        store_group(out, pixel, c, a);
    }
};

void pointwise(Backend *backend, const Call *call, const Plan *)
{
    const OpAttrs &attrs = call->attrs;
    launch(backend, each(call->out[0],
                         Pointwise{call->op, view_of(call->in[0]), view_of(call->in[1]),
                                   view_of(call->out[0]), attrs.gain, attrs.offset, attrs.slope}));
}

} // namespace

const Kernel cuda_pointwise_kernels[] = {
    {"copy_cuda", OP_COPY, pointwise},
    {"fill_cuda", OP_FILL, pointwise},
    {"add_cuda", OP_ADD, pointwise},
    {"scale_cuda", OP_SCALE, pointwise},
    {"leaky_cuda", OP_LEAKY, pointwise},
    {"leaky_back_cuda", OP_LEAKY_BACK, pointwise},
    {},
};
