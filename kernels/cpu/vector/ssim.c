/* SSIM and its gradient, a row at a time, with the Gaussian window applied down and then across.
 *
 * With d = x - y, the two ratios of SSIM are
 *     contrast  = 1 - var(d)    / (var(x) + var(y) + c2)
 *     luminance = 1 - mean(d)^2 / (mean(x)^2 + mean(y)^2 + c1)
 * This form blurs four maps where the textbook one blurs five, and stays accurate in fp32 as the
 * images approach each other. */
#include "kernels/cpu/vector/rows.h"
#include "kernels/ssim_window.h"

enum { MAP_X, MAP_D, MAP_SQUARES, MAP_D_SQUARED, MAPS };

/* The loss's slope with respect to a window's blurred x, x^2 and d^2. */
enum { SLOPE_X, SLOPE_X_SQUARED, SLOPE_D_SQUARED, SLOPES };

typedef struct {
    const Call *call;
    const Tensor *x, *y;
    SsimWindow window;
    float weight[SSIM_MAX_TAPS];
    int64_t map_rows;    /* over all images */
    int64_t line_floats; /* a row, with room for the window's overhang and a last whole vector */
    PartSums sums;       /* each part's scratch: its sums, then MAPS lines */
    float *slopes;       /* gradient only: SLOPES lines for each map row */
} SsimJob;

typedef struct {
    Vec mean_x, mean_d;
    Vec luminance, luminance_denominator;
    Vec contrast, contrast_denominator;
    Vec variance_d;
} LocalSsim;

static SsimJob ssim_job(const Backend *backend, const Call *call, void *scratch)
{
    const Tensor *images = call->op == OP_SSIM ? &call->in[0] : &call->in[1];
    SsimJob job = {.call = call, .x = &images[0], .y = &images[1]};
    Shape shape = job.x->shape;
    job.window = scratch ? ssim_window_on_host(job.x, &images[2]) : ssim_window(shape, 1);
    for (int64_t i = 0; i < job.window.taps; i++)
        job.weight[i] = (float)job.window.weight[i];
    job.map_rows = shape.n * shape.d * job.window.rows;
    job.line_floats = round_up(shape.w + SSIM_MAX_TAPS, LANES) + LANES;
    job.sums = (PartSums){scratch,
                          part_bytes(1, sizeof(ChannelSums)) +
                              part_bytes(MAPS * job.line_floats, sizeof(float)),
                          parallel_parts(backend, job.map_rows, shape.w * job.window.taps)};
    if (scratch)
        job.slopes = part_scratch(scratch, job.sums.bytes_each, job.sums.parts);
    return job;
}

static bool prepare(Backend *backend, const Call *call, Plan *plan)
{
    SsimJob job = ssim_job(backend, call, NULL);
    plan->scratch_bytes = (size_t)job.sums.parts * job.sums.bytes_each;
    if (call->op == OP_SSIM_BACK)
        plan->scratch_bytes += part_bytes(job.map_rows * SLOPES * job.line_floats, sizeof(float));
    return true;
}

static bool accepts_packed_images(const Call *call)
{
    if (call->op == OP_SSIM)
        return call->in[0].stride.w == 1 && call->in[1].stride.w == 1;
    return call->in[1].stride.w == 1 && call->in[2].stride.w == 1 && call->out[0].stride.w == 1 &&
           call->in[IN_ADDEND].stride.w <= 1;
}

static float *clear_lines(const SsimJob *job, int part)
{
    char *scratch = part_scratch(job->sums.scratch, job->sums.bytes_each, part);
    return memset(scratch + part_bytes(1, sizeof(ChannelSums)), 0,
                  (size_t)(MAPS * job->line_floats) * sizeof(float));
}

