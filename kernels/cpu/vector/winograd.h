/* Winograd's method serves 5x5 and 3x3 layers in fp32, with a sixth and a fifth of the
 * multiplications. This file cuts images into its tiles, and transforms those.
 *
 * The source, which is x or for the gradients dy, is cut into tiles of 8x8 pixels that overlap. A
 * thread transforms a batch of them into 64 planes, each a matrix of tiles by channels; what is
 * left of the convolution is then one matrix product for each plane. The weight gradient is another
 * product of the same planes, with those of the part of x that lies under each tile's results. */
#ifndef KERNELS_CPU_VECTOR_WINOGRAD_H
#define KERNELS_CPU_VECTOR_WINOGRAD_H

#include "kernels/cpu/vector/conv_load.h"
#include "kernels/cpu/vector/lookahead.h"
#include "kernels/cpu/vector/winograd_math.h"

/* Added to pitches, or those that are powers of two would put every plane in one set of the cache.
 */
enum { SKEW_FLOATS = 16 };

typedef struct {
    const Call *call;
    const Tensor *source;
    LoadKind kind;
    Shape result;
    int taps, side, pad;  /* of the filter, of a tile's results, and around the source */
    int64_t across, down; /* tiles in an image */
    int64_t count;
} Tiles;

/* PLANES matrices, whose rows are `channels` long. */
typedef struct {
    float *data;
    int64_t channels, pitch;
} Planes;

/* Tiles that lie side by side, and the place of the first one's first result. */
typedef struct {
    int64_t first, count;
    int64_t image, top, left;
} TileRun;

/* The gradients are convolutions of dy, with the padding that restores the size of x. */
static inline Tiles tiles_for(const Call *call, int64_t result_channels)
{
    ConvInput slot = call->op == OP_CONV ? CONV_X : CONV_DY;
    int taps = call->attrs.window.size.h, pad = call->attrs.window.pad.h;
    pad = call->op == OP_CONV ? pad : taps - 1 - pad;
    Shape shape = call->in[slot].shape; /* a result that is not stored has no shape of its own */
    shape.h += 2 * pad + 1 - taps;
    shape.w += 2 * pad + 1 - taps;
    shape.c = result_channels;
    int side = POINTS + 1 - taps;
    Tiles tiles = {call, &call->in[slot], load_kind(call, slot), shape, taps, side, .pad = pad};
    tiles.across = divide_up(shape.w, side);
    tiles.down = divide_up(shape.h, side);
    tiles.count = shape.n * shape.d * tiles.down * tiles.across;
    return tiles;
}

static inline Planes planes_for(int64_t rows, int64_t channels)
{
    channels = round_up(channels, LANES);
    return (Planes){NULL, channels, rows * channels + SKEW_FLOATS};
}

static inline size_t planes_bytes(Planes planes)
{
    return part_bytes(PLANES * planes.pitch, sizeof(float));
}

/* Steps through some tiles; start with a zeroed run. A run's results are within SPAN_PIXELS. */
static inline bool tile_run_next(const Tiles *tiles, Part batch, TileRun *run)
{
    int64_t first = run->count ? run->first + run->count : batch.first;
    int64_t row = first / tiles->across, column = first % tiles->across;
    *run = (TileRun){
        first, min64(min64(batch.end - first, tiles->across - column), SPAN_PIXELS / tiles->side),
        row / tiles->down, row % tiles->down * tiles->side, column * tiles->side};
    return run->count > 0;
}

static inline int64_t tile_run_pixel(Shape shape, const TileRun *run, int64_t row)
{
    return (run->image * shape.h + run->top + row) * shape.w + run->left;
}

/* Of a tensor whose pixels are `margin` up and to the left of the results', and reach `reach`
 * further than they do. The rows that it shares with the tiles above are still in a cache. */
