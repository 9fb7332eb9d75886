/* Max pooling, averaging, and their gradients. */
#include "kernels/cpu/vector/rows.h"

typedef uint8_t VecBytes __attribute__((vector_size(LANES)));

ALWAYS_INLINE uint8_t *positions_at(const Tensor *positions, int64_t pixel, int64_t c)
{
    return (uint8_t *)positions->data + pixel * positions->stride.w + c;
}

/* GCC converts to and from bytes a lane at a time, and calls memcpy for a few. */
ALWAYS_INLINE VecMask positions_load(const Tensor *positions, int64_t pixel, int64_t c,
                                     int64_t lanes)
{
    const uint8_t *from = positions_at(positions, pixel, c);
#ifdef VECTOR_AVX2
    uint64_t bytes = 0;
    if (lanes == LANES)
        memcpy(&bytes, from, sizeof bytes);
    else
        for (int64_t i = lanes - 1; i >= 0; i--)
            bytes = bytes << 8 | from[i];
    return (VecMask)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#else
    VecBytes bytes = {0};
    copy_lanes(&bytes, from, lanes, 1);
    return __builtin_convertvector(bytes, VecMask);
#endif
}

ALWAYS_INLINE void positions_store(const Tensor *positions, int64_t pixel, int64_t c, int64_t lanes,
                                   VecMask best)
{
    uint8_t *to = positions_at(positions, pixel, c);
#ifdef VECTOR_AVX2
    __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)best),
                                     _mm256_extracti128_si256((__m256i)best, 1));
    uint64_t bytes = (uint64_t)_mm_cvtsi128_si64(_mm_packus_epi16(words, words));
    if (lanes == LANES)
        memcpy(to, &bytes, sizeof bytes);
    else
        for (int64_t i = 0; i < lanes; i++, bytes >>= 8)
            to[i] = (uint8_t)bytes;
#else
    VecBytes bytes = __builtin_convertvector(best, VecBytes);
    copy_lanes(to, &bytes, lanes, 1);
#endif
}

/* The taps of a window that fall inside the image, along one axis. */
typedef struct {
    int64_t origin, first, end;
} PoolTaps;

ALWAYS_INLINE PoolTaps taps_inside(int64_t out, int size, int stride, int pad, int64_t limit)
{
    int64_t origin = out * stride - pad;
    return (PoolTaps){origin, max64(0, -origin), min64(size, limit - origin)};
}

/* DDNet's window, wholly within the image, has loops of its own, which are twice as fast. This is
 * how many of the `remaining` windows in a row they can take. */
static int64_t whole_threes(const Call *call, PoolTaps across, int64_t remaining, int64_t width)
{
    bool suits = call->attrs.window.size.w == 3 && across.first == 0 && across.end == 3 &&
                 call->in[0].shape.c % LANES == 0 && !dtype_is_half(call->in[0].dtype) &&
                 !dtype_is_half(call->out[0].dtype);
    return suits ? min64(remaining, (width - 3 - across.origin) / call->attrs.window.stride.w + 1)
                 : 0;
}

ALWAYS_INLINE void keep_highest(Vec *highest, VecMask *best, Vec value, int32_t position)
{
    VecMask wins = (value > *highest) | vec_is_nan(value);
    *highest = vec_select(wins, value, *highest);
    *best = (wins & position) | (~wins & *best);
}

ALWAYS_INLINE void max_pool_pixel(Span y, Span corner, const Tensor *positions, int64_t pixel,
                                  int64_t width, int64_t size, PoolTaps down, PoolTaps across,
                                  int64_t c, int64_t lanes)
{
    Vec highest = span_load(corner, 0, c, lanes);
    VecMask best = (VecMask){0} + (int32_t)(down.first * size + across.first);
    for (int64_t i = 0; i < down.end - down.first; i++)
        for (int64_t j = i == 0; j < across.end - across.first; j++)
            keep_highest(&highest, &best, span_load(corner, i * width + j, c, lanes),
                         (int32_t)((down.first + i) * size + across.first + j));
    span_store(y, pixel, c, lanes, highest);
    positions_store(positions, pixel, c, lanes, best);
}

