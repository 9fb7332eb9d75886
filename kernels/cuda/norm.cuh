/* The pieces of batch norm that convolutions fuse. A source is anything that gives a Group for
 * (pixel, c): a tensor, or a convolution computed on the spot. */
#ifndef KERNELS_CUDA_NORM_CUH
#define KERNELS_CUDA_NORM_CUH

#include "kernels/cuda/small.cuh"

/* A tensor, through `coeffs` if they are present. */
struct Normalized {
    View x, coeffs;

    __device__ Group operator()(int pixel, int c) const
    {
        Group value = load_group(x, pixel, c);
        if (!coeffs.data)
            return value;
        Group center = load_group(coeffs, COEFF_CENTER, c),
              scale = load_group(coeffs, COEFF_SCALE, c);
        Group shift = load_group(coeffs, COEFF_SHIFT, c);
        FOR_LANES (i)
            value.lane[i] = (value.lane[i] - center.lane[i]) * scale.lane[i] + shift.lane[i];
        return value;
    }

    __device__ float at(int pixel, int c) const
    {
        float value = load(x, pixel, c);
        return coeffs.data
                   ? (value - load(coeffs, COEFF_CENTER, c)) * load(coeffs, COEFF_SCALE, c) +
                         load(coeffs, COEFF_SHIFT, c)
                   : value;
    }
};

/* Copies a source into a tensor that may have more channels and pixels, which get zeros. */
struct Copy {
    Normalized source;
    int source_pixels;
    View out;

    __device__ void operator()(int pixel, int c) const
    {
        store_group(out, pixel, c, pixel < source_pixels ? source(pixel, c) : Group{});
    }
};

/* A tensor's values as the terms of a sum, rounded to `dtype`. */
struct Values {
    View x;
    DType dtype;

    __device__ Terms operator()(int pixel, int c) const
    {
        Terms terms = {load_group(x, pixel, c), {}};
        FOR_LANES (i)
            terms.plain.lane[i] = rounded(dtype, terms.plain.lane[i]);
        return terms;
    }
};

template <class Source> struct NormalizeBack {
    Source dy;
    View x, coeffs, addend, dx;

    __device__ Terms operator()(int pixel, int c) const
    {
        Terms terms = {dy(pixel, c), load_group(x, pixel, c)};
        Group center = load_group(coeffs, COEFF_CENTER, c),
              scale = load_group(coeffs, COEFF_SCALE, c);
        Group result = load_group(addend, pixel, c);
        FOR_LANES (i) {
            terms.weighted.lane[i] =
                terms.plain.lane[i] * (terms.weighted.lane[i] - center.lane[i]);
            result.lane[i] += terms.plain.lane[i] * scale.lane[i];
        }
        if (dx.data)
            store_group(dx, pixel, c, result);
        return terms;
    }
};

/* OP_NORMALIZE_BACK into the call's outputs. */
template <class Source>
void launch_normalize_back(Backend *backend, const Call *call, const Source &dy, const Tensor &x,
                           const Tensor &coeffs, void *scratch)
{
    Sums sums = sums_for(x, scratch);
    hold_for_tail(backend, sum(sums, NormalizeBack<Source>{dy, view_of(x), view_of(coeffs),
                                                           view_of(call->in[IN_ADDEND]),
                                                           view_of(call->out[0])}));
    queue_totals(backend, OP_NORMALIZE_BACK, call, sums);
}

/* norm.cu. Does the first half of an OP_CONV_BACK_FUSED, and returns the second. */
Call complete_gradient(Backend *backend, const Call *call);

#endif
