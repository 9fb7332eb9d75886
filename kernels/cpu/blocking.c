#include "kernels/cpu/blocking.h"

#include <math.h>

static const Method METHODS[] = {{1, 1}, {4, 2}, {4, 3}, {6, 3}, {5, 4}};

enum {
    METHOD_COUNT = sizeof METHODS / sizeof *METHODS,
    NEAR_FLOATS = 96 << 10,     /* that stay in a core's own cache */
    MAX_BLOCK_FLOATS = 2 << 20, /* in all of a thread's blocks */
    ROW_STEP = 6                /* of product.h */
};

/* Roughly as measured on Zen 3. For each vector of a plane: */
static const double MULTIPLY_CYCLES = 0.5, ACCUMULATE_CYCLES = 3, COPY_CYCLES = 3,
                    TRANSFORM_CYCLES = 3, TRANSPOSE_CYCLES = 3, COMBINE_CYCLES = 16;
/* More if the blocks outgrow the core's cache; and for each of a row's lanes, to find the row. */
static const double FAR_CYCLES = 1.5, ROW_CYCLES = 256;
/* To begin a product of blocks, each of its planes, and a round of threads. */
static const double BLOCK_CYCLES = 1000, PLANE_CYCLES = 30, WAKE_CYCLES = 10000;

const Tensor *conv_operand(const Call *call, Matrix matrix)
{
    if (matrix == MATRIX_X)
        return call->op == OP_CONV_BACK_DATA ? &call->out[0] : &call->in[CONV_X];
    if (matrix == MATRIX_Y)
        return call->op == OP_CONV ? &call->out[0] : &call->in[CONV_DY];
    return call->op == OP_CONV_BACK_WEIGHTS ? &call->out[0] : &call->in[CONV_WEIGHTS];
}

static bool method_fits(Method method, const Window *window)
{
    Extent size = window->size, stride = window->stride;
    bool flat = size.h == method.taps * stride.h && size.w == method.taps * stride.w;
    /* A cube of more than 5 points a side would not fit in a core's cache. */
    return method.taps == 1 ||
           (flat && (size.d == 1 || (method.taps == 2 && size.d == 2 * stride.d)));
}

bool blocking_has_winograd(const Call *call)
{
    for (int i = 1; i < METHOD_COUNT; i++)
        if (method_fits(METHODS[i], &call->attrs.window))
            return true;
    return false;
}

static Blocking with_method(const Call *call, Method method)
{
    Shape y = conv_operand(call, MATRIX_Y)->shape;
    Extent size = call->attrs.window.size;
    Blocking plan = {
        DIM_TILES,         DIM_FILTERS, DIM_PATCH, method, method.results + method.taps - 1,
        .deep = size.d > 1};
    if (call->op != OP_CONV) {
        plan.rows = call->op == OP_CONV_BACK_DATA ? DIM_TILES : DIM_FILTERS;
        plan.depth = call->op == OP_CONV_BACK_DATA ? DIM_FILTERS : DIM_TILES;
        plan.columns = DIM_PATCH;
    }
    plan.planes = plan.points * plan.points * (plan.deep ? plan.points : 1);
    plan.tiles = (Extent){(int)divide_up(y.d, plan.deep ? method.results : 1),
                          (int)divide_up(y.h, method.results), (int)divide_up(y.w, method.results)};
    plan.patch =
        (Extent){plan.deep ? size.d / method.taps : 1, size.h / method.taps, size.w / method.taps};
    return plan;
}

/* How far apart, in their order, two tiles may be whose patches overlap. */
static int64_t overlap_reach(const Blocking *plan, const Window *window)
{
    Extent size = window->size, stride = window->stride;
    int side = plan->method.results;
    int64_t d = divide_up(size.d - stride.d, (int64_t)side * stride.d);
    int64_t h = divide_up(size.h - stride.h, (int64_t)side * stride.h);
    int64_t w = divide_up(size.w - stride.w, (int64_t)side * stride.w);
    return (d * plan->tiles.h + h) * plan->tiles.w + w;
}

/* For each element of a matrix that goes to or from its tensor. */
static double move_cycles(const Blocking *plan, Matrix matrix, double far)
{
    bool transposed = matrix == MATRIX_W && plan->depth == DIM_PATCH && plan->planes == 1;
    return (plan->planes > 1 ? TRANSFORM_CYCLES : COPY_CYCLES) + far +
           (transposed ? TRANSPOSE_CYCLES : 0) +
           ROW_CYCLES / (double)plan->block[matrix_columns(matrix)];
}

