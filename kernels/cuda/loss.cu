/* Losses and metrics. SSIM takes the form that kernels/cpu/vector/ssim.c explains. A thread sums
 * its whole window from the cache, which costs less here than the launch that a second pass of a
 * separable blur would need. */
#include "kernels/cuda/small.cuh"
#include "kernels/ssim_window.h"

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
void reduce(Backend *backend, const Call *call, const Sums &sums, const Body &body)
{
    launch(backend, sum(sums, body));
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
    reduce(backend, call, pixel_sums(call, plan->scratch),
           SquaredError{view_of(call->in[0]), view_of(call->in[1])});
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
    reduce(backend, call, pixel_sums(call, plan->scratch), OutOfRange{view_of(call->in[0])});
}

struct LocalSsim {
    float mean_x, mean_d, variance_d;
    float luminance, luminance_denominator;
    float contrast, contrast_denominator;
};

struct Ssim {
    View x, y, range;
    Plane image, map;
    int64_t windows;
    int taps;
    float weight[SSIM_MAX_TAPS];

    __device__ LocalSsim local(int window) const
    {
        Spot at = spot_at(map, window);
        float sums[4] = {}; /* of x, d, x^2 + y^2 and d^2 */
        for (int i = 0; i < taps; i++) {
            float row[4] = {};
            for (int j = 0, pixel = pixel_at(image, at.plane, at.h + i, at.w); j < taps;
                 j++, pixel++) {
                float a = load(x, pixel), b = load(y, pixel),
                      terms[] = {a, a - b, a * a + b * b, (a - b) * (a - b)};
                for (int k = 0; k < 4; k++)
                    row[k] += weight[j] * terms[k];
            }
            for (int k = 0; k < 4; k++)
                sums[k] += weight[i] * row[k];
        }
        float span = range.data ? load(range, 0) : 1, mean_y = sums[0] - sums[1];
        float mean_squares = sums[0] * sums[0] + mean_y * mean_y,
              variances = sums[2] - mean_squares;
        LocalSsim local = {sums[0], sums[1], sums[3] - sums[1] * sums[1]};
        local.luminance_denominator = mean_squares + (float)(SSIM_K1 * SSIM_K1) * span * span;
        local.contrast_denominator =
            (variances < 0 ? 0 : variances) + (float)(SSIM_K2 * SSIM_K2) * span * span;
        local.luminance = 1 - local.mean_d * local.mean_d / local.luminance_denominator;
        local.contrast = 1 - local.variance_d / local.contrast_denominator;
        return local;
    }

    __device__ Terms operator()(int window, int) const
    {
        LocalSsim here = local(window);
        return scalar_terms(here.contrast, here.contrast * here.luminance);
    }
};

/* `operands` are x, the target and the range. */
Ssim ssim_of(const Tensor *operands)
{
    Shape shape = operands[0].shape;
    SsimWindow window = ssim_window(shape, 1);
    Ssim ssim = {view_of(operands[0]),
                 view_of(operands[1]),
                 view_of(operands[2]),
                 plane_of(operands[0]),
                 {(int)window.rows, (int)window.cols},
                 shape.n * shape.d * window.rows * window.cols,
                 (int)window.taps};
    for (int i = 0; i < ssim.taps; i++)
        ssim.weight[i] = (float)window.weight[i];
    return ssim;
}

void ssim(Backend *backend, const Call *call, const Plan *plan)
{
    Ssim terms = ssim_of(call->in);
    reduce(backend, call, sums_for(terms.windows, 1, plan->scratch), terms);
}

/* The loss's slope with respect to a window's blurred x, x^2 and d^2. */
struct alignas(16) Slopes {
    float x, x_squared, d_squared;
};

struct FindSlopes {
    Ssim ssim;
    View dterms;
    Slopes *slopes;

    __device__ void operator()(int window, int) const
    {
        LocalSsim local = ssim.local(window);
        float dcontrast = load(dterms, 0, SSIM_CONTRAST) / (float)ssim.windows,
              dfull = load(dterms, 0, SSIM_FULL) / (float)ssim.windows;
        float by_variance_d = -(dcontrast + dfull * local.luminance) / local.contrast_denominator;
        float by_variance_x = -by_variance_d * local.variance_d / local.contrast_denominator;
        float ratio = local.mean_d / local.luminance_denominator;
        float by_luminance = dfull * local.contrast * ratio * (local.mean_x * ratio - 1);
        *in_global(slopes + window) = {
            2 * (by_luminance - local.mean_d * by_variance_d - local.mean_x * by_variance_x),
            by_variance_x, by_variance_d};
    }
};

struct GatherSlopes {
    Ssim ssim;
    const Slopes *slopes;
    View addend, dx;

    __device__ void operator()(int pixel, int) const
    {
        Spot at = spot_at(ssim.image, pixel);
        float a = load(ssim.x, pixel), d = a - load(ssim.y, pixel), total = 0;
        for (int i = 0; i < ssim.taps; i++)
            for (int j = 0; j < ssim.taps; j++)
                if (is_inside(ssim.map, at.h - i, at.w - j)) {
                    Slopes by =
                        *in_global(slopes + pixel_at(ssim.map, at.plane, at.h - i, at.w - j));
                    total += ssim.weight[i] * ssim.weight[j] *
                             (by.x + 2 * (a * by.x_squared + d * by.d_squared));
                }
        store(dx, pixel, 0, total + load(addend, pixel));
    }
};

bool prepare_slopes(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = (size_t)ssim_of(call->in + 1).windows * sizeof(Slopes);
    return true;
}

void ssim_back(Backend *backend, const Call *call, const Plan *plan)
{
    Ssim ssim = ssim_of(call->in + 1);
    Slopes *slopes = (Slopes *)plan->scratch;
    launch(backend, each(ssim.windows, 1, FindSlopes{ssim, view_of(call->in[0]), slopes}));
    launch(backend, each(call->out[0], GatherSlopes{ssim, slopes, view_of(call->in[IN_ADDEND]),
                                                    view_of(call->out[0])}));
}

} // namespace

const Kernel cuda_loss_kernels[] = {
    {"mse_cuda", OP_MSE, mse, nullptr, prepare_sums},
    {"mse_back_cuda", OP_MSE_BACK, mse_back},
    {"ssim_range_cuda", OP_SSIM_RANGE, ssim_range, nullptr, prepare_sums},
    {"ssim_cuda", OP_SSIM, ssim, nullptr, prepare_sums},
    {"ssim_back_cuda", OP_SSIM_BACK, ssim_back, nullptr, prepare_slopes},
    {},
};
