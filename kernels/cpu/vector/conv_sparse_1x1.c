/* 1x1 convolution and its gradients in fp32, with work only for the weights that are kept.
 *
 * There are so few products that a band of gangs.h would spend its time going to L2 and back. So a
 * thread takes a chunk of adjacent pixels, turns it to [channel][pixel], and turns the results
 * back. */
#include "kernels/cpu/vector/kept_gradients.h"

enum { CHUNK = 32, CHUNK_VECTORS = CHUNK / LANES };

/* Results between two turns of the lookahead, which take about as long as a transposition. */
enum { RESULTS_A_TURN = 4 };

typedef struct {
    const Call *call;
    KeptWeights kept;
    int64_t pixels;
    int64_t sources, results;                 /* channels, padded to whole vectors */
    size_t source_at, results_at, partial_at; /* in a part's scratch, after its sums */
    PartSums sums;
} ChunkJob;

static ChunkJob chunk_job(const Backend *backend, const Call *call, char *scratch)
{
    ChunkJob job = {call, kept_weights_in(scratch, call, CHUNK_VECTORS, INT32_MAX),
                    .pixels = shape_pixels(conv_operand(call, MATRIX_Y)->shape)};
    job.sources = round_up(job.kept.sources, LANES);
    job.results = round_up(job.kept.results, LANES);
    job.source_at = part_bytes(job.results + job.sources, sizeof(ChannelSums));
    job.results_at =
        job.source_at + part_bytes(CHUNK * max64(job.sources, job.results), sizeof(float));
    job.partial_at = job.results_at + part_bytes(CHUNK * job.results, sizeof(float));
    job.sums = (PartSums){
        scratch ? scratch + job.kept.bytes + PART_GAP_BYTES : NULL,
        job.partial_at + kept_gradients_bytes(call) + PART_GAP_BYTES,
        parallel_parts(backend, divide_up(job.pixels, CHUNK), CHUNK * (job.sources + job.results))};
    return job;
}

static bool prepare(Backend *backend, const Call *call, Plan *plan)
{
    ChunkJob job = chunk_job(backend, call, NULL);
    plan->scratch_bytes =
        job.kept.bytes + PART_GAP_BYTES + (size_t)job.sums.parts * job.sums.bytes_each;
    return true;
}

typedef struct {
    const Call *call;
    int64_t first, count; /* pixels */
    Lookahead *ahead;
} Chunk;

/* Pixels past the first `count` are zero. Returns each channel's sum. */
ALWAYS_INLINE Vec load_turned_group(LoadKind kind, int64_t lanes, const Chunk *chunk, int64_t count,
                                    const Tensor *source, int64_t c, Vec *to)
{
    const Tensor *companion = load_companion(chunk->call, kind, source);
    LoadTerms terms = load_terms(chunk->call, kind, c, lanes);
    const float *from = tensor_pixel(source, chunk->first) + c;
    const float *beside = tensor_pixel(companion, chunk->first) + c;
    int64_t step = source->stride.w, beside_step = companion->stride.w;
    Vec sums[2] = {0};
    for (int64_t v = 0; v < CHUNK_VECTORS; v++) {
        lookahead_turn(chunk->ahead);
        Vec square[LANES];
#pragma GCC unroll 16
        for (int64_t i = 0; i < LANES; i++) {
            int64_t p = v * LANES + i;
            square[i] = count == CHUNK || p < count ? load_through(kind, &terms, from + p * step,
                                                                   beside + p * beside_step, lanes)
                                                    : (Vec){0};
            sums[i % 2] += square[i];
        }
        vec_transpose_rows(square);
#pragma GCC unroll 16
        for (int64_t i = 0; i < LANES; i++)
            to[(c + i) * CHUNK_VECTORS + v] = square[i];
    }
    return sums[0] + sums[1];
}

/* Adds each channel's sum to `sums`, unless that is NULL. */
NEVER_INLINE void load_turned(const Chunk *chunk, ConvInput slot, Vec *to, ChannelSums *sums)
{
    const Tensor *source = &chunk->call->in[slot];
    LoadKind kind = load_kind(chunk->call, slot);
    FOR_EACH_CHANNEL_GROUP (c, lanes, source->shape.c) {
        Vec sum =
            chunk->count == CHUNK
                ? LOAD_DISPATCH(load_turned_group, kind, lanes, LANES, chunk, CHUNK, source, c, to)
                : load_turned_group(kind, lanes, chunk, chunk->count, source, c, to);
        if (sums)
            channel_sums_add(sums + c, sum, (Vec){0}, LANES);
    }
}

