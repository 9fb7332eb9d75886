/* Blocks of the three matrices of kernels/cpu/blocking.h, to and from their tensors. */
#ifndef KERNELS_CPU_VECTOR_MATRICES_H
#define KERNELS_CPU_VECTOR_MATRICES_H

#include "kernels/cpu/blocking.h"
#include "kernels/cpu/vector/conv_store.h"
#include "kernels/cpu/vector/patches.h"
#include "kernels/cpu/vector/toom.h"

/* A row of the matrix is a tile: a small grid of the places at which a window can stand. To the
 * weights, a filter is an image with one tile. */
typedef struct {
    const Blocking *plan;
    Tensor tensor;
    Window window;
    Extent tiles;    /* in an image */
    int step, terms; /* places from tile to tile, and in one, along each axis */
    DType rounding;
} Source;

typedef struct {
    int64_t first, count;
} Range;

typedef struct {
    Range rows, columns;
    Grid planes;
    int64_t row_pitch;
} Block;

_Static_assert((int)MAX_BLOCK_SIDE <= (int)MAX_PIECE_COLUMNS, "a transposed block is one piece");

enum { GRID_PITCH = GRID_COLUMNS + LANES }; /* with room for what a gather spoils */

/* One thread's, for what passes between a tensor and a block. */
typedef struct {
    Piece piece;
    _Alignas(64) float grid[MAX_GRID_POINTS * GRID_PITCH];
    _Alignas(64) float rows[LANES][MAX_PIECE_COLUMNS + LANES];
} Staging;

static inline Origin tile_at(const Source *source, int64_t row)
{
    Extent tiles = source->tiles;
    int64_t line = row / tiles.w, face = line / tiles.h;
    return (Origin){face / tiles.d, face % tiles.d, line % tiles.h, row % tiles.w};
}

ALWAYS_INLINE void tile_advance(const Source *source, Origin *tile)
{
    if (++tile->w < source->tiles.w)
        return;
    tile->w = 0;
    if (++tile->h < source->tiles.h)
        return;
    tile->h = 0;
    if (++tile->d < source->tiles.d)
        return;
    *tile = (Origin){.n = tile->n + 1};
}

ALWAYS_INLINE Origin origin_of(const Source *source, Origin tile, Extent term)
{
    const Window *window = &source->window;
    int64_t step = source->step;
    return (Origin){tile.n,
                    (tile.d * (source->plan->deep ? step : 1) + term.d) * window->stride.d -
                        window->pad.d,
                    (tile.h * step + term.h) * window->stride.h - window->pad.h,
                    (tile.w * step + term.w) * window->stride.w - window->pad.w};
}

ALWAYS_INLINE int depth_terms(const Source *source)
{
    return source->plan->deep ? source->terms : 1;
}

ALWAYS_INLINE float *term_row(const Source *source, Grid grid, Extent term)
{
    int points = source->plan->points;
    return grid.data + ((term.d * points + term.h) * points + term.w) * grid.pitch;
}

ALWAYS_INLINE Grid block_at(const Block *block, int64_t row, int64_t column)
{
    return (Grid){block->planes.data + row * block->row_pitch + column, block->planes.pitch};
}

static inline int64_t piece_columns(const Source *source)
{
    return source->plan->planes > 1 ? GRID_COLUMNS : MAX_PIECE_COLUMNS;
}

static inline void begin_piece(Staging *staging, const Source *source, int64_t first,
                               int64_t columns)
{
    enum { FLOATS_AHEAD = 512 };
    const Tensor *tensor = &source->tensor;
    piece_begin(&staging->piece, tensor, source->window.size, first, columns);
    int64_t to_next_tile = extent_volume(source->tiles) == 1
                               ? tensor->stride.n
                               : tensor->stride.w * source->step * source->window.stride.w;
    staging->piece.ahead = divide_up(FLOATS_AHEAD, columns * source->terms * source->terms) *
                           to_next_tile * (int64_t)dtype_bytes(tensor->dtype);
}

static inline void transform(const Source *source, Grid to, Grid from, Staging *staging,
                             int64_t columns, bool back)
{
    toom_transform(to, from, (Grid){staging->grid, GRID_PITCH}, columns, source->plan->deep,
                   source->plan->points, source->terms, back);
}

/* Direct: consecutive tiles, which are single patches. */
ALWAYS_INLINE void move_rows(Move move, const Source *source, const Piece *piece, Range rows,
                             float *row, int64_t pitch)
{
    Origin tile = tile_at(source, rows.first);
    for (int64_t count; rows.count > 0; rows.count -= count, row += count * pitch) {
        count = min64(rows.count, source->tiles.w - tile.w);
        move_line(move, piece, origin_of(source, tile, (Extent){0}), source->window.stride.w, count,
                  row, pitch);
        tile.w += count - 1;
        tile_advance(source, &tile);
    }
}

/* Winograd: the terms of one tile. */
ALWAYS_INLINE void move_tile(Move move, const Source *source, const Piece *piece, Origin tile,
                             Grid grid)
{
    for (int d = 0; d < depth_terms(source); d++)
        for (int h = 0; h < source->terms; h++)
            move_line(move, piece, origin_of(source, tile, (Extent){d, h, 0}),
                      source->window.stride.w, source->terms,
                      term_row(source, grid, (Extent){d, h, 0}), grid.pitch);
}

