/* Kernels that change an image's size. Gradients gather, so that no two threads write one place. */
#include "kernels/cuda/collector.cuh"

namespace
{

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

struct alignas(GROUP) Positions {
    uint8_t lane[GROUP];
};

__device__ void add_scaled(Group &total, const Group &term, float weight)
{
    FOR_LANES (i)
        total.lane[i] += weight * term.lane[i];
}

struct MaxPool {
    template <class Kind>
    __device__ static Group make(const Resample<Kind> &job, Spot at, int pixel, int c)
    {
        constexpr int AT_ONCE = IS_WHOLE<Kind> ? 3 : 1;
        const Window &window = job.window;
        int top = at.h * window.stride.h - window.pad.h,
            left = at.w * window.stride.w - window.pad.w;
        int bottom = min(top + window.size.h, job.from.h),
            right = min(left + window.size.w, job.from.w);
        Group highest;
        int best[GROUP];
        FOR_LANES (i) {
            highest.lane[i] = -INFINITY;
            best[i] = max(-top, 0) * window.size.w + max(-left, 0);
        }
        for (int h = max(top, 0); h < bottom; h++)
            for (int start = max(left, 0); start < right; start += AT_ONCE) {
#pragma unroll
                for (int step = 0; step < AT_ONCE; step++) {
                    int w = min(start + step, right - 1);
                    Group value = load_group(job.in, pixel_at(job.from, at.plane, h, w), c);
                    FOR_LANES (i) {
                        bool wins = value.lane[i] > highest.lane[i] || isnan(value.lane[i]);
                        highest.lane[i] = wins ? value.lane[i] : highest.lane[i];
                        best[i] = wins ? (h - top) * window.size.w + w - left : best[i];
                    }
                }
            }
        Positions positions;
        FOR_LANES (i) {
            positions.lane[i] = (uint8_t)best[i];
            if (!IS_WHOLE<Kind> && c + i < job.out.channels)
                *element<uint8_t>(job.positions, pixel, c + i) = positions.lane[i];
        }
        if (IS_WHOLE<Kind>)
            *(Positions *)element<uint8_t>(job.positions, pixel, c) = positions;
        return highest;
    }
};

struct MaxPoolBack {
    template <class Kind>
    __device__ static Positions positions_at(const Resample<Kind> &job, int pixel, int c)
    {
        Positions positions = {};
        if (IS_WHOLE<Kind>)
            positions = *(const Positions *)element<uint8_t>(job.positions, pixel, c);
        FOR_LANES (i)
            if (!IS_WHOLE<Kind> && c + i < job.out.channels)
                positions.lane[i] = *element<uint8_t>(job.positions, pixel, c + i);
        return positions;
    }

    /* Goes back from the last window that covers the pixel, 2 x 2 windows at a time. */
    template <class Kind>
    __device__ static Group make(const Resample<Kind> &job, Spot at, int, int c)
    {
        Extent size = job.window.size, stride = job.window.stride;
        int row = at.h + job.window.pad.h, column = at.w + job.window.pad.w;
        Group total = {};
        for (int last_h = row / stride.h; row - last_h * stride.h < size.h; last_h -= 2)
            for (int last_w = column / stride.w; column - last_w * stride.w < size.w; last_w -= 2) {
#pragma unroll
                for (int corner = 0; corner < 4; corner++) {
                    int h = last_h - corner / 2, down = row - h * stride.h;
                    int w = last_w - corner % 2, across = column - w * stride.w;
                    bool covers = is_inside(job.from, h, w) && down < size.h && across < size.w;
                    int tap = covers ? down * size.w + across : -1,
                        source = job.nearest(at.plane, h, w);
                    Group gradient = load_group(job.in, source, c);
                    Positions positions = positions_at(job, source, c);
                    FOR_LANES (i)
                        total.lane[i] += positions.lane[i] == tap ? gradient.lane[i] : 0;
                }
            }
        return total;
    }
};

struct Halve {
    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        Group total = {};
        for (int i = 0; i < 4; i++)
            add_scaled(total,
                       load_group(job.in,
                                  pixel_at(job.from, at.plane, 2 * at.h + i / 2, 2 * at.w + i % 2),
                                  c),
                       0.25F);
        return total;
    }
};

struct HalveBack {
    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        Group total = {};
        if (is_inside(job.from, at.h / 2, at.w / 2))
            add_scaled(total,
                       load_group(job.in, pixel_at(job.from, at.plane, at.h / 2, at.w / 2), c),
                       0.25F);
        return total;
    }
};

/* One axis of bilinear upsampling with aligned corners, in integers, so that it is exact. */
struct Axis {
    int small, large; /* the numbers of gaps between points */
    float inverse;

