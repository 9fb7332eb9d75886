/* Kernels that treat each element alone. */
#include "kernels/cuda/jobs.cuh"
#include "kernels/random.h"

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
    OpKind op = call->op == OP_RESHAPE ? OP_COPY : call->op;
    launch(backend, each(call->out[0],
                         Pointwise{op, view_of(call->in[0]), view_of(call->in[1]),
                                   view_of(call->out[0]), attrs.gain, attrs.offset, attrs.slope}));
}

/* Apart from the above, so that a mere copy does not need the registers of these. */
struct Curve {
    OpKind op;
    View first, second, out;
    float gain;

    __device__ void operator()(int pixel, int c) const
    {
        Group a = load_group(first, pixel, c), b = load_group(second, pixel, c);
        FOR_LANES (i) {
            float &value = a.lane[i];
            if (op == OP_EXP)
                value = expf(gain * value);
            else if (op == OP_TANH)
                value = tanhf(value);
            else
                value *= op == OP_TANH_BACK ? 1 - b.lane[i] * b.lane[i] : b.lane[i];
        }
        store_group(out, pixel, c, a);
    }
};

void curve(Backend *backend, const Call *call, const Plan *)
{
    launch(backend, each(call->out[0], Curve{call->op, view_of(call->in[0]), view_of(call->in[1]),
                                             view_of(call->out[0]), call->attrs.gain}));
}

struct Bias {
    View x, row, out;
    float slope;

    __device__ void operator()(int pixel, int c) const
    {
        Group value = load_group(x, pixel, c), offset = load_group(row, 0, c);
        FOR_LANES (i)
            value.lane[i] = leaky(value.lane[i] + offset.lane[i], slope);
        store_group(out, pixel, c, value);
    }
};

void bias(Backend *backend, const Call *call, const Plan *)
{
    launch(backend, each(call->out[0], Bias{view_of(call->in[0]), view_of(call->in[1]),
                                            view_of(call->out[0]), slope_of(call)}));
}

/* OP_DROPOUT, or with no x, OP_UNIFORM. */
struct Draw {
    View x, keys, out;
    uint64_t key;
    int pixels_a_sample;
    float gain, offset;

    __device__ void operator()(int pixel, int c) const
    {
        int sample = pixel / pixels_a_sample;
        float parts[KEY_PARTS] = {load(keys, sample, 0), load(keys, sample, 1)};
        uint64_t sample_key = random_sample_key(key, parts);
        int64_t first = (int64_t)(pixel - sample * pixels_a_sample) * out.channels + c;
        Group value = load_group(x, pixel, c);
        FOR_LANES (i) {
            float drawn = random_element(sample_key, first + i);
            value.lane[i] = !x.data          ? fmaf(gain, drawn, offset)
                            : drawn < offset ? 0
                                             : value.lane[i] / (1 - offset);
        }
        store_group(out, pixel, c, value);
    }
};

void draw(Backend *backend, const Call *call, const Plan *)
{
    const Tensor &out = call->out[0];
    bool drops = call->op == OP_DROPOUT;
    launch(backend, each(out, Draw{drops ? view_of(call->in[0]) : View{}, view_of(call->in[drops]),
                                   view_of(out), call->attrs.key,
                                   (int)(shape_pixels(out.shape) / out.shape.n), call->attrs.gain,
                                   call->attrs.offset}));
}

} // namespace

const Kernel cuda_pointwise_kernels[] = {
    {"copy_cuda", OP_COPY, pointwise},
    {"fill_cuda", OP_FILL, pointwise},
    {"add_cuda", OP_ADD, pointwise},
    {"scale_cuda", OP_SCALE, pointwise},
    {"leaky_cuda", OP_LEAKY, pointwise},
    {"leaky_back_cuda", OP_LEAKY_BACK, pointwise},
    {"reshape_cuda", OP_RESHAPE, pointwise},
    {"multiply_cuda", OP_MULTIPLY, curve},
    {"exp_cuda", OP_EXP, curve},
    {"tanh_cuda", OP_TANH, curve},
    {"tanh_back_cuda", OP_TANH_BACK, curve},
    {"bias_cuda", OP_BIAS, bias},
    {"dropout_cuda", OP_DROPOUT, draw},
    {"uniform_cuda", OP_UNIFORM, draw},
    {},
};
