/* What follows a convolution's sums, in one pass: bias, activation, statistics, the way back
 * through a norm, and the addend, written straight into the result's place in a concatenation. */
#ifndef KERNELS_CUDA_CONV_FINISH_CUH
#define KERNELS_CUDA_CONV_FINISH_CUH

#include "kernels/cuda/norm.cuh"

template <class Source> struct Finish {
    Source raw;
    View bias, addend, out;
    float slope;

    __device__ Terms operator()(int pixel, int c) const
    {
        Group value = raw(pixel, c), offset = load_group(bias, 0, c),
              carried = load_group(addend, pixel, c);
        FOR_LANES (i)
            value.lane[i] =
                rounded(out.dtype, leaky(value.lane[i] + offset.lane[i], slope) + carried.lane[i]);
        store_group(out, pixel, c, value);
        return {value, {}};
    }
};

/* The tensors on either side of the convolution, whichever way the call goes. */
inline const Tensor &conv_x(const Call *call)
{
    return tensor_present(&call->in[CONV_X]) ? call->in[CONV_X] : call->out[0];
}

inline const Tensor &conv_y(const Call *call)
{
    return call->op == OP_CONV ? call->out[0] : call->in[CONV_DY];
}

inline const Tensor &conv_weights(const Call *call)
{
    return call->op == OP_CONV_BACK_WEIGHTS ? call->out[0] : call->in[CONV_WEIGHTS];
}

/* For the statistics, the norm's gradient or the bias's. */
inline Sums conv_sums(const Call *call, void *scratch)
{
    return sums_for(call->op == OP_CONV_BACK_DATA || call->op == OP_CONV_BACK_FUSED ? conv_x(call)
                                                                                    : conv_y(call),
                    scratch);
}

/* Completes OP_CONV or OP_CONV_BACK_DATA. */
template <class Source>
void launch_finish(Backend *backend, const Call *call, const Source &raw, void *scratch)
{
    const Tensor *in = call->in;
    Finish<Source> finish = {raw, view_of(in[CONV_BIAS]), view_of(in[IN_ADDEND]),
                             view_of(call->out[0]), slope_of(call)};
    if (!tensor_present(&call->out[1])) {
        launch(backend, each(call->out[0], finish));
    } else if (call->op == OP_CONV) {
        hold_for_tail(backend, sum<true>(conv_sums(call, scratch), finish));
        queue_totals(backend, OP_MOMENTS, call, conv_sums(call, scratch));
    } else {
        launch_normalize_back(backend, call, raw, in[CONV_X], in[CONV_COEFFS], scratch);
    }
}

/* The two steps of the bias's gradient; they have no blocks if there is no bias. */
inline Sum<Values, false> sum_bias(const Call *call, void *scratch)
{
    auto job =
        sum(conv_sums(call, scratch), Values{view_of(call->in[CONV_DY]), call->attrs.multiply_in});
    job.blocks *= tensor_present(&call->out[1]);
    return job;
}

inline StoreTotals store_bias(const Call *call, void *scratch)
{
    return store_totals(conv_sums(call, scratch), call->out[1], DTYPE_F32);
}

#endif
