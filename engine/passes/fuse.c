/* Fusion saves passes over memory. It follows autodiff, so fused nodes need no gradient rules.
 *
 * A merged node runs where the later of the two stood, unless a rule says otherwise. That is safe
 * because no value is written twice, and no node is moved past an optimiser, which changes
 * parameters. */
#include <string.h>

#include "engine/passes/passes.h"
#include "engine/support/alloc.h"

typedef struct {
    Graph *graph;
    const Backend *backend;
    int *readers;    /* of each value, counting the world outside the graph as one */
    Node **producer; /* of each value */
} Fuser;

/* The value's producer, if it is this operation. */
static Node *made_by(const Fuser *fuser, ValueId value, OpKind op)
{
    Node *producer = fuser->producer[value];
    return producer && producer->op == op ? producer : NULL;
}

/* The same, if the value also has no other reader and so can vanish. */
static Node *made_only_for_us(const Fuser *fuser, ValueId value, OpKind op)
{
    return fuser->readers[value] == 1 ? made_by(fuser, value, op) : NULL;
}

static bool optimizer_between(const Node *a, const Node *b)
{
    for (const Node *node = a < b ? a : b; node < (a < b ? b : a); node++)
        if (node->op == OP_ADAM || node->op == OP_SGD)
            return true;
    return false;
}

/* Puts `fused` at `place` and removes `absorbed`, if the back end can run it. */
static bool replace(Fuser *fuser, Node *place, Node *absorbed, const Node *fused)
{
    Call call = graph_call(fuser->graph, fused);
    if (!backend_find_kernel(fuser->backend, &call) ||
        (absorbed && optimizer_between(place, absorbed)))
        return false;
    if (absorbed)
        *absorbed = (Node){0};
    *place = *fused;
    for (int i = 0; i < MAX_OUTPUTS; i++)
        if (fused->out[i])
            fuser->producer[fused->out[i]] = place;
    return true;
}

/* The normalised tensor is never stored: the weight gradient makes it again as it loads. */
static void norm_into_conv(Fuser *fuser, Node *node)
{
    if (node->op != OP_CONV && node->op != OP_CONV_BACK_WEIGHTS)
        return;
    const Node *norm = made_by(fuser, node->in[CONV_X], OP_NORMALIZE);
    if (!norm)
        return;
    Node fused = *node;
    fused.in[CONV_X] = norm->in[0];
    fused.in[CONV_COEFFS] = norm->in[1];
    replace(fuser, node, NULL, &fused);
}

/* A residual block ends with this sum, and then an activation. */
static void add_into_norm(Fuser *fuser, Node *node)
{
    for (int term = 0; term < 2 && node->op == OP_ADD; term++) {
        Node *norm = made_only_for_us(fuser, node->in[term], OP_NORMALIZE);
        if (!norm || norm->in[2])
            continue;
        Node fused = *norm;
        fused.in[2] = node->in[1 - term];
        fused.out[0] = node->out[0];
        replace(fuser, node, norm, &fused);
    }
}

static void leaky_into_producer(Fuser *fuser, Node *node)
{
    static const OpKind CAN_ACTIVATE[] = {OP_CONV, OP_NORMALIZE, OP_BIAS};
    for (size_t i = 0; i < COUNT_OF(CAN_ACTIVATE) && node->op == OP_LEAKY; i++) {
        Node *producer = made_only_for_us(fuser, node->in[0], CAN_ACTIVATE[i]);
        if (!producer || producer->attrs.activate)
            continue;
        Node fused = *producer;
        fused.attrs.activate = true;
        fused.attrs.slope = node->attrs.slope;
        fused.out[0] = node->out[0];
        replace(fuser, node, producer, &fused);
    }
}

/* Runs where the convolution stood, since others may read its output sooner. */
static void moments_into_conv(Fuser *fuser, Node *node)
{
    Node *conv = node->op == OP_MOMENTS ? made_by(fuser, node->in[0], OP_CONV) : NULL;
    if (!conv || conv->out[1])
        return;
    Node fused = *conv;
    fused.out[1] = node->out[0];
    replace(fuser, conv, node, &fused);
}

