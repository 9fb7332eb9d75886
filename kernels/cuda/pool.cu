/* Pooling, by maximum and by mean. */
#include "kernels/cuda/resample.cuh"

namespace
{

struct alignas(GROUP) Positions {
    uint8_t lane[GROUP];
};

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

struct PoolPick {
    __device__ static Group make(const Resample<View> &job, Spot at, int pixel, int c)
    {
        const Window &window = job.window;
        int top = at.h * window.stride.h - window.pad.h,
            left = at.w * window.stride.w - window.pad.w;
        Positions positions = MaxPoolBack::positions_at(job, pixel, c);
        Group picked = {};
#pragma unroll 4
        for (int tap = 0; tap < window.size.h * window.size.w; tap++) {
            int h = top + tap / window.size.w, w = left + tap % window.size.w;
            Group value = load_group(job.in, job.nearest(at.plane, h, w), c);
            FOR_LANES (i)
                if (positions.lane[i] == tap && is_inside(job.from, h, w))
                    picked.lane[i] = value.lane[i];
        }
        return picked;
    }
};

struct AvgPool {
    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        Extent size = job.window.size, stride = job.window.stride;
        Group total = {};
        for (int h = at.h * stride.h; h < at.h * stride.h + size.h; h++) {
            Group row = {};
            for (int w = at.w * stride.w; w < at.w * stride.w + size.w; w++)
                add_scaled(row, load_group(job.in, pixel_at(job.from, at.plane, h, w), c), 1);
            add_scaled(total, row, 1 / (float)(size.h * size.w));
        }
        return total;
    }
};

struct AvgPoolBack {
    __device__ static Group make(const Resample<View> &job, Spot at, int, int c)
    {
        Extent size = job.window.size, stride = job.window.stride;
        int last_h = min(at.h / stride.h, job.from.h - 1),
            last_w = min(at.w / stride.w, job.from.w - 1);
        Group total = {};
        for (int h = last_h; h >= 0 && at.h - h * stride.h < size.h; h--)
            for (int w = last_w; w >= 0 && at.w - w * stride.w < size.w; w--)
                add_scaled(total, load_group(job.in, pixel_at(job.from, at.plane, h, w), c),
                           1 / (float)(size.h * size.w));
        return total;
    }
};

} // namespace

const Kernel cuda_pool_kernels[] = {
    {"max_pool_cuda", OP_MAX_POOL, resample<MaxPool, true>},
    {"max_pool_back_cuda", OP_MAX_POOL_BACK, resample<MaxPoolBack>},
    {"pool_pick_cuda", OP_POOL_PICK, resample_plainly<PoolPick>},
    {"avg_pool_cuda", OP_AVG_POOL, resample_plainly<AvgPool>},
    {"avg_pool_back_cuda", OP_AVG_POOL_BACK, resample_plainly<AvgPoolBack>},
    {},
};
