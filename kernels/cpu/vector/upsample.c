/* Bilinear upsampling with aligned corners, and its gradient. */
#include "kernels/cpu/vector/rows.h"

/* A position on the large grid lies between two on the small one. */
typedef struct {
    int64_t before, after;
    float toward_after;
} Blend;

ALWAYS_INLINE double grid_step(int64_t small, int64_t large)
{
    return (double)(small - 1) / (double)max64(large - 1, 1);
}

ALWAYS_INLINE Blend blend_at(int64_t position, double step, int64_t small)
{
    double exact = (double)position * step;
    int64_t before = (int64_t)exact;
    return (Blend){before, min64(before + 1, small - 1), (float)(exact - (double)before)};
}

ALWAYS_INLINE Vec blend_load(Span row, Blend blend, int64_t c, int64_t lanes)
{
    Vec before = span_load(row, blend.before, c, lanes);
    return before + (span_load(row, blend.after, c, lanes) - before) * blend.toward_after;
}

static void upsample_part(const void *context, Part part)
{
    const Call *call = context;
    Shape small = call->in[0].shape, large = call->out[0].shape;
    double step_down = grid_step(small.h, large.h), step_across = grid_step(small.w, large.w);
    for (int64_t row = part.first; row < part.end; row++) {
        int64_t plane = row / large.h;
        Blend down = blend_at(row % large.h, step_down, small.h);
        Span top = row_of(&call->in[0], plane, down.before);
        Span bottom = row_of(&call->in[0], plane, down.after);
        Span y = row_of(&call->out[0], plane, row % large.h);
        for (int64_t w = 0; w < large.w; w++) {
            Blend across = blend_at(w, step_across, small.w);
            FOR_EACH_CHANNEL_GROUP (c, lanes, large.c) {
                Vec above = blend_load(top, across, c, lanes);
                Vec below = blend_load(bottom, across, c, lanes);
                span_store(y, w, c, lanes, above + (below - above) * down.toward_after);
            }
        }
    }
}

static void upsample(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, upsample_part);
}

static void spread_row(Span dx, Span dy, float weight, Shape small, Shape large)
{
    double step = grid_step(small.w, large.w);
    for (int64_t w = 0; w < large.w; w++) {
        Blend across = blend_at(w, step, small.w);
        FOR_EACH_CHANNEL_GROUP (c, lanes, small.c) {
            Vec gradient = span_load(dy, w, c, lanes) * weight;
            span_add(dx, across.before, c, lanes, gradient * (1 - across.toward_after));
            span_add(dx, across.after, c, lanes, gradient * across.toward_after);
        }
    }
}

/* Gathers the rows of dy that blended this row of dx. */
static void upsample_terms(const Call *call, int64_t plane, int64_t row, Span dx)
{
    Shape small = call->out[0].shape, large = call->in[0].shape;
    double step = grid_step(small.h, large.h);
    for (int64_t source = row > 0 ? (int64_t)((double)(row - 1) / step) : 0; source < large.h;
         source++) {
        double distance = (double)source * step - (double)row;
        if (distance >= 1)
            break;
        if (distance > -1)
            spread_row(dx, row_of(&call->in[0], plane, source), (float)(1 - fabs(distance)), small,
                       large);
    }
}

static void upsample_back(Backend *backend, const Call *call, const Plan *plan)
{
    row_sums_run(backend, call, plan, upsample_terms);
}

const Kernel ISA_SYMBOL(upsample_kernels)[] = {
    {.name = ISA_NAME("upsample"), .op = OP_UPSAMPLE, .run = upsample},
    {.name = ISA_NAME("upsample_back"),
     .op = OP_UPSAMPLE_BACK,
     .run = upsample_back,
     .prepare = row_sums_prepare},
    {0},
};
