/* Data parallelism. Each rank's backward pass is that of its own samples' mean loss; a rank's
 * weight in the means over ranks makes up for its having more or fewer samples than the others. */
#include "engine/passes/passes.h"
#include "engine/support/alloc.h"

/* Each bucket's mean overlaps the rest of the backward pass, but cuts a batch of weight gradients.
 */
enum { OVERLAPPED_BUCKETS = 3 };

typedef struct {
    size_t begin, end; /* bytes of BANK_GRADIENTS */
    int last_writer;
} Bucket;

typedef struct {
    Graph *graph;
    Share share;
    float weight;
    Node *nodes; /* as they were */
    int count;
} Rewrite;

static Rewrite start_rewrite(Graph *graph, Share share)
{
    double weight = (double)(share.own_samples * share.ranks) / (double)share.all_samples;
    Rewrite rewrite = {graph, share, (float)weight, graph->nodes, graph->node_count};
    graph->nodes = NULL;
    graph->node_count = 0;
    return rewrite;
}

static ValueId across_ranks(const Rewrite *rewrite, OpKind op, ValueId x)
{
    Node node = {op, {.gain = rewrite->weight}, .in = {x}};
    return graph_emit(rewrite->graph, node, graph_shape(rewrite->graph, x));
}

/* Given the pooled mean as its centre, OP_MOMENTS_BACK is already the pooled moments' rule. */
static void pool_moments(Graph *graph, Share share)
{
    ValueId *pooled = alloc_zeroed((size_t)graph->value_count, sizeof *pooled);
    Rewrite rewrite = start_rewrite(graph, share);
    for (int n = 0; n < rewrite.count; n++) {
        Node node = rewrite.nodes[n];
        graph->phase = node.phase;
        for (int i = 0; i < MAX_INPUTS; i++)
            node.in[i] = pooled[node.in[i]] ? pooled[node.in[i]] : node.in[i];
        if (node.op == OP_MOMENTS_BACK)
            node.in[0] = across_ranks(&rewrite, OP_RANK_MEAN, node.in[0]);
        if (node.op == OP_TRACK_MOMENTS)
            node.attrs.count = node.attrs.count / max64(share.own_samples, 1) * share.all_samples;
        graph_append(graph, node);
        if (node.op == OP_MOMENTS)
            pooled[node.out[0]] = across_ranks(&rewrite, OP_RANK_MOMENTS, node.out[0]);
    }
    free(rewrite.nodes);
    free(pooled);
}

/* Divides what a gate reads into parts of about equal size. They are cut between parameters, so
 * that they are the same on every rank. */
static int cut_buckets(const State *state, const Value *gradients,
                       Bucket buckets[OVERLAPPED_BUCKETS])
{
    size_t begin = gradients->place.offset_bytes;
    size_t bytes = (size_t)shape_elements(gradients->shape) * sizeof(float), end = begin + bytes;
    size_t wanted = state->backend->overlaps_means ? OVERLAPPED_BUCKETS : 1, count = 1;
    buckets[0] = (Bucket){begin, end, 0};
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++) {
        size_t offset = entry->place.offset_bytes;
        if (entry->place.bank != BANK_PARAMETERS || offset < begin || offset >= end ||
            (offset - begin) * wanted < bytes * count)
            continue;
        buckets[count - 1].end = offset;
        buckets[count++] = (Bucket){offset, end, 0};
    }
    return (int)count;
}

static int last_writer(const Rewrite *rewrite, const Bucket *bucket, int gate)
{
    for (int n = gate - 1; n >= 0; n--)
        for (int i = 0; i < MAX_OUTPUTS; i++) {
            Place place = rewrite->graph->values[rewrite->nodes[n].out[i]].place;
            if (place.bank == BANK_GRADIENTS && place.offset_bytes >= bucket->begin &&
                place.offset_bytes < bucket->end)
                return n;
        }
    return gate - 1;
}

