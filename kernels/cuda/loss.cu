/* Mean errors, and the range that SSIM takes from an image. */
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
    Shape shape = call->in[0].shape;
    return sums_for(shape_pixels(shape) * (call->op == OP_MAE ? divide_up(shape.c, GROUP) : 1), 1,
                    scratch);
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

template <OpKind OP> struct ErrorBack {
    View derror, x, target, addend, dx;
    float share;

    __device__ void operator()(int pixel, int c) const
    {
        Group a = load_group(x, pixel, c), b = load_group(target, pixel, c),
              result = load_group(addend, pixel, c);
        FOR_LANES (i) {
            float difference = a.lane[i] - b.lane[i];
            result.lane[i] +=
                share * load(derror, 0) *
                (OP == OP_MSE_BACK ? 2 * difference : (float)((difference > 0) - (difference < 0)));
        }
        store_group(dx, pixel, c, result);
    }
};

template <OpKind OP> void error_back(Backend *backend, const Call *call, const Plan *)
{
    const Tensor *in = call->in;
    launch(backend, each(in[1], ErrorBack<OP>{view_of(in[0]), view_of(in[1]), view_of(in[2]),
                                              view_of(in[IN_ADDEND]), view_of(call->out[0]),
                                              1 / (float)shape_elements(in[1].shape)}));
}

/* A term for each group of each pixel, so that neighbouring threads read neighbouring memory. */
struct AbsoluteError {
    View x, target;
    int groups;

    __device__ Terms operator()(int item, int) const
    {
        int pixel = item / groups, c = item % groups * GROUP;
        Group a = load_group(x, pixel, c), b = load_group(target, pixel, c);
        float total = 0;
        FOR_LANES (i)
            total += fabsf(a.lane[i] - b.lane[i]);
        return scalar_terms(total * (float)groups / (float)x.channels, 0);
    }
};

void mae(Backend *backend, const Call *call, const Plan *plan)
{
    reduce(backend, call, plan,
           AbsoluteError{view_of(call->in[0]), view_of(call->in[1]),
                         (int)divide_up(call->in[0].shape.c, GROUP)});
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
    {"mse_back_cuda", OP_MSE_BACK, error_back<OP_MSE_BACK>},
    {"mae_cuda", OP_MAE, mae, nullptr, prepare_sums, nullptr, BATCHES},
    {"mae_back_cuda", OP_MAE_BACK, error_back<OP_MAE_BACK>},
    {"ssim_range_cuda", OP_SSIM_RANGE, ssim_range, nullptr, prepare_sums, nullptr, BATCHES},
    {},
};
