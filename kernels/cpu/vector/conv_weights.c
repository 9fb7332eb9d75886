/* The weight and bias gradients of a direct convolution. A block is BLOCK_ROWS neighbouring
 * weights by BLOCK_CHANNELS output channels, summed over pixels. Each thread sums its own rows
 * into a whole gradient of its own, and those are added in order. conv_tile.h has the method. */
#include "kernels/cpu/vector/channel_sum.h"
#include "kernels/cpu/vector/conv_tile.h"
#include "kernels/cpu/vector/lookahead.h"

typedef struct {
    const Call *call;
    const Tensor *x, *dy; /* each is the call's other one, if they have changed places */
    Tiling tiling;
    int64_t channels, padded_channels; /* of dy */
    int64_t padded_run;                /* a multiple of BLOCK_ROWS */
    /* Each part's scratch: the bias sums, then these. */
    size_t halo_at, dy_at, partial_at;
    PartSums sums;
} WeightsJob;

/* A single channel of dy would fill one lane in sixteen. So it takes the place of x, and x takes
 * its place, which gives the same sums with the taps in reverse. */
static bool changes_places(const Call *call)
{
    return call->in[CONV_DY].shape.c == 1 && call->in[CONV_X].shape.c >= LANES &&
           call->attrs.window.size.h > 1 && !tensor_present(&call->in[CONV_COEFFS]);
}

static WeightsJob weights_job(const Backend *backend, const Call *call, void *scratch)
{
    bool changed = changes_places(call);
    WeightsJob job = {call, &call->in[changed ? CONV_DY : CONV_X],
                      .dy = &call->in[changed ? CONV_X : CONV_DY]};
    Shape x = job.x->shape;
    job.channels = job.dy->shape.c;
    job.padded_channels = round_up(job.channels, BLOCK_CHANNELS);
    job.tiling = tiling_for(x, call->attrs.window.size, job.padded_channels);
    job.padded_run = round_up(job.tiling.run, BLOCK_ROWS);

    int64_t dy_floats = job.tiling.rows * job.tiling.cols * job.padded_channels;
    int64_t partial_floats = job.padded_channels * job.tiling.kernel.h * job.padded_run;
    job.halo_at = part_bytes(job.channels, sizeof(ChannelSums));
    job.dy_at = job.halo_at + tiling_halo_bytes(&job.tiling);
    job.partial_at = job.dy_at + part_bytes(dy_floats, sizeof(float));
    job.sums = (PartSums){
        scratch, job.partial_at + part_bytes(partial_floats, sizeof(float)) + PART_GAP_BYTES,
        parallel_parts(backend, shape_row_count(x), x.w * partial_floats / LANES)};
    return job;
}

static bool prepare(Backend *backend, const Call *call, Plan *plan)
{
    WeightsJob job = weights_job(backend, call, NULL);
    PartSums bias = part_sums_over(backend, call->in[CONV_DY].shape, NULL);
    plan->scratch_bytes = (size_t)max64(job.sums.parts * (int64_t)job.sums.bytes_each,
                                        bias.parts * (int64_t)bias.bytes_each);
    return true;
}

/* In a part's gradient: [block of output channels][kernel row][position in the run][channel]. */
static int64_t partial_offset(const WeightsJob *job, int64_t block, int64_t kernel_row)
{
    return (block * job->tiling.kernel.h + kernel_row) * job->padded_run * BLOCK_CHANNELS;
}

/* Into [block of channels][pixel][channel], summing the bias gradient on the way. */
static void pack_dy(const WeightsJob *job, const Tile *tile, float *packed, ChannelSums *sums)
{
    int64_t pixels = tile->rows * tile->cols;
    DType type = job->call->attrs.multiply_in;
    for (int64_t row = 0; row < tile->rows; row++) {
        Span dy = span_of(job->dy, tile_pixel(&job->tiling, tile, row));
        FOR_EACH_CHANNEL_GROUP (c, lanes, job->channels) {
            float *to = packed + (c / BLOCK_CHANNELS * pixels + row * tile->cols) * BLOCK_CHANNELS +
                        c % BLOCK_CHANNELS;
            Vec sum = {0};
            for (int64_t p = 0; p < tile->cols; p++) {
                Vec value = vec_round(type, span_load(dy, p, c, lanes));
                sum += value;
                vec_store(to + p * BLOCK_CHANNELS, value);
            }
            channel_sums_add(sums + c, sum, (Vec){0}, lanes);
        }
    }
}

