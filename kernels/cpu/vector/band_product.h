/* The products of a band with the kept weights. Each result channel keeps a strip of the band in
 * registers, and adds to it the source's strip under each of its weights. Going back, the same
 * loads also give those weights' gradients. */
#ifndef KERNELS_CPU_VECTOR_BAND_PRODUCT_H
#define KERNELS_CPU_VECTOR_BAND_PRODUCT_H

#include "kernels/cpu/vector/kept_weights.h"

/* Columns of a strip that fit in the registers, alone or beside those of x. */
enum { FORWARD_COLS = LANES / 2, BACKWARD_COLS = LANES / 4 };

/* Of a 1x1 filter's strip. They also divide a band that is as wide as its halo. */
enum { NARROW_COLS = 4 };

static inline int strip_cols(const Call *call)
{
    return call->op == OP_CONV_BACK_BOTH ? BACKWARD_COLS
           : is_pointwise(call)          ? NARROW_COLS
                                         : FORWARD_COLS;
}

/* The strips of a block of source channels about fill L1. */
static inline KeptWeights band_weights_in(char *memory, const Call *call, int64_t source_pitch)
{
    enum { BLOCK_VECTORS = 680 };
    Extent taps = call->attrs.window.size;
    return kept_weights_in(memory, call, source_pitch,
                           BLOCK_VECTORS /
                               ((BAND_ROWS + taps.h - 1) * (strip_cols(call) + taps.w - 1)));
}

/* Makes one convolution's results into the next one's source. */
typedef struct {
    const Call *maker, *reader;
    VecMask inside[BAND_ROWS * HALO_COLS]; /* the image; the rest is padding */
} Handover;

/* Every band here has rows of HALO_COLS. */
typedef struct {
    const KeptWeights *kept;
    int64_t cols;
    const Vec *source;
    Vec *results;
    int64_t result_pitch;
    const Handover *handover; /* or NULL */
    const Vec *x;             /* laid out as the results are */
    Vec *partial;             /* with x: it gains each weight's gradient */
} BandProduct;

/* The pixels of the next few weights. Loads whose address has only just arrived run a fifth slower.
 */
typedef struct {
    const Vec *under[WEIGHTS_AHEAD];
} AddressQueue;

ALWAYS_INLINE const Vec *address_next(AddressQueue *queue, const Vec *source, const Weight *later)
{
    const Vec *next = queue->under[0];
    for (int i = 1; i < WEIGHTS_AHEAD; i++)
        queue->under[i - 1] = queue->under[i];
    queue->under[WEIGHTS_AHEAD - 1] = (const void *)((const char *)source + later->offset);
    /* Otherwise GCC keeps the offset, and a register for each pixel's distance from it. */
    __asm__("" : "+r"(queue->under[WEIGHTS_AHEAD - 1]));
    return next;
}

ALWAYS_INLINE int strip_place(int i, int cols)
{
    return i / cols * HALO_COLS + i % cols;
}

ALWAYS_INLINE float value_or(const Tensor *rows, int row, int64_t c, float otherwise)
{
    return tensor_present(rows) ? tensor_pixel(rows, row)[c] : otherwise;
}

ALWAYS_INLINE void hand_over(const Handover *handover, int64_t c, int64_t left, Vec sums[],
                             int cols)
{
    const Call *maker = handover->maker;
    const Tensor *coeffs = &handover->reader->in[CONV_COEFFS];
    float bias = value_or(&maker->in[CONV_BIAS], 0, c, 0);
    float slope = maker->attrs.activate ? maker->attrs.slope : 1;
    float center = value_or(coeffs, COEFF_CENTER, c, 0),
          shift = value_or(coeffs, COEFF_SHIFT, c, 0);
    float scale = value_or(coeffs, COEFF_SCALE, c, 1);
#pragma GCC unroll 24
    for (int i = 0; i < BAND_ROWS * cols; i++) {
        Vec value = (vec_leak(sums[i] + bias, sums[i] + bias, slope) - center) * scale + shift;
        sums[i] = (Vec)((VecMask)value & handover->inside[left + strip_place(i, cols)]);
    }
}

