/* Which calls skip their zeros. The choice is by shape and density alone, so that runs repeat.
 *
 * Costs are for a pixel, in the time of one lane of a multiply-add, and were fitted to timings with
 * AVX2 and AVX-512. Moving a channel takes as long with either, so its cost goes with LANES. */
#ifndef KERNELS_CPU_VECTOR_SPARSE_CHOICE_H
#define KERNELS_CPU_VECTOR_SPARSE_CHOICE_H

#include "kernels/cpu/vector/conv_choice.h"
#include "kernels/cpu/vector/gangs.h"
#include "kernels/pair.h"

typedef struct {
    double weight, channel;
} Rates;

/* It bounds the scratch, which therefore does not depend on the density. */
static inline int64_t sparse_most_kept(const Call *call)
{
    return shape_elements(call->in[CONV_WEIGHTS].shape) / 3;
}

static inline bool sparse_can_run(const Call *call)
{
    Window window = call->attrs.window;
    int64_t kept = call->attrs.kept_weights;
    return kept > 0 && kept <= sparse_most_kept(call) && window.size.d == 1 && window.pad.d == 0 &&
           window.stride.d == 1 && window.stride.h == 1 && window.stride.w == 1 &&
           max64(window.size.h, window.size.w) <= MAX_SPARSE_TAPS && window.pad.h < window.size.h &&
           window.pad.w < window.size.w && !call_has_halves(call) &&
           tensor_is_packed(&call->in[CONV_WEIGHTS]) &&
           (call->op != OP_CONV_BACK_BOTH || tensor_present(&call->in[CONV_HELD]));
}

static inline double dense_cost(const Call *call)
{
    /* Each is for one direction, and then for both gradients. */
    static const Rates DIRECT[] = {{1, 0.7}, {2, 1.4}};
    static const Rates WINOGRAD_3[] = {{0.19, 2.6}, {0.45, 4.3}};
    static const Rates WINOGRAD_5[] = {{0.15, 3.6}, {0.35, 4.7}};
    Shape filter = call->in[CONV_WEIGHTS].shape;
    bool both = call->op == OP_CONV_BACK_BOTH;
    bool is_winograd =
        both ? filter.h > 1 : winograd_is_best(call) || winograd_blocks_are_best(call);
    Rates rates = (!is_winograd ? DIRECT : filter.h == 5 ? WINOGRAD_5 : WINOGRAD_3)[both];
    return rates.weight * (double)shape_elements(filter) +
           rates.channel * (double)((filter.n + filter.c) * LANES);
}

static inline double sparse_cost(const Call *call)
{
    static const Rates RATES[] = {{1.15, 1.3}, {2.15, 1.2}};
    static const double MEMORY_RATES[] = {2.2, 5}, LISTING_RATE = 3, SKIPPING_RATE = 0.025;
    Shape filter = call->in[CONV_WEIGHTS].shape;
    Gangs gangs = gangs_for(call, 1);
    bool both = call->op == OP_CONV_BACK_BOTH;
    int64_t sources = round_up(call->op == OP_CONV ? filter.c : filter.n, LANES);
    int64_t results = round_up(gangs.result.c, LANES), rows = gangs.bands * BAND_ROWS;
    double moved = (double)(sources * (CELL_COLS + gangs.halo.w) * (rows + gangs.halo.h)) /
                       (double)(CELL_COLS * rows) +
                   (double)results * (both ? 2.5 : 1);
    double weights = (double)shape_elements(filter);
    double work = RATES[both].weight * (double)call->attrs.kept_weights + SKIPPING_RATE * weights +
                  RATES[both].channel * LANES * moved;
    double each = fmax(work, MEMORY_RATES[both] * (double)((sources + results) * LANES));
    return (each * (double)(gangs.count * rows * CELL_COLS) + LISTING_RATE * weights) * LANES /
           (double)shape_pixels(gangs.result);
}

static inline bool is_pointwise(const Call *call)
{
    return window_is_same_2d(&call->attrs.window) &&
           call->attrs.window.size.h * call->attrs.window.size.w == 1;
}

/* Where the two are close, the costs err toward the dense kernel. */
static inline bool sparse_is_best(const Call *call)
{
    return sparse_can_run(call) && !is_pointwise(call) && sparse_cost(call) < dense_cost(call);
}

/* It pads no cells and has no halo, so it gains on all but the smallest and densest layers. */
static inline bool sparse_1x1_is_best(const Call *call)
{
    enum { LEAST_PIXELS = 512 };
    Shape filter = call->in[CONV_WEIGHTS].shape;
    return sparse_can_run(call) && is_pointwise(call) && min64(filter.n, filter.c) >= LANES &&
           4 * call->attrs.kept_weights <= shape_elements(filter) &&
           shape_pixels(conv_operand(call, MATRIX_Y)->shape) >= LEAST_PIXELS;
}

/* Within a pair the 1x1 half moves no more channels than the other would have, so only its products
 * count. Those are made for the halo too. */
static inline bool sparse_pair_is_best(const Call *pair)
{
    static const double WEIGHT_RATE = 3;
    Call halves[2];
    pair_split(pair, halves);
    int other = is_pointwise(&halves[0]);
    const Call *pointwise = &halves[!other];
    return is_pointwise(pointwise) && tensor_is_packed(&pointwise->in[CONV_WEIGHTS]) &&
           !call_has_halves(pair) && sparse_is_best(&halves[other]) &&
           WEIGHT_RATE * (double)pointwise->attrs.kept_weights < dense_cost(pointwise);
}

#endif