/* Of one thread's round, whose matrices have these sizes. */
static double round_cycles(const Blocking *plan, const int64_t size[DIMS], int lanes)
{
    const int64_t *block = plan->block;
    int64_t floats =
        plan->planes * (block[0] * block[1] + block[0] * block[2] + block[1] * block[2]);
    if (floats > MAX_BLOCK_FLOATS)
        return INFINITY;
    double rows = (double)size[plan->rows], depth = (double)size[plan->depth];
    double columns = (double)round_up(size[plan->columns], lanes);
    double row_blocks = (double)divide_up(size[plan->rows], block[plan->rows]);
    double column_blocks = (double)divide_up(size[plan->columns], block[plan->columns]);
    double depth_blocks = (double)divide_up(size[plan->depth], block[plan->depth]);
    /* A block that the next product needs too is not made again. */
    double left = rows * depth * (depth_blocks == 1 ? 1 : column_blocks);
    double right = columns * depth * (depth_blocks * column_blocks == 1 ? 1 : row_blocks);
    double far = floats > NEAR_FLOATS ? FAR_CYCLES : 0;
    double cycles = (fmax(rows, 4) * MULTIPLY_CYCLES + row_blocks * far / 2) * columns * depth +
                    rows * columns * depth_blocks * (ACCUMULATE_CYCLES + far / 2) +
                    left * move_cycles(plan, (Matrix)plan->columns, far) +
                    right * move_cycles(plan, (Matrix)plan->rows, far) +
                    rows * columns * move_cycles(plan, (Matrix)plan->depth, far);
    return cycles * plan->planes / lanes +
           row_blocks * column_blocks * depth_blocks * (BLOCK_CYCLES + PLANE_CYCLES * plan->planes);
}

/* Blocks of equal size, up to the limit. */
static int64_t block_within(int64_t size, int64_t limit, int64_t step)
{
    return min64(size, round_up(divide_up(size, divide_up(size, limit)), step));
}

static double choose_blocks(Blocking *best, const int64_t size[DIMS], int panel)
{
    Blocking plan = *best;
    double least = INFINITY;
    for (int64_t rows = 2L * ROW_STEP; rows <= MAX_BLOCK_SIDE; rows *= 2)
        for (int64_t columns = 32; columns <= MAX_BLOCK_SIDE; columns *= 2)
            for (int64_t depth = 32; depth <= MAX_BLOCK_SIDE / 2; depth *= 2) {
                plan.block[plan.rows] = block_within(size[plan.rows], rows, ROW_STEP);
                plan.block[plan.columns] = block_within(size[plan.columns], columns, panel);
                plan.block[plan.depth] = block_within(size[plan.depth], depth, panel);
                double cycles = round_cycles(&plan, size, panel / 2);
                if (cycles < least) {
                    least = cycles;
                    *best = plan;
                }
            }
    return least;
}

/* Completes a plan that has its method and its tile_parts, and returns its cycles. */
static double share_out(Blocking *plan, const Call *call, int threads, int panel)
{
    Shape filter = conv_operand(call, MATRIX_W)->shape;
    int64_t images = conv_operand(call, MATRIX_Y)->shape.n,
            tiles = images * extent_volume(plan->tiles);
    int parts = plan->tile_parts;
    bool scatters = call->op == OP_CONV_BACK_DATA;
    plan->rounds = scatters && images % parts != 0 ? 2 : 1;
    int64_t least_tiles = plan->rounds == 2 ? overlap_reach(plan, &call->attrs.window) : 1;
    if (tiles / ((int64_t)parts * plan->rounds) < max64(1, least_tiles))
        return INFINITY;

    plan->splits_filters = call->op == OP_CONV || (!scatters && filter.n > filter.c);
    int64_t *channels = plan->splits_filters ? &filter.n : &filter.c;
    int64_t panels = divide_up(*channels, panel);
    double weights = (double)shape_elements(filter);
    plan->channel_parts = (int)min64(threads / parts, panels);
    *channels = min64(*channels, panel * divide_up(panels, plan->channel_parts));

    int64_t size[DIMS] = {divide_up(tiles, (int64_t)parts * plan->rounds), filter.n,
                          extent_volume(plan->patch) * filter.c};
    double cycles = choose_blocks(plan, size, panel);
    if (call->op == OP_CONV_BACK_WEIGHTS && parts > 1)
        cycles += COMBINE_CYCLES * 2 * weights / panel;
    return plan->rounds * (cycles + (parts * plan->channel_parts > 1 ? WAKE_CYCLES : 0));
}

Blocking blocking_choose(const Call *call, Methods methods, int threads, int panel)
{
    Blocking best = {0};
    double least = INFINITY;
    for (int i = 0; i < METHOD_COUNT; i++) {
        if (!(methods & (i ? METHODS_WINOGRAD : METHODS_DIRECT)) ||
            !method_fits(METHODS[i], &call->attrs.window))
            continue;
        for (int parts = 1; parts <= threads; parts++) {
            Blocking plan = with_method(call, METHODS[i]);
            plan.tile_parts = parts;
            double cycles = share_out(&plan, call, threads, panel);
            if (cycles < least) {
                least = cycles;
                best = plan;
            }
        }
    }
    return best;
}
