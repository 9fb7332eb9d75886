/* What our convolution kernels share. They serve 2-D, stride-1 convolutions with "same" padding.
 *
 * A thread takes its rows a tile at a time. It first copies the tile's input, with its halo, into
 * a packed buffer, applying the norm and writing the padding on the way. In that buffer the taps
 * of one kernel row and their channels are one contiguous run, so the inner loops are plain matrix
 * products with no edge cases, whatever the channel count. */
#ifndef KERNELS_CPU_VECTOR_CONV_TILE_H
#define KERNELS_CPU_VECTOR_CONV_TILE_H

#include "kernels/cpu/vector/rows.h"

/* The block of results held in registers: 6 x 2 accumulators, 2 loaded vectors and a broadcast
 * fill AVX2's 16 registers, and give 12 multiply-adds for every 8 loads. */
enum { BLOCK_ROWS = 6, BLOCK_CHANNELS = 2 * LANES };

/* A block that is one vector wide needs this many rows to hide the latency of a multiply-add. */
enum { NARROW_BLOCK_ROWS = 8 };

typedef struct {
    Shape source; /* the tensor that is copied with its halo */
    Extent kernel;
    int64_t rows, cols; /* of the largest tile */
    int64_t run;        /* floats under one kernel row */
    int64_t halo_pitch; /* floats from one halo row to the next */
} Tiling;

typedef struct {
    int64_t plane, top, left, rows, cols;
} Tile;

static inline bool conv_accepts(const Call *call)
{
    const Tensor *filter =
        call->op == OP_CONV_BACK_WEIGHTS ? &call->out[0] : &call->in[CONV_WEIGHTS];
    return window_is_same_2d(&call->attrs.window) &&
           vec_suits(call, call->op == OP_CONV_BACK_DATA ? filter->shape.c : filter->shape.n,
                     call->op == OP_CONV_BACK_WEIGHTS ? 2 : 1);
}

static inline Tiling tiling_for(Shape source, Extent kernel, int64_t result_channels)
{
    /* A tall tile copies less halo, and should stay in L2. With no halo, stay in L1. */
    int64_t budget_floats = kernel.h > 1 ? 64 * 1024 : 4 * 1024;
    if (kernel.h * kernel.w == 1) /* where rows mean nothing, tiles follow each other in memory */
        budget_floats = source.w > SPAN_PIXELS ? 1 : budget_floats;
    Tiling tiling = {.source = source, .kernel = kernel, .run = kernel.w * source.c};
    tiling.cols = divide_up(source.w, divide_up(source.w, SPAN_PIXELS));
    tiling.halo_pitch = (tiling.cols + kernel.w - 1) * source.c;
    int64_t row_floats = tiling.halo_pitch + tiling.cols * result_channels;
    tiling.rows = max64(1, min64(source.h, budget_floats / row_floats));
    return tiling;
}

/* The weight gradient reads up to a block past the last tap, and discards what comes of it. */
static inline size_t tiling_halo_bytes(const Tiling *tiling)
{
    return part_bytes((tiling->rows + tiling->kernel.h - 1) * tiling->halo_pitch +
                          NARROW_BLOCK_ROWS,
                      sizeof(float));
}

/* Steps through the part's rows; start with a zeroed tile. False after the last one. */
static inline bool tile_next(const Tiling *tiling, Part part, Tile *tile)
{
    Shape shape = tiling->source;
    tile->left += tile->cols;
    if (tile->rows == 0 || tile->left == shape.w) {
        int64_t row = tile->rows ? tile->plane * shape.h + tile->top + tile->rows : part.first;
        if (row == part.end)
            return false;
        *tile = (Tile){.plane = row / shape.h, .top = row % shape.h};
        tile->rows = min64(tiling->rows, min64(shape.h - tile->top, part.end - row));
    }
    tile->cols = min64(tiling->cols, shape.w - tile->left);
    return true;
}

/* The first pixel of one of a tile's rows. */
ALWAYS_INLINE int64_t tile_pixel(const Tiling *tiling, const Tile *tile, int64_t row)
{
    Shape shape = tiling->source;
    return (tile->plane * shape.h + tile->top + row) * shape.w + tile->left;
}

static inline void tile_copy_halo(const Tiling *tiling, const Tile *tile, const Tensor *source,
                                  const Tensor *coeffs, DType multiply_in, float *halo)
{
    Shape shape = source->shape;
    int64_t pad_h = tiling->kernel.h / 2, pad_w = tiling->kernel.w / 2;
    int64_t left = tile->left - pad_w, right = tile->left + tile->cols + pad_w;
    int64_t first = max64(left, 0), end = min64(right, shape.w);
    for (int64_t row = 0; row < tile->rows + 2 * pad_h; row++) {
        float *line = halo + row * tiling->halo_pitch;
        int64_t h = tile->top + row - pad_h;
        bool inside = h >= 0 && h < shape.h;
        if (!inside || first != left || end != right)
            memset(line, 0, (size_t)((right - left) * shape.c) * sizeof(float));
        if (inside)
            span_normalize((Span){line + (first - left) * shape.c, shape.c, DTYPE_F32},
                           span_of(source, (tile->plane * shape.h + h) * shape.w + first),
                           end - first, shape.c, coeffs);
        round_floats(multiply_in, line, (right - left) * shape.c);
    }
}

#endif
