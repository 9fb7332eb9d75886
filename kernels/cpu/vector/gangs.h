/* How the sparse kernels lay out images. A kept weight has to fill a whole vector, so the lanes
 * hold pixels and not channels.
 *
 * The result is cut into cells, which are tall strips. A gang is a cell for each lane, and is taken
 * a band of rows at a time. Since the lanes are in different cells, a pixel's neighbours are in the
 * same lane of other vectors, and no load for any tap is misaligned. */
#ifndef KERNELS_CPU_VECTOR_GANGS_H
#define KERNELS_CPU_VECTOR_GANGS_H

#include "kernels/cpu/vector/conv_load.h"
#include "kernels/cpu/vector/conv_store.h"

enum {
    CELL_COLS = 8,
    BAND_ROWS = 3,
    BAND_PIXELS = BAND_ROWS * CELL_COLS,
    MAX_SPARSE_TAPS = 5,
    HALO_COLS = CELL_COLS + MAX_SPARSE_TAPS - 1, /* vectors in a row of any band */
    BAND_PITCH = BAND_ROWS * HALO_COLS + 1 /* an odd one spreads channels over a cache's sets */
};

typedef struct {
    Shape result;
    Extent halo, pad;     /* of the source, beyond a cell and before it */
    int64_t across, down; /* cells in an image */
    int64_t bands, count; /* in a cell, and of gangs */
} Gangs;

/* Where each lane's cell begins. A lane with no cell lies far below the first image. */
typedef struct {
    int32_t image[LANES], top[LANES], left[LANES];
} Gang;

/* The gradients are convolutions of dy, with the padding that restores the size of x. */
static inline Gangs gangs_for(const Call *call, int threads)
{
    bool forward = call->op == OP_CONV;
    Window window = call->attrs.window;
    Extent halo = {0, window.size.h - 1, window.size.w - 1};
    Extent pad = forward ? window.pad : (Extent){0, halo.h - window.pad.h, halo.w - window.pad.w};
    Shape shape = call->in[forward ? CONV_X : CONV_DY].shape, filter = call->in[CONV_WEIGHTS].shape;
    shape = (Shape){shape.n * shape.d, 1, shape.h + 2L * pad.h - halo.h,
                    shape.w + 2L * pad.w - halo.w, forward ? filter.n : filter.c};
    /* Shorter cells fill more lanes, but each has a halo to load. A cut between threads gives each
     * the rows that it has in other kernels, which another core's cache would be slow to give up.
     */
    enum { LEAST_ROWS = 8 * BAND_ROWS };
    int64_t threads_each = divide_up(threads, max64(shape.n, 1));
    int64_t least = max64(1, min64(threads_each, shape.h / LEAST_ROWS));
    Gangs best = {0};
    for (int64_t cuts = least; cuts < least + LANES; cuts++) {
        Gangs gangs = {shape, halo, pad, divide_up(shape.w, CELL_COLS),
                       .bands = divide_up(shape.h, cuts * BAND_ROWS)};
        gangs.down = divide_up(shape.h, gangs.bands * BAND_ROWS);
        gangs.count = divide_up(shape.n * gangs.down * gangs.across, LANES);
        if (cuts == least ||
            gangs.count * (2 * gangs.bands + 1) < best.count * (2 * best.bands + 1))
            best = gangs;
    }
    return best;
}

static inline Gang gang_at(const Gangs *gangs, int64_t index)
{
    Gang gang;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t cell = index * LANES + lane, row = cell / gangs->across;
        bool exists = row < gangs->result.n * gangs->down;
        gang.image[lane] = exists ? (int32_t)(row / gangs->down) : 0;
        gang.top[lane] =
            exists ? (int32_t)(row % gangs->down * gangs->bands * BAND_ROWS) : INT32_MAX / 2;
        gang.left[lane] = (int32_t)(cell % gangs->across * CELL_COLS);
    }
    return gang;
}

ALWAYS_INLINE VecMask gang_lanes(const int32_t values[LANES])
{
    VecMask lanes;
    memcpy(&lanes, values, sizeof lanes);
    return lanes;
}

/* The lanes in which that pixel of the cell is within the image. */
ALWAYS_INLINE VecMask gang_inside(const Gang *gang, Shape image, int64_t row, int64_t col)
{
    VecMask h = gang_lanes(gang->top) + (int32_t)row, w = gang_lanes(gang->left) + (int32_t)col;
    return (h >= 0) & (h < (int32_t)image.h) & (w >= 0) & (w < (int32_t)image.w);
}

/* A row of a tensor on its way to [channel][row][column][lane]. */
typedef struct {
    ConvInput slot;
    int64_t row, first_col, cols; /* counted from the corner of each cell */
    Vec *to;
    int64_t pitch; /* from channel to channel */
    /* If not NULL, it gains each channel's pixels, but for those before `first_own`, which are also
     * in an earlier cell, unless there is none. */
    Vec *sums;
    Extent first_own;
} GangRow;

/* One column of a row. Lanes outside the image have some pixel within it. */
typedef struct {
    VecMask inside, own;
    int64_t pixels[LANES];
} GangColumn;