static void blur_down(const SsimJob *job, int64_t map_row, float *lines)
{
    int64_t plane = map_row / job->window.rows, top = map_row % job->window.rows;
    int64_t width = job->x->shape.w;
    const float *x = row_of(job->x, plane, top).data, *y = row_of(job->y, plane, top).data;
    FOR_EACH_CHANNEL_GROUP (w, lanes, width) {
        Vec sum[MAPS] = {0};
        for (int64_t i = 0; i < job->window.taps; i++) {
            Vec a = vec_load_first(x + i * width + w, lanes);
            Vec b = vec_load_first(y + i * width + w, lanes), d = a - b;
            sum[MAP_X] += job->weight[i] * a;
            sum[MAP_D] += job->weight[i] * d;
            sum[MAP_SQUARES] += job->weight[i] * (a * a + b * b);
            sum[MAP_D_SQUARED] += job->weight[i] * (d * d);
        }
        for (int map = 0; map < MAPS; map++)
            vec_store(lines + map * job->line_floats + w, sum[map]);
    }
}

ALWAYS_INLINE LocalSsim blur_across(const SsimJob *job, const float *lines, int64_t w)
{
    Vec sum[MAPS] = {0};
    for (int64_t i = 0; i < job->window.taps; i++)
        for (int map = 0; map < MAPS; map++)
            sum[map] += job->weight[i] * vec_load(lines + map * job->line_floats + w + i);
    LocalSsim local = {.mean_x = sum[MAP_X], .mean_d = sum[MAP_D]};
    Vec mean_y = local.mean_x - local.mean_d;
    Vec mean_squares = local.mean_x * local.mean_x + mean_y * mean_y;
    local.variance_d = sum[MAP_D_SQUARED] - local.mean_d * local.mean_d;
    local.luminance_denominator = mean_squares + (float)job->window.c1;
    /* Rounding can take the variance of a large flat image below zero. */
    Vec variances = sum[MAP_SQUARES] - mean_squares;
    local.contrast_denominator =
        vec_select(variances < 0, (Vec){0}, variances) + (float)job->window.c2;
    local.luminance = 1 - local.mean_d * local.mean_d / local.luminance_denominator;
    local.contrast = 1 - local.variance_d / local.contrast_denominator;
    return local;
}

static void ssim_part(const void *context, Part part)
{
    const SsimJob *job = context;
    ChannelSums *sums = part_sums_begin(&job->sums, part.index, 1);
    float *lines = clear_lines(job, part.index);
    for (int64_t row = part.first; row < part.end; row++) {
        blur_down(job, row, lines);
        Vec contrast = {0}, full = {0};
        FOR_EACH_CHANNEL_GROUP (w, lanes, job->window.cols) {
            LocalSsim local = blur_across(job, lines, w);
            VecMask inside = vec_first_lanes(lanes);
            contrast += vec_select(inside, local.contrast, (Vec){0});
            full += vec_select(inside, local.contrast * local.luminance, (Vec){0});
        }
        sums->plain += vec_sum(contrast);
        sums->weighted += vec_sum(full);
    }
}

static void ssim(Backend *backend, const Call *call, const Plan *plan)
{
    SsimJob job = ssim_job(backend, call, plan->scratch);
    parallel_run(backend, job.sums.parts, job.map_rows, ssim_part, &job);
    ChannelSums total = part_sums_total(&job.sums, 0);
    double windows = (double)(job.map_rows * job.window.cols);
    float *terms = tensor_pixel(&call->out[0], 0);
    terms[SSIM_CONTRAST] = (float)(total.plain / windows);
    terms[SSIM_FULL] = (float)(total.weighted / windows);
}

static float *slope_line(const SsimJob *job, int64_t map_row, int slope)
{
    return job->slopes + (map_row * SLOPES + slope) * job->line_floats;
}

