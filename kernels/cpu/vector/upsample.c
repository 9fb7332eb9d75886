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

ALWAYS_INLINE Vec blend(Vec before, Vec after, float toward_after)
{
    return before + (after - before) * toward_after;
}

ALWAYS_INLINE void blend_pixel(Span y, Span top, Span bottom, float toward_bottom, Blend across,
                               int64_t c, int64_t lanes)
{
    Vec above = blend(span_load(top, across.before, c, lanes),
                      span_load(top, across.after, c, lanes), across.toward_after);
    Vec below = blend(span_load(bottom, across.before, c, lanes),
                      span_load(bottom, across.after, c, lanes), across.toward_after);
    span_store(y, 0, c, lanes, blend(above, below, toward_bottom));
}

ALWAYS_INLINE void blend_rows(Span y, Span top, Span bottom, float toward_bottom, Shape small,
                              Shape large, bool usual)
{
    double step = grid_step(small.w, large.w);
    for (int64_t w = 0; w < large.w; w++, y = span_from(y, 1)) {
        Blend across = blend_at(w, step, small.w);
        span_fetch_later(y, 0, 0);
        for (int64_t c = 0; c < large.c; c += LANES)
            blend_pixel(y, top, bottom, toward_bottom, across, c,
                        usual ? LANES : min64(LANES, large.c - c));
    }
}

static void upsample_part(const void *context, Part part)
{
    const Call *call = context;
    Shape small = call->in[0].shape, large = call->out[0].shape;
    for (int64_t row = part.first; row < part.end; row++) {
        int64_t plane = row / large.h;
        Blend down = blend_at(row % large.h, grid_step(small.h, large.h), small.h);
        Span top = row_of(&call->in[0], plane, down.before);
        Span bottom = row_of(&call->in[0], plane, down.after);
        Span y = row_of(&call->out[0], plane, row % large.h);
        if (large.c % LANES == 0 && is_usual(LANES, y, top))
            blend_rows(as_f32(y), as_f32(top), as_f32(bottom), down.toward_after, small, large,
                       true);
        else
            blend_rows(y, top, bottom, down.toward_after, small, large, false);
    }
}

static void upsample(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, upsample_part);
}

/* Rows of dy that are taken together, and their shares in a row of dx. */
enum { BAND_ROWS = 4 };

typedef struct {
    Span rows[BAND_ROWS];
    float shares[BAND_ROWS];
} Band;

/* The two pixels of dx that are gathering their terms stay in registers. */
ALWAYS_INLINE void spread_band(Span dx, Band band, DType dtype, Shape small, Shape large, int64_t c,
                               int64_t lanes)
{
    double step = grid_step(small.w, large.w);
    Vec before = {0}, after = {0};
    int64_t at = 0;
    for (int64_t w = 0; w < large.w; w++) {
        Blend across = blend_at(w, step, small.w);
        for (; at < across.before; at++, before = after, after = (Vec){0})
            span_add(dx, at, c, lanes, before);
        Vec gradient = {0};
        for (int i = 0; i < BAND_ROWS; i++) {
            band.rows[i].dtype = dtype;
            span_fetch_later(band.rows[i], w, c);
            gradient += span_load(band.rows[i], w, c, lanes) * band.shares[i];
        }
        before += gradient * (1 - across.toward_after);
        after += gradient * across.toward_after;
    }
    span_add(dx, at, c, lanes, before);
    span_add(dx, min64(at + 1, small.w - 1), c, lanes, after);
}

/* Gathers the rows of dy that blended this row of dx. */
static void upsample_terms(const Call *call, int64_t plane, int64_t row, Span dx)
{
    const Tensor *dy = &call->in[0];
    Shape small = call->out[0].shape, large = dy->shape;
    double step = grid_step(small.h, large.h);
    int64_t first = row > 0 ? (int64_t)((double)(row - 1) / step) + 1 : 0;
    for (; first < large.h && (double)first * step < (double)(row + 1); first += BAND_ROWS) {
        Band band;
        for (int i = 0; i < BAND_ROWS; i++) {
            double share = 1 - fabs((double)(first + i) * step - (double)row);
            bool counts = first + i < large.h && share > 0;
            band.rows[i] = row_of(dy, plane, counts ? first + i : first);
            band.shares[i] = counts ? (float)share : 0;
        }
        FOR_EACH_CHANNEL_GROUP (c, lanes, small.c)
            if (is_usual(lanes, dx, band.rows[0]))
                spread_band(as_f32(dx), band, DTYPE_F32, small, large, c, LANES);
            else
                spread_band(as_f32(dx), band, dy->dtype, small, large, c, lanes);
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