static inline void tile_run_look_ahead(Lookahead *ahead, const Tiles *tiles, const TileRun *run,
                                       const Tensor *tensor, int margin, int reach)
{
    for (int row = reach; tensor_present(tensor) && row < tiles->side + reach; row++)
        lookahead_add(ahead, tensor, tile_run_pixel(tensor->shape, run, row - margin) - margin,
                      run->count * tiles->side + reach);
}

/* Channels go a line of the cache at a time, or each line would be fetched twice. */
enum { LINE_VECTORS = LINE_FLOATS / LANES };

typedef Vec Column[LINE_VECTORS][POINTS];

/* Of a column's pixels, the sum of those that no tile above has had. */
ALWAYS_INLINE Vec sum_of_new_rows(const Vec values[POINTS], int64_t halo, bool is_top)
{
    Vec sum = (values[4] + values[5]) + (values[6] + values[7]);
    if (halo == 2 || is_top)
        sum += values[2] + values[3];
    return is_top ? sum + values[0] + values[1] : sum;
}

/* Transforms each column of a run downwards, for `channels` from `c` on, at most a line's worth. */
ALWAYS_INLINE void transform_down(LoadKind kind, int64_t channels, const Tiles *tiles,
                                  const TileRun *run, int64_t c, Column columns[],
                                  ChannelSums *sums)
{
    const Tensor *source = tiles->source, *companion = load_companion(tiles->call, kind, source);
    LoadTerms terms[LINE_VECTORS] = {0};
    FOR_EACH_CHANNEL_GROUP (i, lanes, channels)
        terms[i / LANES] = load_terms(tiles->call, kind, c + i, lanes);
    Shape shape = source->shape;
    int64_t pad = tiles->pad, halo = tiles->taps - 1, width = run->count * tiles->side + halo;
    int64_t first_row = max64(0, pad - run->top), end_row = min64(POINTS, shape.h + pad - run->top);
    int64_t first = max64(0, pad - run->left), end = min64(width, shape.w + pad - run->left);
    int64_t step = source->stride.w, beside_step = companion->stride.w;
    int64_t pixel = tile_run_pixel(shape, run, first_row - pad) + first - pad;
    const float *from = tensor_pixel(source, pixel) + c,
                *beside = tensor_pixel(companion, pixel) + c;
    bool is_whole = end_row - first_row == POINTS, is_summed = tiles->call->op != OP_CONV;
    Vec totals[LINE_VECTORS] = {0};
    memset(columns, 0, (size_t)first * sizeof *columns);
    memset(columns + end, 0, (size_t)(width - end) * sizeof *columns);
    for (int64_t j = first; j < end; j++, from += step, beside += beside_step)
        FOR_EACH_CHANNEL_GROUP (i, lanes, channels) {
            const LoadTerms *own = &terms[i / LANES];
            Vec values[POINTS];
            if (is_whole) {
                UNROLLED
                for (int64_t row = 0; row < POINTS; row++)
                    values[row] = load_through(kind, own, from + row * shape.w * step + i,
                                               beside + row * shape.w * beside_step + i, lanes);
            } else {
                UNROLLED
                for (int64_t row = 0; row < POINTS; row++) {
                    int64_t down = (row - first_row) * shape.w;
                    values[row] = row < first_row || row >= end_row
                                      ? (Vec){0}
                                      : load_through(kind, own, from + down * step + i,
                                                     beside + down * beside_step + i, lanes);
                }
            }
            if (is_summed && (j >= halo || run->left == 0))
                totals[i / LANES] += sum_of_new_rows(values, halo, run->top == 0);
            winograd_input(columns[j][i / LANES], values);
        }
    for (int64_t i = 0; is_summed && i < channels; i += LANES)
        channel_sums_add(sums + c + i, totals[i / LANES], (Vec){0}, LANES);
}