static void slopes_part(const void *context, Part part)
{
    const SsimJob *job = context;
    const float *dterms = tensor_pixel(&job->call->in[0], 0);
    float share = 1 / (float)(job->map_rows * job->window.cols);
    float dcontrast = share * dterms[SSIM_CONTRAST], dfull = share * dterms[SSIM_FULL];
    float *lines = clear_lines(job, part.index);
    for (int64_t row = part.first; row < part.end; row++) {
        blur_down(job, row, lines);
        FOR_EACH_CHANNEL_GROUP (w, lanes, job->window.cols) {
            LocalSsim local = blur_across(job, lines, w);
            Vec by_variance_d = -(dcontrast + dfull * local.luminance) / local.contrast_denominator;
            Vec by_variance_x = -by_variance_d * local.variance_d / local.contrast_denominator;
            Vec ratio = local.mean_d / local.luminance_denominator;
            Vec by_luminance = dfull * local.contrast * ratio * (local.mean_x * ratio - 1);
            Vec by_mean =
                2 * (by_luminance - local.mean_d * by_variance_d - local.mean_x * by_variance_x);
            vec_store(slope_line(job, row, SLOPE_X) + w, by_mean);
            vec_store(slope_line(job, row, SLOPE_X_SQUARED) + w, by_variance_x);
            vec_store(slope_line(job, row, SLOPE_D_SQUARED) + w, by_variance_d);
        }
    }
}

/* Sums, down each column, the slopes of the windows that cover image row `h`. The lines start
 * with taps - 1 zeros, which stand for the windows that would begin left of the image. */
static void gather_down(const SsimJob *job, int64_t plane, int64_t h, float *lines)
{
    int64_t taps = job->window.taps, rows = job->window.rows;
    int64_t first = max64(0, h - rows + 1), end = min64(taps, h + 1);
    FOR_EACH_CHANNEL_GROUP (w, lanes, job->window.cols) {
        Vec sum[SLOPES] = {0};
        for (int64_t i = first; i < end; i++)
            for (int slope = 0; slope < SLOPES; slope++)
                sum[slope] +=
                    job->weight[i] * vec_load(slope_line(job, plane * rows + h - i, slope) + w);
        for (int slope = 0; slope < SLOPES; slope++)
            vec_store_first(lines + slope * job->line_floats + taps - 1 + w, sum[slope], lanes);
    }
}

static void gather_part(const void *context, Part part)
{
    const SsimJob *job = context;
    Shape shape = job->x->shape;
    int64_t taps = job->window.taps;
    float *lines = clear_lines(job, part.index);
    for (int64_t row = part.first; row < part.end; row++) {
        int64_t plane = row / shape.h, h = row % shape.h;
        gather_down(job, plane, h, lines);
        const float *x = row_of(job->x, plane, h).data, *y = row_of(job->y, plane, h).data;
        const float *addend = span_if_present(&job->call->in[IN_ADDEND], row * shape.w).data;
        float *dx = row_of(&job->call->out[0], plane, h).data;
        FOR_EACH_CHANNEL_GROUP (w, lanes, shape.w) {
            Vec sum[SLOPES] = {0};
            for (int64_t i = 0; i < taps; i++)
                for (int slope = 0; slope < SLOPES; slope++)
                    sum[slope] += job->weight[i] *
                                  vec_load(lines + slope * job->line_floats + taps - 1 + w - i);
            Vec a = vec_load_first(x + w, lanes), d = a - vec_load_first(y + w, lanes);
            Vec result = sum[SLOPE_X] + 2 * (a * sum[SLOPE_X_SQUARED] + d * sum[SLOPE_D_SQUARED]);
            if (addend)
                result += vec_load_first(addend + w, lanes);
            vec_store_first(dx + w, result, lanes);
        }
    }
}

static void ssim_back(Backend *backend, const Call *call, const Plan *plan)
{
    SsimJob job = ssim_job(backend, call, plan->scratch);
    parallel_run(backend, job.sums.parts, job.map_rows, slopes_part, &job);
    parallel_run(backend, job.sums.parts, shape_row_count(job.x->shape), gather_part, &job);
}

const Kernel ISA_SYMBOL(ssim_kernels)[] = {
    {ISA_NAME("ssim"), OP_SSIM, ssim, accepts_packed_images, .prepare = prepare},
    {ISA_NAME("ssim_back"), OP_SSIM_BACK, ssim_back, accepts_packed_images, .prepare = prepare},
    {0},
};
