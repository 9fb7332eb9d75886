/* Which calls go to winograd.h, which to conv_blocks.c, and there by which method. */
#ifndef KERNELS_CPU_VECTOR_CONV_CHOICE_H
#define KERNELS_CPU_VECTOR_CONV_CHOICE_H

#include "kernels/cpu/blocking.h"
#include "kernels/cpu/vector/vec.h"

/* Whether the window is 2-D and square, with stride 1 and equal padding that is less than its side.
 * Without "same" padding, the tiles of a small image lie largely beyond its edge. */
static inline bool winograd_suits_window(const Call *call)
{
    enum { LEAST_SIDE = 16 };
    Window window = call->attrs.window;
    int taps = window.size.h, pad = window.pad.h;
    int64_t y_side = conv_operand(call, MATRIX_Y)->shape.w, x_side = y_side + taps - 1 - 2L * pad;
    if (window.size.w != taps || window.pad.w != pad || pad >= taps)
        return false;
    window.pad.h = window.pad.w = taps / 2;
    return window_is_same_2d(&window) && (pad == taps / 2 || max64(x_side, y_side) >= LEAST_SIDE);
}

static inline bool winograd_can_run(const Call *call)
{
    /* Below these, the transforms cost too much. */
    enum { LEAST_CHANNELS = 2, LEAST_WEIGHTS = 200, LEAST_PIXELS = 128 };
    const Window *window = &call->attrs.window;
    const Tensor *filter =
        call->op == OP_CONV_BACK_WEIGHTS ? &call->out[0] : &call->in[CONV_WEIGHTS];
    Shape image = call->in[call->op == OP_CONV ? CONV_X : CONV_DY].shape;
    return winograd_suits_window(call) && (window->size.h == 5 || window->size.h == 3) &&
           tensor_is_packed(filter) && min64(filter->shape.n, filter->shape.c) >= LEAST_CHANNELS &&
           shape_elements(filter->shape) >= LEAST_WEIGHTS &&
           vec_suits(call, call->op == OP_CONV ? filter->shape.n : filter->shape.c, 1) &&
           shape_pixels(image) >= LEAST_PIXELS && !call_has_halves(call);
}

/* These products round about ten times as much as direct ones. That can tip a ReLU, which matters
 * in a layer of few pixels; and there is little to save there. So for those they are only a rival.
 */
static inline bool winograd_is_best(const Call *call)
{
    enum { MANY_PIXELS = 4096 };
    return winograd_can_run(call) &&
           shape_pixels(call->in[call->op == OP_CONV ? CONV_X : CONV_DY].shape) >= MANY_PIXELS;
}

static inline bool winograd_is_rival(const Call *call)
{
    return winograd_can_run(call) && !winograd_is_best(call);
}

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
    bool has_tiles = window_is_same_2d(&call->attrs.window) || winograd_is_best(call);
    return blocks_can_run(call) &&
           (!has_tiles || y.h * y.w == 1 || (filter.h == 3 && (many_filters || wastes_tiles)));
}

/* A gradient tips no ReLU, so fewer pixels will do. */
static inline bool winograd_suits_both(const Call *call)
{
    enum { LEAST_PIXELS = 256 };
    Call alone = {OP_CONV_BACK_WEIGHTS, call->attrs,
                  .in = {[CONV_X] = call->in[CONV_X], [CONV_DY] = call->in[CONV_DY]},
                  .out = {call->out[BOTH_DWEIGHTS]}};
    return winograd_can_run(call) && winograd_can_run(&alone) && !blocks_are_best(&alone) &&
           shape_pixels(call->in[CONV_DY].shape) >= LEAST_PIXELS;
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
