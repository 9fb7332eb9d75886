/* Convolution and its gradients in fp32, with work only for the weights that are kept. gangs.h has
 * the layout, and band_product.h the arithmetic.
 *
 * Moving channels into that layout and out of it takes as long as the products do. So the 1x1 half
 * of a pair is done within it, as the other half's source loads or before its results are stored.
 */
#include "kernels/cpu/vector/band_product.h"
#include "kernels/cpu/vector/kept_gradients.h"

/* The source's rows slide through their buffer, so those that two bands share never move. */
enum { SLIDING_BANDS = 32 };

typedef struct {
    Call halves[2];
    const Call *call;              /* of a pair, the half that is not 1x1 */
    const Call *loading, *storing; /* each is that, or the other half */
    bool has_dweights;
    ConvInput slot; /* of the source */
    Gangs gangs;
    KeptWeights kept, pointwise;
    int64_t stored;    /* channels, padded to whole vectors */
    size_t list_bytes; /* scratch holds both lists, then each part's memory: sums, and then these */
    size_t bias_at, source_at, results_at, beside_at, raw_at, partial_at;
    PartSums sums;
} SparseJob;

static size_t vectors(int64_t count)
{
    return part_bytes(count, sizeof(Vec));
}

/* The band at `beside_at` is x's for a weight gradient, or the outer end of a pair's 1x1 half. */
static void lay_out_parts(SparseJob *job, const Backend *backend, char *scratch)
{
    int64_t sources = job->kept.sources, results = round_up(job->kept.results, LANES);
    int64_t beside = job->loading != job->call ? job->pointwise.sources : job->stored;
    job->bias_at = part_bytes(job->stored + sources, sizeof(ChannelSums));
    job->source_at = job->bias_at + vectors(round_up(sources, LANES));
    job->results_at = job->source_at + vectors(sources * job->kept.source_pitch +
                                               (int64_t)SLIDING_BANDS * BAND_ROWS * HALO_COLS);
    job->beside_at = job->results_at + vectors(results * BAND_PITCH);
    job->raw_at = job->beside_at + vectors(beside * BAND_PITCH);
    job->partial_at = job->raw_at + vectors(job->stored * CELL_COLS);
    job->sums = (PartSums){scratch ? scratch + job->list_bytes : NULL,
                           job->partial_at + kept_gradients_bytes(job->call) + PART_GAP_BYTES,
                           parallel_parts(backend, job->gangs.count * job->gangs.bands,
                                          (sources + results) * BAND_PIXELS * LANES)};
}

static void sparse_job(SparseJob *job, const Backend *backend, const Call *call, char *scratch)
{
    *job = (SparseJob){.call = call, .loading = call, .storing = call};
    if (call->op == OP_CONV_PAIR) {
        pair_split(call, job->halves);
        job->loading = &job->halves[0];
        job->storing = &job->halves[1];
        job->call = call = is_pointwise(job->loading) ? job->storing : job->loading;
    }
    job->has_dweights = call->op == OP_CONV_BACK_BOTH;
    job->slot = call->op == OP_CONV ? CONV_X : CONV_DY;
    job->gangs = gangs_for(call, backend->threads);
    job->kept =
        band_weights_in(scratch, call, (int64_t)(BAND_ROWS + job->gangs.halo.h) * HALO_COLS);
    if (job->loading != job->storing)
        job->pointwise =
            band_weights_in(scratch ? scratch + job->kept.bytes : NULL,
                            job->loading == call ? job->storing : job->loading, BAND_PITCH);
    job->stored = round_up((job->storing == call ? job->kept : job->pointwise).results, LANES);
    job->list_bytes = job->kept.bytes + job->pointwise.bytes + PART_GAP_BYTES;
    lay_out_parts(job, backend, scratch);
}

