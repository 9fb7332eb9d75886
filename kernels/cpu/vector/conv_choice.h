/* Which calls go to conv_blocks.c, and by which method. */
#ifndef KERNELS_CPU_VECTOR_CONV_CHOICE_H
#define KERNELS_CPU_VECTOR_CONV_CHOICE_H

#include "kernels/cpu/blocking.h"
#include "kernels/cpu/vector/vec.h"

static inline bool blocks_can_run(const Call *call)
{
    const Tensor *weights = conv_operand(call, MATRIX_W);
    return !tensor_present(&call->in[CONV_COEFFS]) && tensor_is_packed(weights) &&
           vec_suits(call, weights->shape.n, 1) && vec_suits(call, weights->shape.c, 1);
}

/* winograd.h and conv_tile.h are faster on what they can run, but for linear layers and two kinds
 * of 3x3 layer. Their filters may be too many to rearrange at once, or their images may waste most
 * of a tile. VGG's fixed filters are of neither kind, so that its stored runs still repeat. */
static inline bool blocks_are_best(const Call *call)
{
    enum { NARROW = 64, WIDE = 256, SMALL_SIDE = 8, FEW_PIXELS = 4096 };
    Shape filter = conv_operand(call, MATRIX_W)->shape, y = conv_operand(call, MATRIX_Y)->shape;
    int64_t channels = min64(filter.n, filter.c);
    bool many_filters =
        call->attrs.weights_are_parameters &&
        channels > (shape_pixels(y) < FEW_PIXELS || call_has_halves(call) ? NARROW : WIDE);
    bool wastes_tiles = max64(filter.n, filter.c) <= NARROW && channels >= NARROW / 2 &&
                        y.w <= SMALL_SIDE && !call_has_halves(call);
    return blocks_can_run(call) && (!window_is_same_2d(&call->attrs.window) || y.h * y.w == 1 ||
                                    (filter.h == 3 && (many_filters || wastes_tiles)));
}

static inline bool winograd_blocks_can_run(const Call *call)
{
    return blocks_can_run(call) && !call_has_halves(call) && blocking_has_winograd(call);
}

static inline bool winograd_blocks_are_best(const Call *call)
{
    return winograd_blocks_can_run(call) && blocks_are_best(call) &&
           blocking_choose(call, METHODS_ALL, 1, 2 * LANES).planes > 1;
}

static inline bool winograd_blocks_are_rival(const Call *call)
{
    return winograd_blocks_can_run(call) && !winograd_blocks_are_best(call);
}

#endif
