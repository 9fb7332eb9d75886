/* The frame of the kernels that change an image's size. A rule makes one group of one pixel.
 * Gradients gather, so that no two threads write one place. */
#ifndef KERNELS_CUDA_RESAMPLE_CUH
#define KERNELS_CUDA_RESAMPLE_CUH

#include "kernels/cuda/collector.cuh"

/* A thread makes one group of one pixel of `out` from `in`. It loads several pixels before it needs
 * any, taking the nearest in place of one that is outside, since a branch would hold the rest up.
 */
template <class Kind> struct Resample {
    Kind in, out, addend;
    View positions;
    Plane from, to;
    Window window;

    __device__ int nearest(int plane, int h, int w) const
    {
        return pixel_at(from, plane, min(max(h, 0), from.h - 1), min(max(w, 0), from.w - 1));
    }
};

__device__ inline void add_scaled(Group &total, const Group &term, float weight)
{
    FOR_LANES (i)
        total.lane[i] += weight * term.lane[i];
}

template <class Rule, class Kind> struct Store {
    Resample<Kind> job;

    __device__ int channels() const
    {
        return job.out.channels;
    }

    __device__ Group operator()(int pixel, int c) const
    {
        Group result = job.addend.data ? load_group(job.addend, pixel, c) : Group{};
        add_scaled(result, Rule::make(job, spot_at(job.to, pixel), pixel, c), 1);
        store_group(job.out, pixel, c, result);
        if constexpr (IS_WHOLE<Kind>)
            result = as_stored(job.out, result);
        return result;
    }
};

inline const Tensor &positions_of(const Call *call)
{
    return call->op == OP_MAX_POOL ? call->out[1] : call->in[1];
}

template <class Rule, class Kind> Each<Store<Rule, Kind>> job_of(const Call *call)
{
    const Tensor &in = call->in[0], &out = call->out[0];
    return each(out, Store<Rule, Kind>{{view_of(in), view_of(out), view_of(call->in[IN_ADDEND]),
                                        view_of(positions_of(call)), plane_of(in), plane_of(out),
                                        call->attrs.window}});
}

/* With BEFORE_NORM, the job can also sum what it makes, for a norm that usually comes next. */
template <class Rule, bool BEFORE_NORM = false>
void resample(Backend *backend, const Call *call, const Plan *)
{
    const Tensor &positions = positions_of(call);
    if ((uintptr_t)positions.data % GROUP || positions.stride.w % GROUP)
        return launch(backend, job_of<Rule, View>(call));
    with_kind_of({call->in[0], call->in[IN_ADDEND], call->out[0]}, [&](auto kind) {
        auto job = job_of<Rule, decltype(kind)>(call);
        if constexpr (IS_WHOLE<decltype(kind)> && BEFORE_NORM)
            if (call->out[0].shape.c <= MAX_COLLECTED_CHANNELS)
                return offer_moments(backend, hold_squares(backend, call, call->out[0], job.body));
        launch(backend, job);
    });
}

/* For a rule that has one version for every type. */
template <class Rule> void resample_plainly(Backend *backend, const Call *call, const Plan *)
{
    launch(backend, job_of<Rule, View>(call));
}

#endif