static bool prepare(Backend *backend, const Call *call, Plan *plan)
{
    SparseJob job;
    sparse_job(&job, backend, call, NULL);
    plan->scratch_bytes = job.list_bytes + (size_t)job.sums.parts * job.sums.bytes_each;
    return true;
}

static Vec *part_vectors(const SparseJob *job, int part, size_t offset)
{
    return (void *)part_floats(&job->sums, part, offset);
}

/* One band of one gang, in the hands of one part. */
typedef struct {
    int part;
    Gang gang;
    int64_t top, first_new_row; /* the second is of the source's rows, which slide */
    Vec *source;
    ChannelSums *sums; /* the store's, and then the bias's */
} Band;

/* To `beside_at`, from that row and column of each cell on. */
static void load_beside(const SparseJob *job, const Band *band, int64_t top, int64_t left,
                        int64_t cols)
{
    Vec *to = part_vectors(job, band->part, job->beside_at);
    for (int64_t row = 0; row < BAND_ROWS; row++)
        gang_load_row(
            job->loading, &band->gang,
            &(GangRow){CONV_X, top + row, left, cols, to + row * HALO_COLS, .pitch = BAND_PITCH});
}

static void load_source(const SparseJob *job, const Band *band)
{
    Extent halo = job->gangs.halo, pad = job->gangs.pad;
    Vec *bias = part_vectors(job, band->part, job->bias_at);
    if (job->has_dweights)
        memset(bias, 0, job->source_at - job->bias_at);
    for (int64_t row = band->first_new_row; row < BAND_ROWS + halo.h; row++) {
        bool is_new = job->has_dweights && (band->top == 0 || row >= halo.h);
        gang_load_row(job->call, &band->gang,
                      &(GangRow){job->slot, band->top + row - pad.h, -pad.w, CELL_COLS + halo.w,
                                 band->source + row * HALO_COLS, job->kept.source_pitch,
                                 is_new ? bias : NULL,
                                 (Extent){0, halo.h - pad.h, halo.w - pad.w}});
    }
    for (int64_t c = 0; job->has_dweights && c < job->kept.sources; c++)
        band->sums[job->stored + c].plain += vec_sum(bias[c]);
}

/* By the pair's first half, a band at a time. The last of those may overlap the one before. */
static void make_source(const SparseJob *job, const Band *band)
{
    Extent halo = job->gangs.halo, pad = job->gangs.pad;
    int64_t cols = round_up(CELL_COLS + halo.w, NARROW_COLS);
    for (int64_t next = band->first_new_row; next < BAND_ROWS + halo.h; next += BAND_ROWS) {
        int64_t row = min64(next, halo.h), top = band->top + row - pad.h;
        load_beside(job, band, top, -pad.w, cols);
        Handover handover = {job->loading, .reader = job->call};
        for (int i = 0; i < BAND_ROWS * HALO_COLS; i++)
            handover.inside[i] = gang_inside(&band->gang, job->call->in[CONV_X].shape,
                                             top + i / HALO_COLS, i % HALO_COLS - pad.w);
        band_multiply(&(BandProduct){&job->pointwise, cols,
                                     part_vectors(job, band->part, job->beside_at),
                                     band->source + row * HALO_COLS, job->kept.source_pitch,
                                     .handover = &handover},
                      NULL);
    }
}

/* What this band's store will touch, and what the next one will load. */
static void look_ahead(Lookahead *ahead, const SparseJob *job, const Band *band)
{
    const Tensor *in = job->loading->in;
    int64_t next_source_row = band->top + BAND_ROWS + job->gangs.halo.h - job->gangs.pad.h;
    lookahead_clear(ahead);
    gang_look_ahead(ahead, &band->gang, &job->storing->out[0], band->top);
    gang_look_ahead(ahead, &band->gang, &in[job->slot], next_source_row);
    gang_look_ahead(ahead, &band->gang, &in[CONV_Y], next_source_row);
    if (job->slot != CONV_X)
        gang_look_ahead(ahead, &band->gang, &in[CONV_X], band->top + BAND_ROWS);
}