static void norm_back_into_conv_back(Fuser *fuser, Node *node)
{
    if (node->op != OP_NORMALIZE_BACK)
        return;
    Node *conv = made_only_for_us(fuser, node->in[0], OP_CONV_BACK_DATA);
    if (!conv || conv->in[CONV_COEFFS])
        return;
    Node fused = *conv;
    fused.in[CONV_X] = node->in[1];
    fused.in[CONV_COEFFS] = node->in[2];
    fused.out[0] = node->out[0];
    fused.out[1] = node->out[1];
    replace(fuser, node, conv, &fused);
}

static bool add_into_term(Fuser *fuser, Node *add, ValueId term, ValueId other)
{
    Node *producer = fuser->producer[term];
    if (!producer || fuser->readers[term] != 1 || producer->out[0] != term ||
        !op_of(producer->op)->takes_addend || producer->in[IN_ADDEND])
        return false;
    Node fused = *producer;
    fused.in[IN_ADDEND] = other;
    fused.out[0] = add->out[0];
    if (!fuser->producer[other] || fuser->producer[other] < producer)
        return replace(fuser, producer, add, &fused);
    /* It must wait for the other term, which a second output's readers could not. */
    return !producer->out[1] && replace(fuser, add, producer, &fused);
}

static void add_into_producer(Fuser *fuser, Node *node)
{
    if (node->op == OP_ADD && !add_into_term(fuser, node, node->in[1], node->in[0]))
        add_into_term(fuser, node, node->in[0], node->in[1]);
}

static void leaky_back_into_moments_back(Fuser *fuser, Node *node)
{
    if (node->op != OP_LEAKY_BACK)
        return;
    /* A term that was added after the statistics' can as well be added before it. */
    Node *later = made_only_for_us(fuser, node->in[0], OP_MAX_POOL_BACK);
    Node *back =
        made_only_for_us(fuser, later ? later->in[IN_ADDEND] : node->in[0], OP_MOMENTS_BACK);
    if (!back || back->in[1] != node->in[1] || back->attrs.activate)
        return;
    Node fused = *back;
    ValueId earlier_terms = back->in[IN_ADDEND];
    if (later)
        fused.in[IN_ADDEND] = later->out[0];
    fused.attrs.activate = true;
    fused.attrs.slope = node->attrs.slope;
    fused.out[0] = node->out[0];
    if (replace(fuser, node, back, &fused) && later)
        later->in[IN_ADDEND] = earlier_terms;
}

static void leaky_back_into_norm_back(Fuser *fuser, Node *node)
{
    Node *leaky =
        node->op == OP_NORMALIZE_BACK ? made_only_for_us(fuser, node->in[0], OP_LEAKY_BACK) : NULL;
    if (!leaky)
        return;
    Node fused = *node;
    fused.attrs.slope = leaky->attrs.slope;
    fused.in[0] = leaky->in[0];
    fused.in[3] = leaky->in[1];
    replace(fuser, node, leaky, &fused);
}

/* Whether one call can stand for both. Layers whose outputs are summed have the same dy, and
 * one's weight gradient can go with another's data gradient just as well if all this agrees. */
static bool gradients_match(const Graph *graph, const Node *weights, const Node *data)
{
    if (weights->op != OP_CONV_BACK_WEIGHTS || weights->in[CONV_DY] != data->in[CONV_DY] ||
        weights->in[CONV_COEFFS] != data->in[CONV_COEFFS])
        return false;
    ValueId x = weights->in[CONV_X];
    return (data->in[CONV_X]
                ? data->in[CONV_X] == x
                : shape_equal(graph_shape(graph, x), graph_shape(graph, data->out[0]))) &&
           shape_equal(graph_shape(graph, weights->out[0]),
                       graph_shape(graph, data->in[CONV_WEIGHTS])) &&
           memcmp(&weights->attrs.window, &data->attrs.window, sizeof(Window)) == 0;
}

static void weight_gradient_into_conv_back(Fuser *fuser, Node *node)
{
    if (node->op != OP_CONV_BACK_DATA || node->phase != PHASE_BACKWARD)
        return;
    const Graph *graph = fuser->graph;
    Node *weights = node;
    while (weights > graph->nodes && !gradients_match(graph, weights, node))
        weights--;
    if (!gradients_match(graph, weights, node) || !node_can_follow(weights, node))
        return;
    Node fused = *node;
    fused.op = OP_CONV_BACK_BOTH;
    fused.in[CONV_X] = weights->in[CONV_X];
    fused.out[BOTH_DWEIGHTS] = weights->out[0];
    fused.out[BOTH_DBIAS] = weights->out[1];
    replace(fuser, node, weights, &fused);
}

