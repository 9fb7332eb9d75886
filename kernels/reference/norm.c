/* Reference kernels for the parts of batch norm. */
#include <math.h>

#include "kernels/reference/reference.h"

void reference_moments(const Tensor *x, const Tensor *moments)
{
    Shape plane = one_channel(x->shape);
    double count = (double)shape_pixels(plane);
    for (int64_t c = 0; c < x->shape.c; c++) {
        double sum = 0, squares = 0;
        FOR_EACH_INDEX (pixel, plane)
            sum += get(x, in_channel(pixel, c));
        FOR_EACH_INDEX (pixel, plane)
            squares += pow(get(x, in_channel(pixel, c)) - sum / count, 2);
        put(moments, cell(MOMENT_MEAN, c), sum / count);
        put(moments, cell(MOMENT_VARIANCE, c), squares / count);
    }
}

static void moments(Backend *backend, const Call *call, const Plan *plan)
{
    reference_moments(&call->in[0], &call->out[0]);
}

static void moments_back(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor *dmoments = &call->in[0], *x = &call->in[1];
    double count = (double)shape_pixels(x->shape);
    FOR_EACH_INDEX (at, x->shape) {
        double deviation = get(x, at) - get(&call->in[2], cell(MOMENT_MEAN, at.c));
        double dx = get(dmoments, cell(MOMENT_MEAN, at.c)) / count +
                    get(dmoments, cell(MOMENT_VARIANCE, at.c)) * 2 * deviation / count +
                    addend_at(call, at);
        bool leaks = call->attrs.activate && !(get(x, at) > 0);
        put(&call->out[0], at, leaks ? call->attrs.slope * dx : dx);
    }
}

static void norm_coeffs(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor *stats = &call->in[0], *gamma = &call->in[1], *beta = &call->in[2];
    const Tensor *coeffs = &call->out[0];
    for (int64_t c = 0; c < stats->shape.c; c++) {
        double deviation = sqrt(get(stats, cell(MOMENT_VARIANCE, c)) + call->attrs.epsilon);
        put(coeffs, cell(COEFF_CENTER, c), get(stats, cell(MOMENT_MEAN, c)));
        put(coeffs, cell(COEFF_SCALE, c), get(gamma, cell(0, c)) / deviation);
        put(coeffs, cell(COEFF_SHIFT, c), get(beta, cell(0, c)));
    }
}

static void norm_coeffs_back(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor *dcoeffs = &call->in[0], *stats = &call->in[1], *gamma = &call->in[2];
    for (int64_t c = 0; c < stats->shape.c; c++) {
        double variance = get(stats, cell(MOMENT_VARIANCE, c)) + call->attrs.epsilon;
        double dgamma = get(dcoeffs, cell(COEFF_SCALE, c)) / sqrt(variance);
        put(&call->out[0], cell(MOMENT_MEAN, c), get(dcoeffs, cell(COEFF_CENTER, c)));
        put(&call->out[0], cell(MOMENT_VARIANCE, c),
            -0.5 * dgamma * get(gamma, cell(0, c)) / variance);
        put(&call->out[1], cell(0, c), dgamma);
        put(&call->out[2], cell(0, c), get(dcoeffs, cell(COEFF_SHIFT, c)));
    }
}

double reference_normalized(const Tensor *x, const Tensor *coeffs, Index at)
{
    if (!tensor_present(coeffs))
        return get(x, at);
    double centered = get(x, at) - get(coeffs, cell(COEFF_CENTER, at.c));
    return centered * get(coeffs, cell(COEFF_SCALE, at.c)) + get(coeffs, cell(COEFF_SHIFT, at.c));
}

static void normalize(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape) {
        double y = reference_normalized(&call->in[0], &call->in[1], at);
        double shortcut = tensor_present(&call->in[2]) ? get(&call->in[2], at) : 0;
        put(&call->out[0], at, activated(call, y + shortcut));
    }
}

void reference_normalize_back(const Call *call, const Tensor *x, const Tensor *coeffs,
                              double (*dy_at)(const Call *call, Index at))
{
    Shape plane = one_channel(x->shape);
    for (int64_t c = 0; c < x->shape.c; c++) {
        double center = get(coeffs, cell(COEFF_CENTER, c));
        double scale = get(coeffs, cell(COEFF_SCALE, c));
        double dscale = 0, dshift = 0;
        FOR_EACH_INDEX (pixel, plane) {
            Index at = in_channel(pixel, c);
            double dy = dy_at(call, at);
            dscale += dy * (get(x, at) - center);
            dshift += dy;
            if (tensor_present(&call->out[0]))
                put_result(call, at, dy * scale);
        }
        put(&call->out[1], cell(COEFF_CENTER, c), -scale * dshift);
        put(&call->out[1], cell(COEFF_SCALE, c), dscale);
        put(&call->out[1], cell(COEFF_SHIFT, c), dshift);
    }
}

static double normalized_gradient(const Call *call, Index at)
{
    bool leaks = tensor_present(&call->in[3]) && !(get(&call->in[3], at) > 0);
    return (leaks ? call->attrs.slope : 1) * get(&call->in[0], at);
}

static void normalize_back(Backend *backend, const Call *call, const Plan *plan)
{
    reference_normalize_back(call, &call->in[1], &call->in[2], normalized_gradient);
}

static void track_moments(Backend *backend, const Call *call, const Plan *plan)
{
    if (get(&call->in[1], cell(0, 0)) == 0)
        return;
    const Tensor *running = &call->out[0];
    double momentum = call->attrs.momentum, count = (double)call->attrs.count;
    FOR_EACH_INDEX (at, running->shape) {
        double unbias = at.w == MOMENT_VARIANCE ? count / (count - 1) : 1;
        put(running, at,
            (1 - momentum) * get(running, at) + momentum * unbias * get(&call->in[0], at));
    }
    ++*(int64_t *)call->out[1].data;
}

const Kernel reference_norm_kernels[] = {
    {.name = "moments_reference", .op = OP_MOMENTS, .run = moments},
    {.name = "moments_back_reference", .op = OP_MOMENTS_BACK, .run = moments_back},
    {.name = "norm_coeffs_reference", .op = OP_NORM_COEFFS, .run = norm_coeffs},
    {.name = "norm_coeffs_back_reference", .op = OP_NORM_COEFFS_BACK, .run = norm_coeffs_back},
    {.name = "normalize_reference", .op = OP_NORMALIZE, .run = normalize},
    {.name = "normalize_back_reference", .op = OP_NORMALIZE_BACK, .run = normalize_back},
    {.name = "track_moments_reference", .op = OP_TRACK_MOMENTS, .run = track_moments},
    {0},
};
