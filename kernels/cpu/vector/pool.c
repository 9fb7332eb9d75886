/* Max pooling, averaging, and their gradients. */
#include "kernels/cpu/vector/rows.h"

typedef uint8_t VecBytes __attribute__((vector_size(LANES)));

ALWAYS_INLINE uint8_t *positions_at(const Tensor *positions, int64_t pixel, int64_t c)
{
    return (uint8_t *)positions->data + pixel * positions->stride.w + c;
}

/* GCC converts to and from bytes a lane at a time. */
ALWAYS_INLINE VecMask positions_load(const Tensor *positions, int64_t pixel, int64_t c,
                                     int64_t lanes)
{
    VecBytes bytes = {0};
    copy_lanes(&bytes, positions_at(positions, pixel, c), lanes, 1);
#ifdef VECTOR_AVX2
    return (VecMask)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#else
    return __builtin_convertvector(bytes, VecMask);
#endif
}

ALWAYS_INLINE void positions_store(const Tensor *positions, int64_t pixel, int64_t c, int64_t lanes,
                                   VecMask best)
{
#ifdef VECTOR_AVX2
    __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)best),
                                     _mm256_extracti128_si256((__m256i)best, 1));
    VecBytes bytes = (VecBytes)_mm_cvtsi128_si64(_mm_packus_epi16(words, words));
#else
    VecBytes bytes = __builtin_convertvector(best, VecBytes);
#endif
    copy_lanes(positions_at(positions, pixel, c), &bytes, lanes, 1);
}

/* The taps of a window that fall inside the image, along one axis. */
typedef struct {
    int64_t origin, first, end;
} Taps;

ALWAYS_INLINE Taps taps_inside(int64_t out, int size, int stride, int pad, int64_t limit)
{
    int64_t origin = out * stride - pad;
    return (Taps){origin, max64(0, -origin), min64(size, limit - origin)};
}

static void max_pool_row(const Call *call, int64_t row)
{
    const Tensor *x = &call->in[0];
    Window window = call->attrs.window;
    Shape shape = call->out[0].shape;
    Span y = span_of(&call->out[0], row * shape.w), plane = row_of(x, row / shape.h, 0);
    Taps down =
        taps_inside(row % shape.h, window.size.h, window.stride.h, window.pad.h, x->shape.h);
    int64_t width = x->shape.w;
    for (int64_t w = 0; w < shape.w; w++) {
        Taps across = taps_inside(w, window.size.w, window.stride.w, window.pad.w, width);
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c) {
            Vec highest = vec_splat(-INFINITY);
            VecMask best = (VecMask){0} + (int32_t)(down.first * window.size.w + across.first);
            for (int64_t i = down.first; i < down.end; i++)
                for (int64_t j = across.first; j < across.end; j++) {
                    Vec value =
                        span_load(plane, (down.origin + i) * width + across.origin + j, c, lanes);
                    VecMask wins = (value > highest) | vec_is_nan(value);
                    highest = vec_select(wins, value, highest);
                    best = (wins & (int32_t)(i * window.size.w + j)) | (~wins & best);
                }
            span_store(y, w, c, lanes, highest);
            positions_store(&call->out[1], row * shape.w + w, c, lanes, best);
        }
    }
}

static void max_pool_part(const void *call, Part part)
{
    for (int64_t row = part.first; row < part.end; row++)
        max_pool_row(call, row);
}

static void max_pool(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, max_pool_part);
}

/* Adds to one row of dx what a row of dy sends it through row `tap` of the window. */
static void scatter_row(const Call *call, Span dx, int64_t dy_row, int64_t tap)
{
    Window window = call->attrs.window;
    Shape shape = call->in[0].shape;
    Span dy = span_of(&call->in[0], dy_row * shape.w);
    for (int64_t w = 0; w < shape.w; w++) {
        Taps across =
            taps_inside(w, window.size.w, window.stride.w, window.pad.w, call->out[0].shape.w);
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c) {
            VecMask best = positions_load(&call->in[1], dy_row * shape.w + w, c, lanes);
            Vec gradient = span_load(dy, w, c, lanes);
            for (int64_t j = across.first; j < across.end; j++)
                span_add(
                    dx, across.origin + j, c, lanes,
                    vec_select(best == (int32_t)(tap * window.size.w + j), gradient, (Vec){0}));
        }
    }
}

static void spread_row(const Call *call, Span dx, int64_t dy_row)
{
    Window window = call->attrs.window;
    Shape shape = call->in[0].shape;
    Span dy = span_of(&call->in[0], dy_row * shape.w);
    float share = 1 / (float)(window.size.h * window.size.w);
    for (int64_t w = 0; w < shape.w; w++)
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
            for (int64_t j = 0; j < window.size.w; j++)
                span_add(as_f32(dx), w * window.stride.w + j, c, lanes,
                         share * span_load(dy, w, c, lanes));
}