/* With `has_x`, `results` holds x at first, and each weight's `partial` gains its gradient. */
ALWAYS_INLINE void multiply_chunk(const KeptWeights *kept, const Vec *source, Vec *results,
                                  Vec *partial, Lookahead *ahead, bool has_x)
{
    const Weight *first = kept->weights, *weight = first;
    const int32_t *ends = kept->ends;
    for (int64_t c = 0, count = kept->results; c < count; c++, results += CHUNK_VECTORS) {
        if (c % RESULTS_A_TURN == 0)
            lookahead_turn(ahead);
        Vec sums[CHUNK_VECTORS] = {0}, xs[CHUNK_VECTORS] = {0};
        for (int i = 0; has_x && i < CHUNK_VECTORS; i++)
            xs[i] = results[i];
        for (const Weight *end = first + ends[c]; weight < end; weight++) {
            const Vec *under = (const void *)((const char *)source + weight->offset);
            Vec gradient = has_x ? *partial : (Vec){0};
            for (int i = 0; i < CHUNK_VECTORS; i++) {
                sums[i] += weight->value * under[i];
                gradient += xs[i] * under[i];
            }
            if (has_x)
                *partial++ = gradient;
        }
        for (int i = 0; i < CHUNK_VECTORS; i++)
            results[i] = sums[i];
    }
}

/* By way of `raw`. */
static void store_turned(const Chunk *chunk, const Vec *results, int64_t channels, float *raw,
                         ChannelSums *sums)
{
    for (int64_t c = 0; c < channels; c += LANES)
        for (int64_t v = 0; v < CHUNK_VECTORS; v++) {
            lookahead_turn(chunk->ahead);
            vec_transpose(raw + v * LANES * channels + c, channels,
                          (const float *)(results + c * CHUNK_VECTORS + v), CHUNK);
        }
    conv_store(chunk->call, (Span){raw, channels, DTYPE_F32}, chunk->first, chunk->count, sums);
}

/* An item is a chunk. */
static void chunk_part(const void *context, Part part)
{
    const ChunkJob *job = context;
    const Call *call = job->call;
    bool has_dweights = call->op == OP_CONV_BACK_BOTH;
    ChannelSums *sums = part_sums_begin(&job->sums, part.index, job->results + job->sources);
    Vec *source = (void *)part_floats(&job->sums, part.index, job->source_at);
    Vec *results = (void *)part_floats(&job->sums, part.index, job->results_at);
    Vec *partial =
        kept_gradients_begin(&job->kept, part_floats(&job->sums, part.index, job->partial_at));
    int64_t squares = CHUNK_VECTORS * (job->sources + (1 + has_dweights) * job->results) / LANES;
    for (int64_t first = part.first * CHUNK; first < part.end * CHUNK; first += CHUNK) {
        Lookahead ahead;
        lookahead_clear(&ahead);
        conv_look_ahead(&ahead, call, first + CHUNK, CHUNK);
        lookahead_spread(&ahead, squares + job->kept.results / RESULTS_A_TURN);
        Chunk chunk = {call, first, min64(CHUNK, job->pixels - first), &ahead};
        load_turned(&chunk, call->op == OP_CONV ? CONV_X : CONV_DY, source,
                    has_dweights ? sums + job->results : NULL);
        if (has_dweights) {
            load_turned(&chunk, CONV_X, results, NULL);
            multiply_chunk(&job->kept, source, results, partial, &ahead, true);
        } else {
            multiply_chunk(&job->kept, source, results, NULL, &ahead, false);
        }
        store_turned(&chunk, results, job->results, (float *)source, sums);
    }
    kept_gradients_end(&job->kept, partial);
}

static void sparse_1x1(Backend *backend, const Call *call, const Plan *plan)
{
    ChunkJob job = chunk_job(backend, call, plan->scratch);
    kept_weights_list(backend, &job.kept);
    parallel_run(backend, job.sums.parts, divide_up(job.pixels, CHUNK), chunk_part, &job);
    conv_store_sums(call, &job.sums);
    kept_gradients_store(backend,
                         &(KeptGradients){&job.kept, &job.sums, job.partial_at, job.results});
}

const Kernel ISA_SYMBOL(sparse_1x1_kernels)[] = {
    {ISA_NAME("sparse_pixels"), OP_CONV, sparse_1x1, sparse_1x1_is_best, prepare,
     .skips_zeros = true},
    {ISA_NAME("sparse_pixels_back_data"), OP_CONV_BACK_DATA, sparse_1x1, sparse_1x1_is_best,
     prepare, .skips_zeros = true},
    {ISA_NAME("sparse_pixels_back_both"), OP_CONV_BACK_BOTH, sparse_1x1, sparse_1x1_is_best,
     prepare, .skips_zeros = true},
    {0},
};
