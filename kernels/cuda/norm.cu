/* Batch norm's passes over whole tensors, and a bias's gradient, where no convolution has absorbed
 * them. */
#include "kernels/cuda/collector.cuh"
#include "kernels/cuda/norm.cuh"
#include "kernels/fused.h"

namespace
{

bool prepare_sums(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = sums_bytes(sums_for(call->in[0], nullptr));
    return true;
}

template <class Kind> struct Plain {
    Kind x;

    __device__ int channels() const
    {
        return x.channels;
    }

    __device__ Group operator()(int pixel, int c) const
    {
        return load_group(x, pixel, c);
    }
};

void moments(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor &x = call->in[0];
    if (join_collector(backend, call))
        return;
    with_kind_of({x}, [&](auto kind) {
        using Kind = decltype(kind);
        if constexpr (IS_WHOLE<Kind>)
            if (x.shape.c <= MAX_COLLECTED_CHANNELS) {
                Call summing = {OP_MOMENTS, {}, {x}, {{}, call->out[0]}};
                int parts = hold_squares(backend, &summing, x, Plain<Kind>{view_of(x)});
                return collect_moments(backend, call->out[0], shape_pixels(x.shape), parts);
            }
        Sums sums = sums_for(x, plan->scratch);
        hold_for_tail(backend, sum<true>(sums, Values{view_of(x), DTYPE_F32}));
        queue_totals(backend, OP_MOMENTS, call, sums);
    });
}

template <class Kind> struct MomentsBack {
    View dmoments, moments;
    Kind x, addend, dx;
    float share, slope;

    __device__ void operator()(int pixel, int c) const
    {
        Group value = load_group(x, pixel, c),
              result = addend.data ? load_group(addend, pixel, c) : Group{};
        Group mean = load_group(moments, MOMENT_MEAN, c),
              dmean = load_group(dmoments, MOMENT_MEAN, c),
              dvariance = load_group(dmoments, MOMENT_VARIANCE, c);
        FOR_LANES (i) {
            result.lane[i] +=
                share * (dmean.lane[i] + 2 * dvariance.lane[i] * (value.lane[i] - mean.lane[i]));
            result.lane[i] *= value.lane[i] > 0 ? 1 : slope;
        }
        store_group(dx, pixel, c, result);
    }
};

/* Absent moments count as zeros. */
void moments_back(Backend *backend, const Call *call, const Plan *)
{
    const Tensor *in = call->in;
    with_kind_of({in[1], in[IN_ADDEND], call->out[0]}, [&](auto kind) {
        launch(backend, each(in[1], MomentsBack<decltype(kind)>{
                                        view_of(in[0]), view_of(in[2]), view_of(in[1]),
                                        view_of(in[IN_ADDEND]), view_of(call->out[0]),
                                        1 / (float)shape_pixels(in[1].shape), slope_of(call)}));
    });
}

void channel_sum(Backend *backend, const Call *call, const Plan *plan)
{
    launch_sum(backend, sums_for(call->in[0], plan->scratch),
               Values{view_of(call->in[0]), DTYPE_F32}, call->out[0]);
}

struct TrackMoments {
    View moments, gate, running, batches;
    double momentum, unbias;
    int64_t blocks;

    __device__ void operator()(int) const
    {
        if (load(gate, 0) == 0)
            return;
        for (int c = (int)threadIdx.x; c < running.channels; c += THREADS)
            for (int row = 0; row < MOMENT_ROWS; row++) {
                double share = row == MOMENT_VARIANCE ? momentum * unbias : momentum;
                store(running, row, c,
                      (float)((1 - momentum) * load(running, row, c) +
                              share * load(moments, row, c)));
            }
        if (threadIdx.x == 0)
            ++*element<int64_t>(batches, 0, 0);
    }
};

void track_moments(Backend *backend, const Call *call, const Plan *)
{
    double count = (double)call->attrs.count;
    join_batch<MAX_BATCH>(backend, call,
                          TrackMoments{view_of(call->in[0]), view_of(call->in[1]),
                                       view_of(call->out[0]), view_of(call->out[1]),
                                       call->attrs.momentum, count / (count - 1), 1});
}

struct Normalize {
    Normalized source;
    View shortcut, y;
    float slope;

    __device__ void operator()(int pixel, int c) const
    {
        Group value = source(pixel, c), carried = load_group(shortcut, pixel, c);
        FOR_LANES (i)
            value.lane[i] = leaky(value.lane[i] + carried.lane[i], slope);
        store_group(y, pixel, c, value);
    }
};

void normalize(Backend *backend, const Call *call, const Plan *)
{
    const Tensor *in = call->in, &y = call->out[0];
    launch(
        backend,
        each(y, Normalize{
                    {view_of(in[0]), view_of(in[1])}, view_of(in[2]), view_of(y), slope_of(call)}));
}

/* A gradient, taken back through the leaky ReLU that made y, if that is present. */
struct BeforeLeaky {
    View dy, y;
    float slope;

    __device__ Group operator()(int pixel, int c) const
    {
        Group gradient = load_group(dy, pixel, c), made = load_group(y, pixel, c);
        FOR_LANES (i)
            gradient.lane[i] *= y.data && !(made.lane[i] > 0) ? slope : 1;
        return gradient;
    }
};

void normalize_back(Backend *backend, const Call *call, const Plan *plan)
{
    launch_normalize_back(
        backend, call, BeforeLeaky{view_of(call->in[0]), view_of(call->in[3]), call->attrs.slope},
        call->in[1], call->in[2], plan->scratch);
}

} // namespace

Call complete_gradient(Backend *backend, const Call *call)
{
    Call first = fused_first_half(call);
    moments_back(backend, &first, nullptr);
    return fused_second_half(call);
}

const Kernel cuda_norm_kernels[] = {
    {"moments_cuda", OP_MOMENTS, moments, nullptr, prepare_sums},
    {"moments_back_cuda", OP_MOMENTS_BACK, moments_back},
    {"track_moments_cuda", OP_TRACK_MOMENTS, track_moments, nullptr, nullptr, nullptr, BATCHES},
    {"normalize_cuda", OP_NORMALIZE, normalize},
    {"normalize_back_cuda", OP_NORMALIZE_BACK, normalize_back, nullptr, prepare_sums},
    {"channel_sum_cuda", OP_CHANNEL_SUM, channel_sum, nullptr, prepare_sums},
    {},
};