static ValueId gradients_between(Graph *graph, size_t begin, size_t end)
{
    return graph_value_at(graph, DTYPE_F32, shape_rows(1, (int64_t)((end - begin) / sizeof(float))),
                          (Place){BANK_GRADIENTS, begin});
}

static void begin_mean(const Rewrite *rewrite, const Bucket *bucket)
{
    Graph *graph = rewrite->graph;
    ValueId part = gradients_between(graph, bucket->begin, bucket->end);
    graph->phase = PHASE_UPDATE; /* no weight gradient is deferred past that */
    if (rewrite->weight == 0)
        graph_append(graph, (Node){OP_FILL, .out = {part}});
    else if (rewrite->weight != 1)
        graph_append(graph,
                     (Node){OP_SCALE, {.gain = rewrite->weight}, .in = {part}, .out = {part}});
    graph_append(graph, (Node){OP_RANK_BEGIN, .out = {part}});
}

static void tally_together(const Rewrite *rewrite, const Node *const tallies[], int count)
{
    Graph *graph = rewrite->graph;
    ValueId scalars[IN_ADDEND];
    for (int i = 0; i < count; i++)
        scalars[i] = tallies[i]->in[0];
    ValueId means = across_ranks(rewrite, OP_RANK_MEAN, graph_concat(graph, scalars, count));
    for (int i = 0; i < count; i++) {
        Node tally = *tallies[i];
        tally.in[0] = graph_slice(graph, means, i, 1);
        tally.attrs.gain = (float)rewrite->share.all_samples;
        graph_append(graph, tally);
    }
}

/* Every rank then holds the totals of all, and so judges the run alike. */
static void tally_across_ranks(const Rewrite *rewrite)
{
    const Node *tallies[IN_ADDEND];
    int count = 0;
    for (int n = 0; n < rewrite->count; n++) {
        if (rewrite->nodes[n].op == OP_TALLY)
            tallies[count++] = &rewrite->nodes[n];
        if (count == IN_ADDEND || (count > 0 && n == rewrite->count - 1)) {
            tally_together(rewrite, tallies, count);
            count = 0;
        }
    }
}

static void keep_unless_tally(Graph *graph, const Node *node)
{
    graph->phase = node->phase;
    if (node->op != OP_TALLY)
        graph_append(graph, *node);
}

/* The gate follows the wait, so all the ranks skip the same steps and keep the same loss scale. */
static void average_before_gate(const Rewrite *rewrite, int first, int gate)
{
    Graph *graph = rewrite->graph;
    ValueId gradients = rewrite->nodes[gate].in[0];
    Bucket buckets[OVERLAPPED_BUCKETS];
    int bucket_count = cut_buckets(graph->state, &graph->values[gradients], buckets);
    for (int b = 0; b < bucket_count; b++)
        buckets[b].last_writer = last_writer(rewrite, &buckets[b], gate);
    for (int n = first; n < gate; n++) {
        keep_unless_tally(graph, &rewrite->nodes[n]);
        for (int b = 0; b < bucket_count; b++)
            if (buckets[b].last_writer == n)
                begin_mean(rewrite, &buckets[b]);
    }
    graph->phase = PHASE_UPDATE;
    graph_append(graph, (Node){OP_RANK_WAIT, .out = {gradients}});
}

static void average_gradients(Graph *graph, Share share)
{
    Rewrite rewrite = start_rewrite(graph, share);
    int next = 0;
    for (int n = 0; n < rewrite.count; n++)
        if (rewrite.nodes[n].op == OP_GATE) {
            average_before_gate(&rewrite, next, n);
            next = n;
        }
    for (; next < rewrite.count; next++)
        keep_unless_tally(graph, &rewrite.nodes[next]);
    tally_across_ranks(&rewrite);
    free(rewrite.nodes);
}

void pass_allreduce(Graph *graph, Share share, bool sync_norms)
{
    if (share.ranks == 1)
        return;
    pass_sweep(graph);
    if (sync_norms)
        pool_moments(graph, share);
    average_gradients(graph, share);
}
