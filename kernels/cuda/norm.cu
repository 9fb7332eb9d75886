/* Batch norm's passes over whole tensors, where no convolution has absorbed them. */
#include "kernels/cuda/norm.cuh"

namespace
{

bool prepare_sums(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = sums_bytes(sums_for(call->in[0], nullptr));
    return true;
}

void moments(Backend *backend, const Call *call, const Plan *plan)
{
    Sums sums = sums_for(call->in[0], plan->scratch);
    launch(backend, sum<true>(sums, Values{view_of(call->in[0]), DTYPE_F32}));
    queue_totals(backend, OP_MOMENTS, call, sums);
}

struct MomentsBack {
    View dmoments, x, moments, addend, dx;
    float share, slope;

    __device__ void operator()(int pixel, int c) const
    {
        Group value = load_group(x, pixel, c), mean = load_group(moments, MOMENT_MEAN, c);
        Group dmean = load_group(dmoments, MOMENT_MEAN, c),
              dvariance = load_group(dmoments, MOMENT_VARIANCE, c);
        Group result = load_group(addend, pixel, c);
        FOR_LANES (i) {
            result.lane[i] +=
                share * (dmean.lane[i] + 2 * dvariance.lane[i] * (value.lane[i] - mean.lane[i]));
            result.lane[i] *= value.lane[i] > 0 ? 1 : slope;
        }
        store_group(dx, pixel, c, result);
    }
};

void moments_back(Backend *backend, const Call *call, const Plan *)
{
    const Tensor *in = call->in;
    launch(backend, each(in[1], MomentsBack{view_of(in[0]), view_of(in[1]), view_of(in[2]),
                                            view_of(in[IN_ADDEND]), view_of(call->out[0]),
                                            1 / (float)shape_pixels(in[1].shape),
                                            call->attrs.activate ? call->attrs.slope : 1}));
}

void normalize(Backend *backend, const Call *call, const Plan *)
{
    const Tensor &y = call->out[0];
    launch(backend, each(y, Copy{{view_of(call->in[0]), view_of(call->in[1])},
                                 (int)shape_pixels(y.shape),
                                 view_of(y)}));
}

void normalize_back(Backend *backend, const Call *call, const Plan *plan)
{
    launch_normalize_back(backend, call, Normalized{view_of(call->in[0]), {}}, call->in[1],
                          call->in[2], plan->scratch);
}

} // namespace

const Kernel cuda_norm_kernels[] = {
    {"moments_cuda", OP_MOMENTS, moments, nullptr, prepare_sums},
    {"moments_back_cuda", OP_MOMENTS_BACK, moments_back},
    {"normalize_cuda", OP_NORMALIZE, normalize},
    {"normalize_back_cuda", OP_NORMALIZE_BACK, normalize_back, nullptr, prepare_sums},
    {},
};