/* If the weight gradient is a node apart, the completed gradient is still stored for it. */
static void completion_into_conv_back(Fuser *fuser, Node *node)
{
    bool both = node->op == OP_CONV_BACK_BOTH;
    ValueId dy = both || node->op == OP_CONV_BACK_DATA ? node->in[CONV_DY] : 0;
    Node *leaky = made_by(fuser, dy, OP_LEAKY_BACK);
    Node *first = leaky ? leaky : made_by(fuser, dy, OP_MOMENTS_BACK);
    if (!first || !first->in[leaky ? 0 : IN_ADDEND] || (both && fuser->readers[dy] > 1))
        return;
    for (const Node *between = first; between < node; between++)
        if (node_reads(between, dy))
            return;
    Node fused = *node;
    fused.attrs.activate = leaky || first->attrs.activate;
    fused.attrs.slope = first->attrs.slope;
    fused.in[CONV_DY] = first->in[leaky ? 0 : IN_ADDEND];
    fused.in[CONV_Y] = first->in[1];
    fused.in[CONV_DMOMENTS] = leaky ? 0 : first->in[0];
    fused.in[CONV_MOMENTS] = leaky ? 0 : first->in[2];
    if (!both) {
        fused.op = OP_CONV_BACK_FUSED;
        fused.out[2] = dy;
    }
    replace(fuser, node, first, &fused);
}

static int64_t kept_weights(const Graph *graph, const Node *conv)
{
    const StateEntry *filter = graph_filter(graph, conv->in[CONV_WEIGHTS]);
    return filter ? filter->kept_weights
                  : shape_elements(graph_shape(graph, conv->in[CONV_WEIGHTS]));
}

/* Whether a pair gains depends on its zeros. A run that was resumed knows of more than one that was
 * not, and their sums must agree, so this waits until training is over. */
static void conv_into_conv(Fuser *fuser, Node *node)
{
    const Graph *graph = fuser->graph;
    if (!graph->state->is_final || node->op != OP_CONV || node->out[1])
        return;
    Node *first = made_only_for_us(fuser, node->in[CONV_X], OP_CONV);
    if (!first || first->out[1] || first->attrs.multiply_in != node->attrs.multiply_in)
        return;
    Node fused = *first;
    fused.op = OP_CONV_PAIR;
    fused.attrs.kept_weights = kept_weights(graph, first);
    fused.attrs.second = (SecondConv){node->attrs.window, kept_weights(graph, node),
                                      node->attrs.activate, node->attrs.slope};
    fused.in[PAIR_WEIGHTS] = node->in[CONV_WEIGHTS];
    fused.in[PAIR_BIAS] = node->in[CONV_BIAS];
    fused.in[PAIR_COEFFS] = node->in[CONV_COEFFS];
    fused.out[0] = node->out[0];
    replace(fuser, node, first, &fused);
}

static void apply_rule(Graph *graph, const Backend *backend, void (*rule)(Fuser *, Node *))
{
    Fuser fuser = {graph, backend, alloc_zeroed((size_t)graph->value_count, sizeof(int)),
                   alloc_zeroed((size_t)graph->value_count, sizeof(Node *))};
    for (ValueId id = 1; id < graph->value_count; id++)
        fuser.readers[id] = value_escapes(&graph->values[id]);
    for (int n = 0; n < graph->node_count; n++) {
        Node *node = &graph->nodes[n];
        for (int i = 0; i < MAX_INPUTS; i++)
            fuser.readers[node->in[i]]++;
        for (int i = 0; i < MAX_OUTPUTS; i++)
            if (node->out[i])
                fuser.producer[node->out[i]] = node;
    }
    for (int n = 0; n < graph->node_count; n++)
        rule(&fuser, &graph->nodes[n]);
    free(fuser.readers);
    free(fuser.producer);
    pass_sweep(graph);
}

void pass_fuse(Graph *graph, const Backend *backend)
{
    /* Each rule relies on those after it not having run yet. */
    static void (*const rules[])(Fuser *, Node *) = {
        norm_into_conv,
        add_into_norm,
        leaky_into_producer,
        moments_into_conv,
        norm_back_into_conv_back,
        add_into_producer,
        leaky_back_into_moments_back,
        leaky_back_into_norm_back,
        weight_gradient_into_conv_back,
        completion_into_conv_back,
        conv_into_conv,
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        apply_rule(graph, backend, rules[i]);
}