ALWAYS_INLINE void gang_load_group(LoadKind kind, int64_t lanes, const Call *call,
                                   const GangRow *row, const GangColumn columns[], int64_t c)
{
    const Tensor *source = &call->in[row->slot], *companion = load_companion(call, kind, source);
    LoadTerms terms = load_terms(call, kind, c, lanes);
    const float *from = tensor_pixel(source, 0) + c, *beside = tensor_pixel(companion, 0) + c;
    int64_t step = source->stride.w, beside_step = companion->stride.w, pitch = row->pitch;
    Vec *sums = row->sums, *to = row->to + c * pitch;
    for (const GangColumn *at = columns, *end = at + row->cols; at < end; at++, to++) {
        Vec square[LANES];
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++) {
            square[lane] = load_through(kind, &terms, from + at->pixels[lane] * step,
                                        beside + at->pixels[lane] * beside_step, lanes);
            fetch_beyond(from + at->pixels[lane] * step, (size_t)step * sizeof(float));
            if (kind == LOAD_COMPLETED)
                fetch_beyond(beside + at->pixels[lane] * beside_step,
                             (size_t)beside_step * sizeof(float));
        }
        vec_transpose_rows(square);
        VecMask inside = at->inside, own = at->own;
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            if (i < lanes)
                to[i * pitch] = (Vec)((VecMask)square[i] & inside);
        if (!sums)
            continue;
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            sums[c + i] += (Vec)((VecMask)square[i] & own);
    }
}

/* Whatever lies outside the image is zero. */
NEVER_INLINE void gang_load_row(const Call *call, const Gang *gang, const GangRow *row)
{
    Shape shape = call->in[row->slot].shape;
    LoadKind kind = load_kind(call, row->slot);
    VecMask top = gang_lanes(gang->top), left = gang_lanes(gang->left), h = top + (int32_t)row->row;
    VecMask row_inside = (h >= 0) & (h < (int32_t)shape.h);
    int64_t starts[LANES];
    GangColumn columns[HALO_COLS];
    for (int lane = 0; lane < LANES; lane++)
        starts[lane] = (gang->image[lane] * shape.h + (h[lane] & row_inside[lane])) * shape.w;
    for (int64_t j = 0; j < row->cols; j++) {
        VecMask inside = gang_inside(gang, shape, row->row, row->first_col + j), own = inside;
        if (row->row < row->first_own.h)
            own &= top == 0;
        if (row->first_col + j < row->first_own.w)
            own &= left == 0;
        VecMask w = (left + (int32_t)(row->first_col + j)) & inside;
        columns[j].inside = inside;
        columns[j].own = own;
        for (int lane = 0; lane < LANES; lane++)
            columns[j].pixels[lane] = starts[lane] + w[lane];
    }
    FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
        LOAD_DISPATCH(gang_load_group, kind, lanes, LANES, call, row, columns, c);
}

/* Lanes whose cells lie side by side, and so have one run of pixels in each row. */
typedef struct {
    int lane, lanes;
} LaneRun;

/* Start with a zeroed run. */
static inline bool lane_run_next(const Gang *gang, LaneRun *run)
{
    *run = (LaneRun){run->lane + run->lanes, 1};
    while (run->lane + run->lanes < LANES && run->lanes < SPAN_PIXELS / CELL_COLS &&
           gang->left[run->lane + run->lanes] > 0)
        run->lanes++;
    return run->lane < LANES;
}

static inline int64_t lane_run_pixel(const Gang *gang, LaneRun run, Shape shape, int64_t row)
{
    return (gang->image[run.lane] * shape.h + gang->top[run.lane] + row) * shape.w +
           gang->left[run.lane];
}

/* From `results`, which is [channel][BAND_PITCH], by way of `raw`, which has room for a row of
 * pixels that are `pitch` apart. */
NEVER_INLINE void gang_store_row(const Call *call, const Gangs *gangs, int64_t pitch,
                                 const Gang *gang, int64_t row, const Vec *results, float *raw,
                                 ChannelSums *sums)
{
    Shape shape = gangs->result;
    for (int64_t c = 0; c < pitch; c += LANES)
        for (int64_t j = 0; j < CELL_COLS; j++)
            vec_transpose(raw + j * pitch + c, CELL_COLS * pitch,
                          (const float *)(results + c * BAND_PITCH + j),
                          (int64_t)BAND_PITCH * LANES);
    for (LaneRun run = {0}; lane_run_next(gang, &run);)
        if (gang->top[run.lane] + row < shape.h)
            conv_store(call, (Span){raw + pitch * run.lane * CELL_COLS, pitch, DTYPE_F32},
                       lane_run_pixel(gang, run, shape, row),
                       min64((int64_t)run.lanes * CELL_COLS, shape.w - gang->left[run.lane]), sums);
}

/* A band's rows of a tensor, from `row` of each cell on. */
static inline void gang_look_ahead(Lookahead *ahead, const Gang *gang, const Tensor *tensor,
                                   int64_t row)
{
    for (int64_t i = 0; tensor_present(tensor) && i < BAND_ROWS; i++)
        for (LaneRun run = {0}; lane_run_next(gang, &run);)
            lookahead_add(ahead, tensor, lane_run_pixel(gang, run, tensor->shape, row + i),
                          (int64_t)run.lanes * CELL_COLS);
}

#endif
