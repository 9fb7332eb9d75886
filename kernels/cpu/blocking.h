/* How vector/conv_blocks.c cuts up a convolution.
 *
 * Any convolution is a product of matrices. X has a row for each output pixel, which is the patch
 * of the input under it; W has one for each filter; and Y = X W'. The gradients are X = Y W and
 * W = Y' X. With Winograd's method a row stands for a tile of pixels, and there is one such product
 * for each of several planes. A stride of s then makes the filter s times shorter, over patches of
 * s pixels each way. */
#ifndef KERNELS_CPU_BLOCKING_H
#define KERNELS_CPU_BLOCKING_H

#include "kernels/kernel.h"

/* The matrices' dimensions. Each matrix lacks one, and takes its number. */
typedef enum { DIM_TILES, DIM_FILTERS, DIM_PATCH, DIMS } Dim;
typedef enum { MATRIX_W = DIM_TILES, MATRIX_X = DIM_FILTERS, MATRIX_Y = DIM_PATCH } Matrix;

static inline Dim matrix_rows(Matrix matrix)
{
    return matrix == MATRIX_W ? DIM_FILTERS : DIM_TILES;
}

static inline Dim matrix_columns(Matrix matrix)
{
    return matrix == MATRIX_Y ? DIM_FILTERS : DIM_PATCH;
}

enum { MAX_BLOCK_SIDE = 512 };

/* Along each axis of the filter. The direct method has 1 for both. */
typedef struct {
    int results, taps;
} Method;

typedef struct {
    Dim rows, columns, depth; /* of the product. Its result is the matrix that lacks the depth. */
    Method method;
    int points, planes;
    bool deep;           /* whether the filter has depth */
    Extent tiles, patch; /* in an image; in pixels */
    int64_t block[DIMS];

    /* Each thread has a range of the tiles and one of the channels: y's, or else x's. */
    int tile_parts, channel_parts;
    bool splits_filters;
    /* Tiles of dx overlap. In two rounds, neighbouring threads keep half their range apart. */
    int rounds;
} Blocking;

static inline int64_t extent_volume(Extent extent)
{
    return (int64_t)extent.d * extent.h * extent.w;
}

/* The call's operand that a matrix is made from, or goes to. */
const Tensor *conv_operand(const Call *call, Matrix matrix);

bool blocking_has_winograd(const Call *call);

typedef enum { METHODS_DIRECT = 1, METHODS_WINOGRAD = 2, METHODS_ALL = 3 } Methods;

/* The one that should take least time, by a count of its cycles. Channels are shared out, and
 * columns cut, in multiples of `panel`. */
Blocking blocking_choose(const Call *call, Methods methods, int threads, int panel);

#endif