static void multiply_block(const Tiling *tiling, int64_t rows, int64_t cols, const float *x,
                           const float *dy, float *partial)
{
    Vec sums[BLOCK_ROWS][2] = {0};
    int64_t step = tiling->source.c;
    for (int64_t row = 0; row < rows; row++) {
        const float *taps = x + row * tiling->halo_pitch;
#pragma GCC unroll 4
        for (int64_t col = 0; col < cols; col++, taps += step, dy += BLOCK_CHANNELS) {
            Vec low = vec_load(dy), high = vec_load(dy + LANES);
#pragma GCC unroll 6
            for (int i = 0; i < BLOCK_ROWS; i++) {
                sums[i][0] += taps[i] * low;
                sums[i][1] += taps[i] * high;
            }
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < BLOCK_ROWS; i++, partial += BLOCK_CHANNELS) {
        vec_store(partial, vec_load(partial) + sums[i][0]);
        vec_store(partial + LANES, vec_load(partial + LANES) + sums[i][1]);
    }
}

static void multiply_tile(const WeightsJob *job, const Tile *tile, const float *halo,
                          const float *dy, float *partial, Lookahead *ahead)
{
    /* A band of pixels stays in L1 while every weight passes over it. */
    enum { BAND_FLOATS = 5 * 1024 };
    const Tiling *tiling = &job->tiling;
    int64_t band = max64(1, BAND_FLOATS / (tiling->halo_pitch + tile->cols * BLOCK_CHANNELS));
    lookahead_spread(ahead, job->padded_channels / BLOCK_CHANNELS * job->padded_run / BLOCK_ROWS);
    for (int64_t top = 0; top < tile->rows; top += band)
        for (int64_t kernel_row = 0; kernel_row < tiling->kernel.h; kernel_row++)
            for (int64_t block = 0; block * BLOCK_CHANNELS < job->channels; block++)
                for (int64_t k = 0; k < tiling->run; k += BLOCK_ROWS) {
                    lookahead_turn(ahead);
                    multiply_block(tiling, min64(band, tile->rows - top), tile->cols,
                                   halo + (top + kernel_row) * tiling->halo_pitch + k,
                                   dy + (block * tile->rows + top) * tile->cols * BLOCK_CHANNELS,
                                   partial + partial_offset(job, block, kernel_row) +
                                       k * BLOCK_CHANNELS);
                }
}

static void sum_part(const void *context, Part part)
{
    const WeightsJob *job = context;
    const Tensor *in = job->call->in;
    ChannelSums *sums = part_sums_begin(&job->sums, part.index, job->channels);
    float *halo = part_floats(&job->sums, part.index, job->halo_at);
    float *dy = part_floats(&job->sums, part.index, job->dy_at);
    float *partial = part_floats(&job->sums, part.index, job->partial_at);
    memset(partial, 0, job->sums.bytes_each - job->partial_at);
    for (Tile tile = {0}; tile_next(&job->tiling, part, &tile);) {
        tile_copy_halo(&job->tiling, &tile, job->x, &in[CONV_COEFFS], job->call->attrs.multiply_in,
                       halo);
        pack_dy(job, &tile, dy, sums);
        Lookahead ahead;
        lookahead_clear(&ahead);
        if (job->tiling.kernel.h == 1) {
            int64_t pixel = tile_pixel(&job->tiling, &tile, 0), pixels = tile.rows * tile.cols;
            lookahead_add(&ahead, &in[CONV_X], pixel + pixels, pixels);
            lookahead_add(&ahead, &in[CONV_DY], pixel + pixels, pixels);
        }
        multiply_tile(job, &tile, halo, dy, partial, &ahead);
    }
}

/* An item is one kernel row of LANES output channels. */
static void combine_part(const void *context, Part part)
{
    const WeightsJob *job = context;
    const Tensor *dweights = &job->call->out[0];
    bool changed = changes_places(job->call);
    float *to = tensor_pixel(dweights, changed ? shape_pixels(dweights->shape) - 1 : 0);
    int64_t channel_step = changed ? 1 : dweights->stride.n;
    int64_t place_step = changed ? -job->channels : 1;
    for (int64_t item = part.first; item < part.end; item++) {
        int64_t c = item / job->tiling.kernel.h * LANES, kernel_row = item % job->tiling.kernel.h;
        int64_t at = partial_offset(job, c / BLOCK_CHANNELS, kernel_row) + c % BLOCK_CHANNELS;
        int64_t lanes = min64(LANES, job->channels - c);
        int64_t place = kernel_row * job->tiling.run;
        for (int64_t k = 0; k < job->tiling.run; k++, at += BLOCK_CHANNELS) {
            Vec sum = vec_round(job->call->attrs.multiply_in,
                                part_floats_total(&job->sums, job->partial_at, at));
            for (int64_t i = 0; i < lanes; i++)
                to[(c + i) * channel_step + (place + k) * place_step] = sum[i];
        }
    }
}

static void conv_back_weights(Backend *backend, const Call *call, const Plan *plan)
{
    WeightsJob job = weights_job(backend, call, plan->scratch);
    parallel_run(backend, job.sums.parts, shape_row_count(job.tiling.source), sum_part, &job);
    parallel_for(backend, divide_up(job.channels, LANES) * job.tiling.kernel.h,
                 job.tiling.run * LANES * job.sums.parts, combine_part, &job);
    if (!tensor_present(&call->out[1]))
        return;
    if (changes_places(call))
        channel_sum_run(backend, job.x, call->attrs.multiply_in, &call->out[1], plan->scratch);
    else
        for (int64_t c = 0; c < job.channels; c++)
            tensor_pixel(&call->out[1], 0)[c] = (float)part_sums_total(&job.sums, c).plain;
}

static bool accepts(const Call *call)
{
    return conv_accepts(call) && tensor_is_packed(&call->out[0]);
}

const Kernel ISA_SYMBOL(conv_weights_kernels)[] = {
    {ISA_NAME("conv_back_weights"), OP_CONV_BACK_WEIGHTS, conv_back_weights, accepts,
     .prepare = prepare},
    {0},
};