/* Returns the results that are to be stored. */
static const Vec *multiply(const SparseJob *job, const Band *band)
{
    Vec *results = part_vectors(job, band->part, job->results_at);
    Vec *beside = part_vectors(job, band->part, job->beside_at);
    Lookahead ahead;
    look_ahead(&ahead, job, band);
    BandProduct product = {&job->kept, CELL_COLS, band->source, results,
                           .result_pitch = BAND_PITCH};
    if (job->has_dweights) {
        product.x = beside;
        product.partial = part_vectors(job, band->part, job->partial_at);
    }
    if (job->storing == job->call) {
        band_multiply(&product, &ahead);
        return results;
    }
    Handover handover = {job->call, .reader = job->storing};
    memset(handover.inside, -1, sizeof handover.inside); /* a 1x1 filter reads no padding */
    product.handover = &handover;
    band_multiply(&product, &ahead);
    band_multiply(
        &(BandProduct){&job->pointwise, CELL_COLS, results, beside, .result_pitch = BAND_PITCH},
        NULL);
    return beside;
}

/* An item is one band of one gang. */
static void sparse_part(const void *context, Part part)
{
    const SparseJob *job = context;
    const Gangs *gangs = &job->gangs;
    Vec *partial =
        kept_gradients_begin(&job->kept, part_floats(&job->sums, part.index, job->partial_at));
    Band band = {part.index,
                 .sums = part_sums_begin(&job->sums, part.index, job->stored + job->kept.sources)};
    for (int64_t item = part.first, slid = 0; item < part.end; item++, slid++) {
        band.top = item % gangs->bands * BAND_ROWS;
        if (item == part.first || band.top == 0 || slid == SLIDING_BANDS) {
            band.gang = gang_at(gangs, item / gangs->bands);
            slid = 0;
        }
        /* A channel's new rows take the place of the next channel's oldest. */
        band.source = part_vectors(job, part.index, job->source_at) + slid * BAND_ROWS * HALO_COLS;
        band.first_new_row = slid ? gangs->halo.h : 0;
        (job->loading == job->call ? load_source : make_source)(job, &band);
        if (job->has_dweights)
            load_beside(job, &band, band.top, 0, CELL_COLS);
        const Vec *results = multiply(job, &band);
        for (int64_t row = 0; row < BAND_ROWS; row++)
            gang_store_row(job->storing, gangs, job->stored, &band.gang, band.top + row,
                           results + row * HALO_COLS,
                           part_floats(&job->sums, part.index, job->raw_at), band.sums);
    }
    kept_gradients_end(&job->kept, partial);
}

static void sparse(Backend *backend, const Call *call, const Plan *plan)
{
    SparseJob job;
    sparse_job(&job, backend, call, plan->scratch);
    kept_weights_list(backend, &job.kept);
    if (job.pointwise.call)
        kept_weights_list(backend, &job.pointwise);
    parallel_run(backend, job.sums.parts, job.gangs.count * job.gangs.bands, sparse_part, &job);
    conv_store_sums(job.storing, &job.sums);
    kept_gradients_store(backend,
                         &(KeptGradients){&job.kept, &job.sums, job.partial_at, job.stored});
}

const Kernel ISA_SYMBOL(sparse_kernels)[] = {
    {ISA_NAME("sparse"), OP_CONV, sparse, sparse_is_best, prepare, .skips_zeros = true},
    {ISA_NAME("sparse_back_data"), OP_CONV_BACK_DATA, sparse, sparse_is_best, prepare,
     .skips_zeros = true},
    {ISA_NAME("sparse_back_both"), OP_CONV_BACK_BOTH, sparse, sparse_is_best, prepare,
     .skips_zeros = true},
    {ISA_NAME("sparse_pair"), OP_CONV_PAIR, sparse, sparse_pair_is_best, prepare,
     .skips_zeros = true},
    {0},
};
