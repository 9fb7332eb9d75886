/* The gradients of the kept weights. Each part sums a vector for each weight, in the order of the
 * lists, and the parts' sums are then added in order. */
#ifndef KERNELS_CPU_VECTOR_KEPT_GRADIENTS_H
#define KERNELS_CPU_VECTOR_KEPT_GRADIENTS_H

#include <assert.h>

#include "kernels/cpu/vector/kept_weights.h"

typedef struct {
    const KeptWeights *kept;
    const PartSums *parts;
    size_t vectors_at;    /* in a part's scratch */
    int64_t bias_sums_at; /* among a part's ChannelSums */
} KeptGradients;

static inline size_t kept_gradients_bytes(const Call *call)
{
    return part_bytes(call->op == OP_CONV_BACK_BOTH ? sparse_most_kept(call) : 0, sizeof(Vec));
}

static inline int64_t kept_gradients_count(const KeptWeights *kept)
{
    int64_t count = 0;
    for (int64_t block = 0; kept->call->op == OP_CONV_BACK_BOTH && block < kept->blocks; block++)
        count += kept_in_block(kept, block);
    assert(count <= sparse_most_kept(kept->call));
    return count;
}

static inline Vec *kept_gradients_begin(const KeptWeights *kept, float *vectors)
{
    return memset(vectors, 0, (size_t)kept_gradients_count(kept) * sizeof(Vec));
}

/* The part sums its own lanes, so that other cores have less to fetch. */
static inline void kept_gradients_end(const KeptWeights *kept, Vec *vectors)
{
    for (int64_t i = 0, count = kept_gradients_count(kept); i < count; i++)
        ((float *)vectors)[i] = vec_sum(vectors[i]);
}

/* An item is a kept weight. */
static inline void kept_gradients_combine(const void *context, Part part)
{
    const KeptGradients *job = context;
    const KeptWeights *kept = job->kept;
    float *dweights = kept->call->out[BOTH_DWEIGHTS].data;
    for (int64_t block = 0, first = 0; first < part.end; first += kept_in_block(kept, block++)) {
        int64_t begin = max64(first, part.first);
        int64_t end = min64(first + kept_in_block(kept, block), part.end);
        const int32_t *places = kept->places + block * kept->block_weights;
        FOR_EACH_CHANNEL_GROUP (i, lanes, end - begin) {
            Vec totals = part_floats_total(job->parts, job->vectors_at, begin + i);
            for (int64_t lane = 0; lane < lanes; lane++)
                dweights[places[begin - first + i + lane]] = totals[lane];
        }
    }
}

/* Also stores the bias's gradient. */
static inline void kept_gradients_store(const Backend *backend, const KeptGradients *job)
{
    const KeptWeights *kept = job->kept;
    const Call *call = kept->call;
    if (call->op != OP_CONV_BACK_BOTH)
        return;
    const Tensor *dweights = &call->out[BOTH_DWEIGHTS], *dbias = &call->out[BOTH_DBIAS];
    memset(dweights->data, 0, (size_t)shape_elements(dweights->shape) * sizeof(float));
    parallel_for(backend, kept_gradients_count(kept), job->parts->parts, kept_gradients_combine,
                 job);
    for (int64_t c = 0; tensor_present(dbias) && c < kept->sources; c++)
        tensor_pixel(dbias, 0)[c] = (float)part_sums_total(job->parts, job->bias_sums_at + c).plain;
}

#endif