static void pool_terms(const Call *call, int64_t plane, int64_t row, Span dx)
{
    const Window *window = &call->attrs.window;
    int64_t dy_height = call->in[0].shape.h;
    for (int64_t tap = 0; tap < window->size.h; tap++) {
        int64_t scaled = row + window->pad.h - tap, h = scaled / window->stride.h;
        if (scaled < 0 || scaled % window->stride.h != 0 || h >= dy_height)
            continue;
        if (call->op == OP_MAX_POOL_BACK)
            scatter_row(call, as_f32(dx), plane * dy_height + h, tap);
        else
            spread_row(call, dx, plane * dy_height + h);
    }
}

static void pool_back(Backend *backend, const Call *call, const Plan *plan)
{
    row_sums_run(backend, call, plan, pool_terms);
}

/* A pick is a sum too, of one term. */
static void sum_windows(const Call *call, int64_t row)
{
    const Tensor *x = &call->in[0];
    Window window = call->attrs.window;
    Shape shape = call->out[0].shape;
    Span y = span_of(&call->out[0], row * shape.w), plane = row_of(x, row / shape.h, 0);
    Taps down =
        taps_inside(row % shape.h, window.size.h, window.stride.h, window.pad.h, x->shape.h);
    bool picks = call->op == OP_POOL_PICK;
    float share = picks ? 1 : 1 / (float)(window.size.h * window.size.w);
    int64_t width = x->shape.w;
    for (int64_t w = 0; w < shape.w; w++) {
        Taps across = taps_inside(w, window.size.w, window.stride.w, window.pad.w, width);
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c) {
            VecMask best =
                picks ? positions_load(&call->in[1], row * shape.w + w, c, lanes) : (VecMask){0};
            Vec sum = {0};
            for (int64_t i = down.first; i < down.end; i++)
                for (int64_t j = across.first; j < across.end; j++) {
                    Vec value =
                        span_load(plane, (down.origin + i) * width + across.origin + j, c, lanes);
                    VecMask chosen = best == (int32_t)(i * window.size.w + j);
                    sum += picks ? vec_select(chosen, value, (Vec){0}) : value;
                }
            span_store(y, w, c, lanes, sum * share);
        }
    }
}

static void sum_windows_part(const void *call, Part part)
{
    for (int64_t row = part.first; row < part.end; row++)
        sum_windows(call, row);
}

static void pool_by_sums(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, sum_windows_part);
}

static void halve_part(const void *context, Part part)
{
    const Call *call = context;
    Shape shape = call->out[0].shape;
    for (int64_t row = part.first; row < part.end; row++) {
        int64_t plane = row / shape.h, h = row % shape.h;
        Span y = row_of(&call->out[0], plane, h);
        Span top = row_of(&call->in[0], plane, 2 * h), low = row_of(&call->in[0], plane, 2 * h + 1);
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
            for (int64_t w = 0; w < shape.w; w++) {
                Vec left = span_load(top, 2 * w, c, lanes) + span_load(low, 2 * w, c, lanes);
                Vec right =
                    span_load(top, 2 * w + 1, c, lanes) + span_load(low, 2 * w + 1, c, lanes);
                span_store(y, w, c, lanes, (left + right) * 0.25F);
            }
    }
}

static void halve(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, halve_part);
}

static void halve_terms(const Call *call, int64_t plane, int64_t row, Span dx)
{
    Shape shape = call->in[0].shape;
    if (row / 2 >= shape.h)
        return;
    Span dy = row_of(&call->in[0], plane, row / 2);
    for (int64_t c = 0; c < shape.c; c++)
        for (int64_t w = 0; w < 2 * shape.w; w++)
            ((float *)dx.data)[w * dx.stride + c] +=
                0.25F * float_load(dy.data, dy.dtype, w / 2 * dy.stride + c);
}

static void halve_back(Backend *backend, const Call *call, const Plan *plan)
{
    row_sums_run(backend, call, plan, halve_terms);
}

const Kernel ISA_SYMBOL(pool_kernels)[] = {
    {.name = ISA_NAME("max_pool"), .op = OP_MAX_POOL, .run = max_pool},
    {ISA_NAME("max_pool_back"), OP_MAX_POOL_BACK, pool_back, .prepare = row_sums_prepare},
    {.name = ISA_NAME("pool_pick"), .op = OP_POOL_PICK, .run = pool_by_sums},
    {.name = ISA_NAME("avg_pool"), .op = OP_AVG_POOL, .run = pool_by_sums},
    {ISA_NAME("avg_pool_back"), OP_AVG_POOL_BACK, pool_back, .prepare = row_sums_prepare},
    {.name = ISA_NAME("halve"), .op = OP_HALVE, .run = halve},
    {.name = ISA_NAME("halve_back"),
     .op = OP_HALVE_BACK,
     .run = halve_back,
     .prepare = row_sums_prepare},
    {0},
};
