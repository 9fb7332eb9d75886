/* Convolutions with one input or one output channel: a network's stem and head. cuDNN would pad
 * them to eight channels, and would round the output image to 16 bits. */
#include "kernels/cuda/conv_finish.cuh"

namespace
{

struct Geometry {
    Plane image, kernel;
    DType multiply_in;

    /* The pixel under a tap of the window that is centred on `at`, or -1 in the padding. */
    __device__ int tapped(Spot at, int tap) const
    {
        int h = at.h + tap / kernel.w - kernel.h / 2, w = at.w + tap % kernel.w - kernel.w / 2;
        return is_inside(image, h, w) ? pixel_at(image, at.plane, h, w) : -1;
    }
};

Geometry geometry_of(const Call *call)
{
    return {plane_of(conv_y(call)), plane_of(conv_weights(call)), call->attrs.multiply_in};
}

/* The data gradient is the same sum, with the taps reversed and the weights' channels swapped. */
struct Convolved {
    Geometry geometry;
    Normalized source;
    View weights;
    int channels;
    bool backward;

    __device__ Group operator()(int pixel, int c) const
    {
        Spot at = spot_at(geometry.image, pixel);
        int taps = geometry.kernel.h * geometry.kernel.w;
        Group total = {};
        for (int tap = 0; tap < taps; tap++) {
            int from = geometry.tapped(at, tap);
            for (int s = 0; from >= 0 && s < source.x.channels; s++) {
                float value = rounded(geometry.multiply_in, source.at(from, s));
                FOR_LANES (i)
                    if (c + i < channels) {
                        float weight = backward ? load(weights, s * taps + taps - 1 - tap, c + i)
                                                : load(weights, (c + i) * taps + tap, s);
                        total.lane[i] += value * rounded(geometry.multiply_in, weight);
                    }
            }
        }
        return total;
    }
};

void conv(Backend *backend, const Call *call, const Plan *plan)
{
    bool backward = call->op == OP_CONV_BACK_DATA;
    Normalized source = backward
                            ? Normalized{view_of(call->in[CONV_DY]), {}}
                            : Normalized{view_of(call->in[CONV_X]), view_of(call->in[CONV_COEFFS])};
    int channels = (int)(backward ? conv_x(call) : conv_y(call)).shape.c;
    launch_finish(
        backend, call,
        Convolved{geometry_of(call), source, view_of(conv_weights(call)), channels, backward},
        plan->scratch);
}

/* A sum over the pixels in which each weight is a channel. */
struct WeightTerms {
    Geometry geometry;
    Normalized x;
    View dy;

    __device__ Terms operator()(int pixel, int first_weight) const
    {
        Spot at = spot_at(geometry.image, pixel);
        int taps = geometry.kernel.h * geometry.kernel.w, inputs = x.x.channels;
        Terms terms = {};
        FOR_LANES (i) {
            int weight = first_weight + i, output = weight / inputs / taps;
            int from = geometry.tapped(at, weight / inputs % taps);
            if (output < dy.channels && from >= 0)
                terms.plain.lane[i] = rounded(geometry.multiply_in, load(dy, pixel, output)) *
                                      rounded(geometry.multiply_in, x.at(from, weight % inputs));
        }
        return terms;
    }
};

Sums weight_sums(const Call *call, void *scratch)
{
    return sums_for(shape_pixels(conv_y(call).shape), shape_elements(call->out[0].shape), scratch);
}

void conv_back_weights(Backend *backend, const Call *call, const Plan *plan)
{
    Sums sums = weight_sums(call, (char *)plan->scratch + sums_bytes(conv_sums(call, nullptr)));
    WeightTerms terms = {geometry_of(call),
                         {view_of(call->in[CONV_X]), view_of(call->in[CONV_COEFFS])},
                         view_of(call->in[CONV_DY])};
    launch(backend, both(sum(sums, terms), sum_bias(call, plan->scratch)));
    launch(backend, both(store_totals(sums, call->out[0], call->attrs.multiply_in),
                         store_bias(call, plan->scratch)));
}

bool prepare(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = sums_bytes(conv_sums(call, nullptr));
    if (call->op == OP_CONV_BACK_WEIGHTS)
        plan->scratch_bytes += sums_bytes(weight_sums(call, nullptr));
    return true;
}

bool accepts(const Call *call)
{
    const Tensor &weights = conv_weights(call);
    /* With no rounding to avoid, cuDNN is faster over a window, padding and all. */
    bool suits_cudnn = !dtype_is_half(call->attrs.multiply_in) && weights.shape.w > 1 &&
                       call->op != OP_CONV_BACK_WEIGHTS;
    return window_is_same_2d(&call->attrs.window) && tensor_is_packed(&weights) &&
           (weights.shape.n == 1 || weights.shape.c == 1) && !suits_cudnn;
}

} // namespace

const Kernel cuda_direct_conv_kernels[] = {
    {"conv_direct_cuda", OP_CONV, conv, accepts, prepare},
    {"conv_back_data_direct_cuda", OP_CONV_BACK_DATA, conv, accepts, prepare},
    {"conv_back_weights_direct_cuda", OP_CONV_BACK_WEIGHTS, conv_back_weights, accepts, prepare},
    {},
};
