/* Mean errors, the losses of classifiers, and the range that SSIM takes from an image. */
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
    bool by_groups = call->op == OP_MAE || call->op == OP_BCE;
    return sums_for(shape_pixels(shape) * (by_groups ? divide_up(shape.c, GROUP) : 1), 1, scratch);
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
            float value = OP == OP_BCE_BACK ? 1 / (1 + expf(-a.lane[i])) : a.lane[i];
            float difference = value - b.lane[i];
            result.lane[i] += share * load(derror, 0) *
                              (OP == OP_MSE_BACK   ? 2 * difference
                               : OP == OP_BCE_BACK ? difference
                                                   : (float)((difference > 0) - (difference < 0)));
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
template <OpKind OP> struct GroupError {
    View x, target;
    int groups;

    __device__ Terms operator()(int item, int) const
    {
        int pixel = item / groups, c = item % groups * GROUP;
        Group a = load_group(x, pixel, c), b = load_group(target, pixel, c);
        float total = 0;
        FOR_LANES (i) {
            float value = a.lane[i];
            if (OP == OP_MAE)
                total += fabsf(value - b.lane[i]);
            else if (c + i < x.channels)
                total += fmaxf(value, 0) - b.lane[i] * value + log1pf(expf(-fabsf(value)));
        }
        return scalar_terms(total * (float)groups / (float)x.channels, 0);
    }
};

template <OpKind OP> void group_error(Backend *backend, const Call *call, const Plan *plan)
{
    reduce(backend, call, plan,
           GroupError<OP>{view_of(call->in[0]), view_of(call->in[1]),
                          (int)divide_up(call->in[0].shape.c, GROUP)});
}

/* Of one pixel's logits. */
struct Softmax {
    float highest, total; /* the sum of exp(logit - highest) */
    int best;

    __device__ Softmax(View logits, int pixel) : highest(load(logits, pixel)), total(0), best(0)
    {
        for (int c = 0; c < logits.channels; c += GROUP) {
            Group values = load_group(logits, pixel, c);
            float before = highest, added = 0;
            FOR_LANES (i)
                if (c + i < logits.channels && values.lane[i] > highest) {
                    highest = values.lane[i];
                    best = c + i;
                }
            FOR_LANES (i)
                added += c + i < logits.channels ? expf(values.lane[i] - highest) : 0;
            total = total * expf(before - highest) + added;
        }
    }
};

struct Verdict {
    View logits, classes;
    bool counts_hits;

    __device__ Terms operator()(int pixel, int) const
    {
        Softmax softmax(logits, pixel);
        int right = (int)load(classes, pixel);
        if (counts_hits)
            return scalar_terms(softmax.best == right, 0);
        float logit =
            (unsigned)right < (unsigned)logits.channels ? load(logits, pixel, right) : NAN;
        return scalar_terms(softmax.highest - logit + logf(softmax.total), 0);
    }
};

void verdict(Backend *backend, const Call *call, const Plan *plan)
{
    reduce(backend, call, plan,
           Verdict{view_of(call->in[0]), view_of(call->in[1]), call->op == OP_ACCURACY});
}

/* Every thread of a pixel works the softmax out again, which is quicker than another launch. */
struct CrossEntropyBack {
    View dloss, logits, classes, addend, dlogits;
    float share;

    __device__ void operator()(int pixel, int c) const
    {
        Softmax softmax(logits, pixel);
        Group values = load_group(logits, pixel, c), result = load_group(addend, pixel, c);
        int right = (int)load(classes, pixel);
        float gain = share * load(dloss, 0);
        FOR_LANES (i)
            result.lane[i] += gain * (expf(values.lane[i] - softmax.highest) / softmax.total -
                                      (float)(c + i == right));
        store_group(dlogits, pixel, c, result);
    }
};

void cross_entropy_back(Backend *backend, const Call *call, const Plan *)
{
    const Tensor *in = call->in;
    launch(backend, each(in[1], CrossEntropyBack{view_of(in[0]), view_of(in[1]), view_of(in[2]),
                                                 view_of(in[IN_ADDEND]), view_of(call->out[0]),
                                                 1 / (float)shape_pixels(in[1].shape)}));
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
    {"mae_cuda", OP_MAE, group_error<OP_MAE>, nullptr, prepare_sums, nullptr, BATCHES},
    {"mae_back_cuda", OP_MAE_BACK, error_back<OP_MAE_BACK>},
    {"bce_cuda", OP_BCE, group_error<OP_BCE>, nullptr, prepare_sums, nullptr, BATCHES},
    {"bce_back_cuda", OP_BCE_BACK, error_back<OP_BCE_BACK>},
    {"cross_entropy_cuda", OP_CROSS_ENTROPY, verdict, nullptr, prepare_sums, nullptr, BATCHES},
    {"cross_entropy_back_cuda", OP_CROSS_ENTROPY_BACK, cross_entropy_back},
    {"accuracy_cuda", OP_ACCURACY, verdict, nullptr, prepare_sums, nullptr, BATCHES},
    {"ssim_range_cuda", OP_SSIM_RANGE, ssim_range, nullptr, prepare_sums, nullptr, BATCHES},
    {},
};