    __device__ Axis(int small_size, int large_size)
        : small(small_size - 1), large(large_size > 1 ? large_size - 1 : 1),
          inverse(1 / (float)large)
    {
    }

    __device__ float weight(int on_small, int on_large) const
    {
        return (float)max(0, large - abs(on_large * small - on_small * large)) * inverse;
    }

    __device__ int small_before(int on_large) const
    {
        return on_large * small / large;
    }

    /* The first point of the large grid that is not before this one, or else its end. */
    __device__ int large_from(int on_small) const
    {
        return on_small <= 0      ? 0
               : on_small > small ? large + 1
                                  : (on_small * large + small - 1) / small;
    }
};

struct Upsample {
    template <class Kind>
    __device__ static Group make(const Resample<Kind> &job, Spot at, int, int c)
    {
        Axis down(job.from.h, job.to.h), across(job.from.w, job.to.w);
        Group total = {};
#pragma unroll
        for (int corner = 0; corner < 4; corner++) {
            int h = down.small_before(at.h) + corner / 2,
                w = across.small_before(at.w) + corner % 2;
            add_scaled(total, load_group(job.in, job.nearest(at.plane, h, w), c),
                       down.weight(h, at.h) * across.weight(w, at.w));
        }
        return total;
    }
};

struct UpsampleBack {
    template <class Kind>
    __device__ static Group make(const Resample<Kind> &job, Spot at, int, int c)
    {
        constexpr int AT_ONCE =
            IS_WHOLE<Kind> ? 5 : 1; /* all of a row, when the size was doubled */
        Axis down(job.to.h, job.from.h), across(job.to.w, job.from.w);
        Group total = {};
        int left = across.large_from(at.w - 1),
            right = min(across.large_from(at.w + 1), job.from.w);
        int top = down.large_from(at.h - 1), bottom = min(down.large_from(at.h + 1), job.from.h);
        for (int start = left; start < right; start += AT_ONCE)
            for (int h = top; h < bottom; h++) {
#pragma unroll
                for (int step = 0, w = start; step < AT_ONCE; step++, w++)
                    add_scaled(total, load_group(job.in, job.nearest(at.plane, h, w), c),
                               w < right ? down.weight(at.h, h) * across.weight(at.w, w) : 0);
            }
        return total;
    }
};

struct Reframe {
    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        int h = at.h < job.from.h ? at.h : 2 * (job.from.h - 1) - at.h,
            w = at.w < job.from.w ? at.w : 2 * (job.from.w - 1) - at.w;
        return load_group(job.in, pixel_at(job.from, at.plane, h, w), c);
    }
};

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

const Tensor &positions_of(const Call *call)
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

template <class Rule> void resample(Backend *backend, const Call *call, const Plan *)
{
    const Tensor &positions = positions_of(call);
    if ((uintptr_t)positions.data % GROUP || positions.stride.w % GROUP)
        return launch(backend, job_of<Rule, View>(call));
    with_kind_of({call->in[0], call->in[IN_ADDEND], call->out[0]}, [&](auto kind) {
        auto job = job_of<Rule, decltype(kind)>(call);
        /* A norm usually comes next. */
        if constexpr (IS_WHOLE<decltype(kind)> &&
                      (std::is_same_v<Rule, MaxPool> || std::is_same_v<Rule, Upsample>))
            if (call->out[0].shape.c <= MAX_COLLECTED_CHANNELS)
                return offer_moments(backend, hold_squares(backend, call, call->out[0], job.body));
        launch(backend, job);
    });
}

/* An output and its target are resized one after the other, and can share a launch. */
template <class Rule> void resample_image(Backend *backend, const Call *call, const Plan *)
{
    join_batch<2>(backend, call, job_of<Rule, View>(call));
}

} // namespace

const Kernel cuda_resample_kernels[] = {
    {"max_pool_cuda", OP_MAX_POOL, resample<MaxPool>},
    {"max_pool_back_cuda", OP_MAX_POOL_BACK, resample<MaxPoolBack>},
    {"halve_cuda", OP_HALVE, resample_image<Halve>, nullptr, nullptr, nullptr, BATCHES},
    {"halve_back_cuda", OP_HALVE_BACK, resample_image<HalveBack>, nullptr, nullptr, nullptr,
     BATCHES},
    {"upsample_cuda", OP_UPSAMPLE, resample<Upsample>},
    {"upsample_back_cuda", OP_UPSAMPLE_BACK, resample<UpsampleBack>},
    {"reframe_cuda", OP_REFRAME, resample_image<Reframe>, nullptr, nullptr, nullptr, BATCHES},
    {},
};