static inline void transform_across(Column columns[], int64_t group, float *to, int64_t pitch)
{
    for (int64_t row = 0; row < POINTS; row++) {
        Vec values[POINTS], transformed[POINTS];
        UNROLLED
        for (int j = 0; j < POINTS; j++)
            values[j] = columns[j][group][row];
        winograd_input(transformed, values);
        UNROLLED
        for (int j = 0; j < POINTS; j++)
            vec_store(to + (row * POINTS + j) * pitch, transformed[j]);
    }
}

/* Into rows of the planes from their first. For a gradient, it adds each channel's sum to `sums`.
 */
static inline void tiles_transform_source(const Tiles *tiles, const TileRun *run, Planes to,
                                          ChannelSums *sums)
{
    Column columns[SPAN_PIXELS + POINTS];
    for (int64_t c = 0; c < to.channels; c += LINE_FLOATS) {
        int64_t channels = min64(LINE_FLOATS, tiles->source->shape.c - c);
        LOAD_DISPATCH(transform_down, tiles->kind, channels, LINE_FLOATS, tiles, run, c, columns,
                      sums);
        for (int64_t t = 0; t < run->count; t++)
            for (int64_t i = 0; i < channels; i += LANES)
                transform_across(columns + t * tiles->side, i / LANES,
                                 to.data + t * to.channels + c + i, to.pitch);
    }
}

ALWAYS_INLINE void evaluate_tile(const Tensor *x, const LoadTerms *terms, const float *from,
                                 int64_t rows, int64_t cols, int64_t lanes, int side, Planes to)
{
    Vec values[POINTS][POINTS];
    UNROLLED
    for (int row = 0; row < side; row++) {
        UNROLLED
        for (int col = 0; col < side; col++)
            values[row][col] =
                row < rows && col < cols
                    ? load_through(LOAD_NORMALIZED, terms,
                                   from + (row * x->shape.w + col) * x->stride.w, NULL, lanes)
                    : (Vec){0};
    }
    winograd_evaluate_2d(to.data, to.pitch, values, side, false);
}

ALWAYS_INLINE void evaluate_run(const Tiles *tiles, const TileRun *run, Planes planes, int side)
{
    const Tensor *x = &tiles->call->in[CONV_X];
    LoadKind kind = load_kind(tiles->call, CONV_X);
    int64_t rows = x->shape.h - run->top;
    for (int64_t t = 0; t < run->count; t++) {
        FOR_EACH_CHANNEL_GROUP (c, lanes, x->shape.c) {
            LoadTerms terms = load_terms(tiles->call, kind, c, lanes);
            const float *from = tensor_pixel(x, tile_run_pixel(x->shape, run, 0) + t * side) + c;
            Planes to = {planes.data + t * planes.channels + c, planes.channels, planes.pitch};
            int64_t cols = x->shape.w - run->left - t * side;
            if (rows >= side && cols >= side && lanes == LANES)
                evaluate_tile(x, &terms, from, side, side, LANES, side, to);
            else
                evaluate_tile(x, &terms, from, rows, cols, lanes, side, to);
        }
    }
}

/* The pixels of x under a run's results, for the weight gradient. */
static inline void tiles_transform_x(const Tiles *tiles, const TileRun *run, Planes to)
{
    if (tiles->side == 4)
        evaluate_run(tiles, run, to, 4);
    else
        evaluate_run(tiles, run, to, 6);
}

/* From the planes of a run's results to its pixels, in rows of SPAN_PIXELS. */
static inline void tiles_gather(const Tiles *tiles, const TileRun *run, Planes from, float *raw)
{
    int64_t pitch = from.channels;
    for (int64_t t = 0; t < run->count; t++, from.data += pitch, raw += tiles->side * pitch)
        for (int64_t c = 0; c < pitch; c += LANES)
            if (tiles->side == 4)
                winograd_gather_2d(raw + c, SPAN_PIXELS * pitch, pitch, from.data + c, from.pitch,
                                   4);
            else
                winograd_gather_2d(raw + c, SPAN_PIXELS * pitch, pitch, from.data + c, from.pitch,
                                   6);
}

#endif
