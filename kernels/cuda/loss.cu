/* Mean squared error, and the range that SSIM takes from an image. */
#include "kernels/cuda/small.cuh"

namespace
{

__device__ Terms scalar_terms(float plain, float weighted)
{
    Terms terms = {};
    terms.plain.lane[0] = plain;
    terms.weighted.lane[0] = weighted;
    return terms;
}

Sums pixel_sums(const Call *call, void *scratch)
{
    return sums_for(shape_pixels(call->in[0].shape), 1, scratch);
}

bool prepare_sums(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = sums_bytes(pixel_sums(call, nullptr));
    return true;
}

template <class Body>
void reduce(Backend *backend, const Call *call, const Plan *plan, const Body &body)
{
    Sums sums = pixel_sums(call, plan->scratch);
    join_batch<TAIL_ROOM>(backend, call, sum(sums, body),
                          launch_with_tail<Batch<Sum<Body, false>, TAIL_ROOM>>);
    queue_totals(backend, call->op, call, sums);
}

struct SquaredError {
    View x, target;

    __device__ Terms operator()(int pixel, int) const
    {
        float total = 0;
        for (int c = 0; c < x.channels; c++) {
            float difference = load(x, pixel, c) - load(target, pixel, c);
            total += difference * difference;
        }
        return scalar_terms(total / (float)x.channels, 0);
    }
};

void mse(Backend *backend, const Call *call, const Plan *plan)
{
    reduce(backend, call, plan, SquaredError{view_of(call->in[0]), view_of(call->in[1])});
}

struct MseBack {
    View dmse, x, target, addend, dx;
    float share;

    __device__ void operator()(int pixel, int c) const
    {
        Group a = load_group(x, pixel, c), b = load_group(target, pixel, c),
              result = load_group(addend, pixel, c);
        FOR_LANES (i)
            result.lane[i] += 2 * share * load(dmse, 0) * (a.lane[i] - b.lane[i]);
        store_group(dx, pixel, c, result);
    }
};

void mse_back(Backend *backend, const Call *call, const Plan *)
{
    const Tensor *in = call->in;
    launch(backend, each(in[1], MseBack{view_of(in[0]), view_of(in[1]), view_of(in[2]),
                                        view_of(in[IN_ADDEND]), view_of(call->out[0]),
                                        1 / (float)shape_elements(in[1].shape)}));
}

struct OutOfRange {
    View x;

    __device__ Terms operator()(int pixel, int) const
    {
        return scalar_terms(load(x, pixel) > 128, load(x, pixel) < -0.001);
    }
};

void ssim_range(Backend *backend, const Call *call, const Plan *plan)
{
    reduce(backend, call, plan, OutOfRange{view_of(call->in[0])});
}

} // namespace

const Kernel cuda_loss_kernels[] = {
    {"mse_cuda", OP_MSE, mse, nullptr, prepare_sums, nullptr, BATCHES},
    {"mse_back_cuda", OP_MSE_BACK, mse_back},
    {"ssim_range_cuda", OP_SSIM_RANGE, ssim_range, nullptr, prepare_sums, nullptr, BATCHES},
    {},
};