ALWAYS_INLINE void add_weight(Vec sums[], const Vec *under, float weight, const Vec xs[],
                              Vec *partial, int cols, bool has_x)
{
    enum { CHAINS = LANES / 8 };
    Vec value = vec_splat(weight), chains[2] = {has_x ? *partial : (Vec){0}};
#pragma GCC unroll 24
    for (int i = 0; i < BAND_ROWS * cols; i++) {
        Vec pixel = under[strip_place(i, cols)];
        if (has_x)
            VEC_KEEP_IN_REGISTER(pixel);
        sums[i] += value * pixel;
        if (has_x)
            chains[CHAINS > 1 && i % 2] += xs[i] * pixel;
    }
    if (has_x)
        *partial = CHAINS > 1 ? chains[0] + chains[1] : chains[0];
}

ALWAYS_INLINE void multiply_strip(const BandProduct *band, int64_t block, int64_t left,
                                  Lookahead *ahead, Vec *partial, int cols, bool has_x)
{
    const KeptWeights *kept = band->kept;
    const Weight *first = kept->weights + block * kept->block_weights, *weight = first;
    const int32_t *ends = kept->ends + block * kept->results;
    const Handover *handover = !has_x && block == kept->blocks - 1 ? band->handover : NULL;
    const Vec *source = band->source + left;
    AddressQueue queue = {0};
    for (int i = 0; i < WEIGHTS_AHEAD; i++)
        address_next(&queue, source, first + i);
    for (int64_t c = 0, at = left; c < kept->results; c++, at += band->result_pitch) {
        lookahead_turn(ahead);
        const Weight *end = first + ends[c];
        if (block > 0 && weight == end && !handover)
            continue;
        Vec sums[BAND_ROWS * FORWARD_COLS], xs[BAND_ROWS * FORWARD_COLS];
        Vec *result = band->results + at;
#pragma GCC unroll 24
        for (int i = 0; i < BAND_ROWS * cols; i++) {
            sums[i] = block == 0 ? (Vec){0} : result[strip_place(i, cols)];
            xs[i] = has_x ? band->x[at + strip_place(i, cols)] : (Vec){0};
        }
        for (; weight < end; weight++)
            add_weight(sums, address_next(&queue, source, weight + WEIGHTS_AHEAD), weight->value,
                       xs, has_x ? partial++ : NULL, cols, has_x);
        if (handover)
            hand_over(handover, c, left, sums, cols);
#pragma GCC unroll 24
        for (int i = 0; i < BAND_ROWS * cols; i++)
            result[strip_place(i, cols)] = sums[i];
    }
}

/* Each is a function apart, so that its loops have all the registers. */
NEVER_INLINE void multiply_wide_strip(const BandProduct *band, int64_t block, int64_t left,
                                      Lookahead *ahead)
{
    multiply_strip(band, block, left, ahead, NULL, FORWARD_COLS, false);
}

NEVER_INLINE void multiply_narrow_strip(const BandProduct *band, int64_t block, int64_t left,
                                        Lookahead *ahead)
{
    multiply_strip(band, block, left, ahead, NULL, NARROW_COLS, false);
}

NEVER_INLINE void multiply_strip_and_x(const BandProduct *band, int64_t block, int64_t left,
                                       Lookahead *ahead, int64_t first_weight)
{
    multiply_strip(band, block, left, ahead, band->partial + first_weight, BACKWARD_COLS, true);
}

/* Fetching waits for the last blocks that can hide it, as a wide layer's earlier ones would push
 * the lines out of L2 again. Returns the first of them. */
static inline int64_t schedule_fetches(Lookahead *ahead, const KeptWeights *kept, int64_t strips)
{
    enum { LINES_A_TURN = 24 };
    int64_t turns_each = kept->results * strips;
    int64_t blocks = min64(kept->blocks, divide_up(ahead->count, LINES_A_TURN * turns_each));
    lookahead_spread(ahead, blocks * turns_each);
    return kept->blocks - blocks;
}

/* `ahead` may be NULL. */
static inline void band_multiply(const BandProduct *band, Lookahead *ahead)
{
    const KeptWeights *kept = band->kept;
    int cols = strip_cols(kept->call);
    int64_t first_fetching = ahead ? schedule_fetches(ahead, kept, band->cols / cols) : 0;
    for (int64_t block = 0, first = 0; block < kept->blocks;
         first += kept_in_block(kept, block++)) {
        Lookahead *due = block < first_fetching ? NULL : ahead;
        for (int64_t left = 0; left < band->cols; left += cols)
            if (band->x)
                multiply_strip_and_x(band, block, left, due, first);
            else if (cols == NARROW_COLS)
                multiply_narrow_strip(band, block, left, due);
            else
                multiply_wide_strip(band, block, left, due);
    }
}

#endif