NEVER_INLINE void max_pool_nines(const Call *call, Span corner, int64_t pixel, int64_t count)
{
    enum { PIXELS_AHEAD = 32 }; /* further, the rows push each other out of L1 */
    Tensor positions = call->out[1];
    Span y = as_f32(span_of(&call->out[0], 0));
    int64_t width = call->in[0].shape.w, stride = call->attrs.window.stride.w;
    PoolTaps all = {0, 0, 3};
    corner = as_f32(corner);
    for (int64_t end = pixel + count; pixel < end; pixel++, corner = span_from(corner, stride))
        for (int64_t c = 0; c < positions.shape.c; c += LANES) {
            for (int i = 0; c % LINE_FLOATS == 0 && i < 4; i++)
                span_fetch(corner, (1 + i / 2) * width + i % 2 + PIXELS_AHEAD, c);
            span_fetch(y, pixel + PIXELS_AHEAD, c);
            max_pool_pixel(y, corner, &positions, pixel, width, 3, all, all, c, LANES);
        }
}

static void max_pool_row(const Call *call, int64_t row)
{
    const Tensor *x = &call->in[0];
    Window window = call->attrs.window;
    Shape shape = call->out[0].shape;
    Span y = span_of(&call->out[0], 0), plane = row_of(x, row / shape.h, 0);
    PoolTaps down =
        taps_inside(row % shape.h, window.size.h, window.stride.h, window.pad.h, x->shape.h);
    for (int64_t w = 0, threes; w < shape.w; w += max64(threes, 1)) {
        PoolTaps across = taps_inside(w, window.size.w, window.stride.w, window.pad.w, x->shape.w);
        int64_t pixel = row * shape.w + w;
        Span corner = span_from(plane, (down.origin + down.first) * x->shape.w + across.origin +
                                           across.first);
        threes = down.first == 0 && down.end == 3
                     ? whole_threes(call, across, shape.w - w, x->shape.w)
                     : 0;
        if (threes)
            max_pool_nines(call, corner, pixel, threes);
        else
            FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
                max_pool_pixel(y, corner, &call->out[1], pixel, x->shape.w, window.size.w, down,
                               across, c, lanes);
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

/* The commonest window, which tiles the image. With no addend, its gradient is only written. */
static bool accepts_quads(const Call *call)
{
    const Window *window = &call->attrs.window;
    Shape large = (call->op == OP_MAX_POOL_BACK ? call->out : call->in)->shape;
    return window->size.h == 2 && window->size.w == 2 && window->stride.h == 2 &&
           window->stride.w == 2 && window->pad.h == 0 && window->pad.w == 0 && large.h % 2 == 0 &&
           large.w % 2 == 0 && !tensor_present(&call->in[IN_ADDEND]);
}

ALWAYS_INLINE void quad_group(bool back, Span large, int64_t width, Span small,
                              const Tensor *positions, int64_t pixel, int64_t c, int64_t lanes)
{
    Vec highest = back ? span_load(small, 0, c, lanes) : vec_splat(-INFINITY);
    VecMask best = back ? positions_load(positions, pixel, c, lanes) : (VecMask){0};
    for (int32_t i = 0; i < 4; i++) {
        int64_t at = i / 2 * width + i % 2;
        if (back)
            span_store(large, at, c, lanes, vec_select(best == i, highest, (Vec){0}));
        else
            keep_highest(&highest, &best, span_load(large, at, c, lanes), i);
    }
    if (back)
        return;
    span_store(small, 0, c, lanes, highest);
    positions_store(positions, pixel, c, lanes, best);
}

ALWAYS_INLINE void quad_rows(bool back, Tensor large, Tensor small, Tensor positions, Part part)
{
    for (int64_t row = part.first; row < part.end; row++)
        for (int64_t w = 0, pixel = row * small.shape.w; w < small.shape.w; w++, pixel++) {
            Span quad = span_of(&large, 2 * (row * large.shape.w + w));
            Span one = span_of(&small, pixel);
            FOR_EACH_CHANNEL_GROUP (c, lanes, small.shape.c)
                quad_group(back, quad, large.shape.w, one, &positions, pixel, c, lanes);
        }
}

static void quads_part(const void *context, Part part)
{
    const Call *call = context;
    if (call->op == OP_MAX_POOL)
        quad_rows(false, call->in[0], call->out[0], call->out[1], part);
    else
        quad_rows(true, call->out[0], call->in[0], call->in[1], part);
}

static void quads(Backend *backend, const Call *call, const Plan *plan)
{
    Shape small = (call->op == OP_MAX_POOL ? call->out : call->in)->shape;
    parallel_for(backend, shape_row_count(small), 4 * small.w * small.c, quads_part, call);
}

ALWAYS_INLINE void scatter_pixel(Span dx, Span dy, const Tensor *positions, int64_t pixel,
                                 int32_t first_position, PoolTaps across, int64_t c, int64_t lanes)
{
    VecMask best = positions_load(positions, pixel, c, lanes) - first_position;
    Vec gradient = span_load(dy, pixel, c, lanes);
    span_fetch_later(dy, pixel, c);
    /* At a stride of 2, the two vectors of a line each fetch one of the next pixels. */
    span_fetch_later(dx, across.origin + c / LANES % 2, c);
    for (int64_t j = across.first; j < across.end; j++)
        span_add(dx, across.origin + j, c, lanes,
                 vec_select(best == (int32_t)j, gradient, (Vec){0}));
}

NEVER_INLINE void scatter_threes(const Call *call, Span dx, int64_t pixel, int32_t first_position,
                                 int64_t count)
{
    Tensor positions = call->in[1];
    Span dy = as_f32(span_of(&call->in[0], 0));
    int64_t stride = call->attrs.window.stride.w;
    dx = as_f32(dx);
    for (int64_t end = pixel + count; pixel < end; pixel++, dx = span_from(dx, stride))
        for (int64_t c = 0; c < positions.shape.c; c += LANES)
            scatter_pixel(dx, dy, &positions, pixel, first_position, (PoolTaps){0, 0, 3}, c, LANES);
}

/* Adds to one row of dx what a row of dy sends it through row `tap` of the window. */
static void scatter_row(const Call *call, Span dx, int64_t dy_row, int64_t tap)
{
    Window window = call->attrs.window;
    Shape shape = call->in[0].shape;
    Span dy = span_of(&call->in[0], 0);
    int32_t first_position = (int32_t)(tap * window.size.w);
    for (int64_t w = 0, width = call->out[0].shape.w, threes; w < shape.w; w += max64(threes, 1)) {
        PoolTaps across = taps_inside(w, window.size.w, window.stride.w, window.pad.w, width);
        int64_t pixel = dy_row * shape.w + w;
        threes = whole_threes(call, across, shape.w - w, width);
        if (threes)
            scatter_threes(call, span_from(dx, across.origin), pixel, first_position, threes);
        else
            FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
                scatter_pixel(dx, dy, &call->in[1], pixel, first_position, across, c, lanes);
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
    PoolTaps down =
        taps_inside(row % shape.h, window.size.h, window.stride.h, window.pad.h, x->shape.h);
    bool picks = call->op == OP_POOL_PICK;
    float share = picks ? 1 : 1 / (float)(window.size.h * window.size.w);
    int64_t width = x->shape.w;
    for (int64_t w = 0; w < shape.w; w++) {
        PoolTaps across = taps_inside(w, window.size.w, window.stride.w, window.pad.w, width);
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
    {ISA_NAME("max_pool_2x2"), OP_MAX_POOL, quads, .accepts = accepts_quads},
    {ISA_NAME("max_pool_back_2x2"), OP_MAX_POOL_BACK, quads, .accepts = accepts_quads},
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
