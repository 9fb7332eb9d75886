/* Halving, upsampling and reflection. */
#include "kernels/cuda/resample.cuh"

namespace
{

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

__device__ int mirrored(int place, int size)
{
    return place < size ? abs(place) : 2 * (size - 1) - place;
}

/* Reframing is this with no padding. */
struct Reflect {
    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        int h = mirrored(at.h - job.window.pad.h, job.from.h),
            w = mirrored(at.w - job.window.pad.w, job.from.w);
        return load_group(job.in, pixel_at(job.from, at.plane, h, w), c);
    }
};

struct ReflectBack {
    /* Where a place went: 0 itself, 1 and 2 its images in the two edges. Negative for nowhere. */
    __device__ static int copy_of(int place, int copy, int size, int pad)
    {
        if (copy == 0)
            return pad + place;
        int edge = copy == 1 ? 0 : size - 1;
        return place != edge && abs(place - edge) <= pad ? pad + 2 * edge - place : -1;
    }

    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        Group total = {};
#pragma unroll 1
        for (int down = 0; down < 3; down++) {
            int h = copy_of(at.h, down, job.to.h, job.window.pad.h);
#pragma unroll 1
            for (int across = 0; h >= 0 && across < 3; across++) {
                int w = copy_of(at.w, across, job.to.w, job.window.pad.w);
                if (w >= 0)
                    add_scaled(total, load_group(job.in, pixel_at(job.from, at.plane, h, w), c), 1);
            }
        }
        return total;
    }
};

/* An output and its target are resized one after the other, and can share a launch. */
template <class Rule> void resample_image(Backend *backend, const Call *call, const Plan *)
{
    join_batch<2>(backend, call, job_of<Rule, View>(call));
}

} // namespace

const Kernel cuda_resample_kernels[] = {
    {"halve_cuda", OP_HALVE, resample_image<Halve>, nullptr, nullptr, nullptr, BATCHES},
    {"halve_back_cuda", OP_HALVE_BACK, resample_image<HalveBack>, nullptr, nullptr, nullptr,
     BATCHES},
    {"upsample_cuda", OP_UPSAMPLE, resample<Upsample, true>},
    {"upsample_back_cuda", OP_UPSAMPLE_BACK, resample<UpsampleBack>},
    {"reframe_cuda", OP_REFRAME, resample_image<Reflect>, nullptr, nullptr, nullptr, BATCHES},
    {"reflect_cuda", OP_REFLECT, resample_plainly<Reflect>},
    {"reflect_back_cuda", OP_REFLECT_BACK, resample_plainly<ReflectBack>},
    {},
};
