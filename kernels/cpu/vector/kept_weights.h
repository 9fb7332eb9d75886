/* A filter's kept weights, listed in the order that the sparse kernels take them. Each call lists
 * them anew, since training changes their values. */
#ifndef KERNELS_CPU_VECTOR_KEPT_WEIGHTS_H
#define KERNELS_CPU_VECTOR_KEPT_WEIGHTS_H

#include "kernels/cpu/vector/sparse_choice.h"

/* The products read this far past the end of a list. */
enum { WEIGHTS_AHEAD = 3 };

typedef struct {
    int32_t offset; /* of its pixels in the source's band, in bytes */
    float value;
} Weight;

typedef struct {
    const Call *call;
    int64_t sources, results;
    int64_t source_pitch;                          /* in vectors, from channel to channel */
    int64_t block_channels, blocks, block_weights; /* a block has room for all its weights */
    Weight *weights;                               /* [block][result][as many as are kept] */
    int32_t *places;                               /* beside those, where each is in the filter */
    int32_t *ends;                                 /* [block][result] */
    uint32_t *taps; /* [output channel][input channel], a bit for each that is kept */
    size_t bytes;   /* of those four */
} KeptWeights;

/* `memory` may be NULL, to learn how much is needed. The source's channels are listed in blocks of
 * at most `most_in_block`. */
static inline KeptWeights kept_weights_in(char *memory, const Call *call, int64_t source_pitch,
                                          int64_t most_in_block)
{
    Shape filter = call->in[CONV_WEIGHTS].shape;
    bool forward = call->op == OP_CONV;
    KeptWeights kept = {call, forward ? filter.c : filter.n, forward ? filter.n : filter.c,
                        .source_pitch = source_pitch};
    kept.blocks = divide_up(kept.sources, most_in_block);
    kept.block_channels = divide_up(kept.sources, kept.blocks);
    kept.block_weights = kept.block_channels * filter.h * filter.w * kept.results + WEIGHTS_AHEAD;

    size_t places_at = part_bytes(kept.blocks * kept.block_weights, sizeof(Weight));
    size_t ends_at = places_at + part_bytes(kept.blocks * kept.block_weights, sizeof(int32_t));
    size_t taps_at = ends_at + part_bytes(kept.blocks * kept.results, sizeof(int32_t));
    kept.bytes = taps_at + part_bytes(filter.n * filter.c, sizeof(uint32_t));
    if (memory) {
        kept.weights = (void *)memory;
        kept.places = (void *)(memory + places_at);
        kept.ends = (void *)(memory + ends_at);
        kept.taps = (void *)(memory + taps_at);
    }
    return kept;
}

static inline int64_t kept_in_block(const KeptWeights *kept, int64_t block)
{
    return kept->ends[(block + 1) * kept->results - 1];
}

/* An item is an output channel. A weight that is not held needs its gradient even while it is zero.
 */
static inline void mark_kept_taps(const void *context, Part part)
{
    const KeptWeights *kept = context;
    bool zero_is_kept = kept->call->op == OP_CONV_BACK_BOTH;
    const Tensor *marks = &kept->call->in[zero_is_kept ? CONV_HELD : CONV_WEIGHTS];
    int64_t channels = marks->shape.c, taps = marks->shape.h * marks->shape.w;
    for (int64_t n = part.first; n < part.end; n++)
        FOR_EACH_CHANNEL_GROUP (c, lanes, channels) {
            VecMask bits = {0};
            for (int64_t tap = 0; tap < taps; tap++) {
                VecMask mark = (VecMask)row_load(marks, (int)(n * taps + tap), c, lanes);
                bits |= ((mark & INT32_MAX) == 0) & (1 << tap);
            }
            bits ^= zero_is_kept ? 0 : (1 << taps) - 1;
            memcpy(kept->taps + n * channels + c, &bits, (size_t)lanes * sizeof(uint32_t));
        }
}

/* An item is a block. Going back, the filter is turned by half a circle. */
static inline void list_kept_weights(const void *context, Part part)
{
    const KeptWeights *kept = context;
    Shape filter = kept->call->in[CONV_WEIGHTS].shape;
    const float *values = kept->call->in[CONV_WEIGHTS].data;
    bool forward = kept->call->op == OP_CONV;
    int64_t taps = filter.h * filter.w, offsets[MAX_SPARSE_TAPS * MAX_SPARSE_TAPS] = {0};
    for (int64_t tap = 0; tap < taps; tap++)
        offsets[forward ? tap : taps - 1 - tap] = tap / filter.w * HALO_COLS + tap % filter.w;
    for (int64_t block = part.first; block < part.end; block++) {
        Weight *weights = kept->weights + block * kept->block_weights;
        int32_t *places = kept->places + block * kept->block_weights, count = 0;
        int64_t end = min64((block + 1) * kept->block_channels, kept->sources);
        for (int64_t result = 0; result < kept->results; result++) {
            for (int64_t source = block * kept->block_channels; source < end; source++) {
                int64_t n = forward ? result : source, c = forward ? source : result;
                for (uint32_t bits = kept->taps[n * filter.c + c]; bits; bits &= bits - 1) {
                    int tap = __builtin_ctz(bits);
                    int64_t offset = source * kept->source_pitch + offsets[tap];
                    places[count] = (int32_t)((n * taps + tap) * filter.c + c);
                    weights[count] =
                        (Weight){(int32_t)offset * (int32_t)sizeof(Vec), values[places[count]]};
                    count++;
                }
            }
            kept->ends[block * kept->results + result] = count;
        }
        memset(weights + count, 0, WEIGHTS_AHEAD * sizeof *weights);
    }
}

static inline void kept_weights_list(const Backend *backend, const KeptWeights *kept)
{
    Shape filter = kept->call->in[CONV_WEIGHTS].shape;
    parallel_for(backend, filter.n, filter.h * filter.w * filter.c / LANES, mark_kept_taps, kept);
    parallel_for(backend, kept->blocks, kept->block_weights, list_kept_weights, kept);
}

#endif
