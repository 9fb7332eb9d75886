/* Kernels that change an image's size. Gradients gather, so that no two threads write one place. */
#include "kernels/cuda/jobs.cuh"

namespace
{

/* A thread makes one group of one pixel of `out` from `in`. */
struct Resample {
    View in, out, addend, positions;
    Plane from, to;
    Window window;
};

__device__ void add_scaled(Group &total, const Group &term, float weight)
{
    FOR_LANES (i)
        total.lane[i] += weight * term.lane[i];
}

struct MaxPool : Resample {
    __device__ Group operator()(Spot at, int pixel, int c) const
    {
        Group highest = {};
        int best[GROUP] = {};
        bool first = true;
        for (int tap = 0; tap < window.size.h * window.size.w; tap++) {
            int h = at.h * window.stride.h - window.pad.h + tap / window.size.w;
            int w = at.w * window.stride.w - window.pad.w + tap % window.size.w;
            if (!is_inside(from, h, w))
                continue;
            Group value = load_group(in, pixel_at(from, at.plane, h, w), c);
            FOR_LANES (i)
                if (first || value.lane[i] > highest.lane[i] || isnan(value.lane[i])) {
                    highest.lane[i] = value.lane[i];
                    best[i] = tap;
                }
            first = false;
        }
        FOR_LANES (i)
            if (c + i < out.channels)
                *element<uint8_t>(positions, pixel, c + i) = (uint8_t)best[i];
        return highest;
    }
};

struct MaxPoolBack : Resample {
    __device__ Group operator()(Spot at, int, int c) const
    {
        Group total = {};
        for (int tap = 0; tap < window.size.h * window.size.w; tap++) {
            int h = at.h + window.pad.h - tap / window.size.w,
                w = at.w + window.pad.w - tap % window.size.w;
            if (h % window.stride.h || w % window.stride.w ||
                !is_inside(from, h / window.stride.h, w / window.stride.w))
                continue;
            int source = pixel_at(from, at.plane, h / window.stride.h, w / window.stride.w);
            Group gradient = load_group(in, source, c);
            FOR_LANES (i)
                if (c + i < out.channels && *element<uint8_t>(positions, source, c + i) == tap)
                    total.lane[i] += gradient.lane[i];
        }
        return total;
    }
};

struct Halve : Resample {
    __device__ Group operator()(Spot at, int, int c) const
    {
        Group total = {};
        for (int i = 0; i < 4; i++)
            add_scaled(
                total,
                load_group(in, pixel_at(from, at.plane, 2 * at.h + i / 2, 2 * at.w + i % 2), c),
                0.25F);
        return total;
    }
};

struct HalveBack : Resample {
    __device__ Group operator()(Spot at, int, int c) const
    {
        Group total = {};
        if (is_inside(from, at.h / 2, at.w / 2))
            add_scaled(total, load_group(in, pixel_at(from, at.plane, at.h / 2, at.w / 2), c),
                       0.25F);
        return total;
    }
};

/* One axis of bilinear upsampling with aligned corners, in integers, so that it is exact. */
struct Axis {
    int small, large; /* the numbers of gaps between points */

    __device__ Axis(int small_size, int large_size)
        : small(small_size - 1), large(large_size > 1 ? large_size - 1 : 1)
    {
    }

    __device__ float weight(int on_small, int on_large) const
    {
        return fmaxf(0, (float)(large - abs(on_large * small - on_small * large)) / (float)large);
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

struct Upsample : Resample {
    __device__ Group operator()(Spot at, int, int c) const
    {
        Axis down(from.h, to.h), across(from.w, to.w);
        Group total = {};
        for (int corner = 0; corner < 4; corner++) {
            int h = down.small_before(at.h) + corner / 2,
                w = across.small_before(at.w) + corner % 2;
            if (is_inside(from, h, w))
                add_scaled(total, load_group(in, pixel_at(from, at.plane, h, w), c),
                           down.weight(h, at.h) * across.weight(w, at.w));
        }
        return total;
    }
};

struct UpsampleBack : Resample {
    __device__ Group operator()(Spot at, int, int c) const
    {
        Axis down(to.h, from.h), across(to.w, from.w);
        Group total = {};
        int left = across.large_from(at.w - 1), right = across.large_from(at.w + 1);
        for (int h = down.large_from(at.h - 1), end = down.large_from(at.h + 1); h < end; h++)
            for (int w = left; w < right; w++)
                if (is_inside(from, h, w))
                    add_scaled(total, load_group(in, pixel_at(from, at.plane, h, w), c),
                               down.weight(at.h, h) * across.weight(at.w, w));
        return total;
    }
};

struct Reframe : Resample {
    __device__ Group operator()(Spot at, int, int c) const
    {
        int h = at.h < from.h ? at.h : 2 * (from.h - 1) - at.h,
            w = at.w < from.w ? at.w : 2 * (from.w - 1) - at.w;
        return load_group(in, pixel_at(from, at.plane, h, w), c);
    }
};

template <class Rule> struct Store {
    Rule rule;

    __device__ void operator()(int pixel, int c) const
    {
        Group result = rule(spot_at(rule.to, pixel), pixel, c);
        add_scaled(result, load_group(rule.addend, pixel, c), 1);
        store_group(rule.out, pixel, c, result);
    }
};

template <class Rule> void resample(Backend *backend, const Call *call, const Plan *)
{
    const Tensor &in = call->in[0], &out = call->out[0];
    View positions = view_of(call->op == OP_MAX_POOL ? call->out[1] : call->in[1]);
    Resample operands = {view_of(in),       view_of(out), view_of(call->in[IN_ADDEND]),
                         positions,         plane_of(in), plane_of(out),
                         call->attrs.window};
    launch(backend, each(out, Store<Rule>{{operands}}));
}

} // namespace

const Kernel cuda_resample_kernels[] = {
    {"max_pool_cuda", OP_MAX_POOL, resample<MaxPool>},
    {"max_pool_back_cuda", OP_MAX_POOL_BACK, resample<MaxPoolBack>},
    {"halve_cuda", OP_HALVE, resample<Halve>},
    {"halve_back_cuda", OP_HALVE_BACK, resample<HalveBack>},
    {"upsample_cuda", OP_UPSAMPLE, resample<Upsample>},
    {"upsample_back_cuda", OP_UPSAMPLE_BACK, resample<UpsampleBack>},
    {"reframe_cuda", OP_REFRAME, resample<Reframe>},
    {},
};