static inline void round_rows(DType rounding, const Block *block, int64_t column, int64_t width)
{
    for (int64_t row = 0; vec_is_half(rounding) && row < block->rows.count; row++)
        round_floats(rounding, block_at(block, row, column).data, width);
}

ALWAYS_INLINE void block_move(Move move, const Block *block, const Source *source, Staging *staging)
{
    Grid grid = {staging->grid, GRID_PITCH};
    for (int64_t c = 0, width; c < block->columns.count; c += width) {
        width = min64(piece_columns(source), block->columns.count - c);
        begin_piece(staging, source, block->columns.first + c, width);
        if (source->plan->planes == 1) {
            round_rows(move == MOVE_STORE ? source->rounding : DTYPE_NONE, block, c, width);
            move_rows(move, source, &staging->piece, block->rows, block_at(block, 0, c).data,
                      block->row_pitch);
            round_rows(move == MOVE_GATHER ? source->rounding : DTYPE_NONE, block, c, width);
            continue;
        }
        Origin tile = tile_at(source, block->rows.first);
        for (int64_t row = 0; row < block->rows.count; row++, tile_advance(source, &tile)) {
            if (move != MOVE_GATHER)
                transform(source, grid, block_at(block, row, c), staging, width, true);
            move_tile(move, source, &staging->piece, tile, grid);
            if (move == MOVE_GATHER)
                transform(source, block_at(block, row, c), grid, staging, width, false);
        }
    }
}

NEVER_INLINE void block_load(const Block *block, const Source *source, Staging *staging)
{
    block_move(MOVE_GATHER, block, source, staging);
}

/* Patches of dx overlap, and so are added. */
NEVER_INLINE void block_scatter(const Block *block, const Source *source, Staging *staging,
                                bool adds)
{
    if (adds)
        block_move(MOVE_ADD, block, source, staging);
    else
        block_move(MOVE_STORE, block, source, staging);
}

/* Of the weights, whose columns become the block's rows. They are transposed while they are few,
 * and then transformed in place. */
NEVER_INLINE void block_load_transposed(const Block *block, const Source *source, Staging *staging)
{
    int64_t filters = block->rows.count, columns = block->columns.count;
    begin_piece(staging, source, block->columns.first, columns);
    staging->piece.ahead = LANES * source->tensor.stride.n * (int64_t)sizeof(float);
    for (int64_t first = 0; first < filters; first += LANES)
        for (int t = 0, side = source->terms; t < depth_terms(source) * side * side; t++) {
            Extent term = {t / side / side, t / side % side, t % side};
            for (int64_t i = 0; i < min64(LANES, filters - first); i++) {
                Origin filter = {.n = block->rows.first + first + i};
                move_line(MOVE_GATHER, &staging->piece, origin_of(source, filter, term), 1, 1,
                          staging->rows[i], 0);
                round_floats(source->rounding, staging->rows[i], columns);
            }
            for (int64_t c = 0; c < columns; c += LANES)
                vec_transpose(term_row(source, block_at(block, c, first), term), block->row_pitch,
                              staging->rows[0] + c, sizeof staging->rows[0] / sizeof(float));
        }
    for (int64_t row = 0; source->plan->planes > 1 && row < columns; row++)
        for (int64_t c = 0; c < filters; c += GRID_COLUMNS)
            transform(source, block_at(block, row, c), block_at(block, row, c), staging,
                      min64(GRID_COLUMNS, filters - c), false);
}

static inline void store_tile(const Call *call, const Source *source, Origin tile, Grid grid,
                              ChannelSums *sums)
{
    Shape shape = source->tensor.shape;
    Origin corner = origin_of(source, tile, (Extent){0});
    int64_t side = source->terms;
    for (int d = 0; d < min64(depth_terms(source), shape.d - corner.d); d++)
        for (int h = 0; h < min64(side, shape.h - corner.h); h++)
            conv_store(
                call, (Span){term_row(source, grid, (Extent){d, h, 0}), grid.pitch, DTYPE_F32},
                ((corner.n * shape.d + corner.d + d) * shape.h + corner.h + h) * shape.w + corner.w,
                min64(side, shape.w - corner.w), sums);
}

/* A block of y, through conv_store. The source's channels are the call's from `first_channel`. */
NEVER_INLINE void block_store(const Block *block, const Source *source, Staging *staging,
                              const Call *whole, int64_t first_channel, ChannelSums *sums)
{
    Call call = *whole;
    Grid grid = {staging->grid, GRID_PITCH};
    for (int64_t c = 0, width; c < block->columns.count; c += width) {
        width = min64(piece_columns(source), block->columns.count - c);
        int64_t channel = first_channel + block->columns.first + c, rows = block->rows.count;
        call.out[0] = tensor_channels(whole->out[0], channel, width);
        call.in[CONV_BIAS] = tensor_channels(whole->in[CONV_BIAS], channel, width);
        int64_t step = source->plan->planes > 1 ? 1 : span_pixels_for(width);
        Origin tile = tile_at(source, block->rows.first);
        for (int64_t row = 0; row < rows; row += step, tile_advance(source, &tile)) {
            Grid planes = block_at(block, row, c);
            if (source->plan->planes == 1) {
                conv_store(&call, (Span){planes.data, block->row_pitch, DTYPE_F32},
                           block->rows.first + row, min64(step, rows - row), sums + channel);
                continue;
            }
            transform(source, grid, planes, staging, width, true);
            store_tile(&call, source, tile, grid, sums + channel);
        }
    }
}

#endif
