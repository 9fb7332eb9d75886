#include "engine/graph/graph.h"

#include <string.h>

#include "engine/graph/op.h"
#include "engine/support/alloc.h"

Graph graph_create(State *state)
{
    Graph graph = {.state = state};
    graph_value(&graph, DTYPE_NONE, (Shape){0}); /* value 0 */
    return graph;
}

void graph_free(Graph *graph)
{
    free(graph->values);
    free(graph->nodes);
    free(graph->ports);
    free(graph->refusal);
    *graph = (Graph){0};
}

ValueId graph_value_at(Graph *graph, DType dtype, Shape shape, Place place)
{
    *ARRAY_PUSH(graph->values, graph->value_count) = (Value){
        .dtype = dtype,
        .shape = shape,
        .place = place,
        .needs_gradient = place.bank == BANK_PARAMETERS,
    };
    return graph->value_count - 1;
}

ValueId graph_value(Graph *graph, DType dtype, Shape shape)
{
    return graph_value_at(graph, dtype, shape, (Place){0});
}

ValueId graph_state_value(Graph *graph, const StateEntry *entry)
{
    Place place = state_declare(graph->state, entry);
    /* A layer that is applied twice must read one value, for its gradients to be summed. */
    for (ValueId id = 1; id < graph->value_count; id++) {
        const Value *value = &graph->values[id];
        if (value->place.bank == place.bank && value->place.offset_bytes == place.offset_bytes &&
            shape_equal(value->shape, entry->shape))
            return id;
    }
    return graph_value_at(graph, entry->dtype, entry->shape, place);
}

void graph_append(Graph *graph, Node node)
{
    bool needs_gradient = false;
    for (int i = 0; i < MAX_INPUTS; i++)
        needs_gradient |= graph->values[node.in[i]].needs_gradient;
    if (needs_gradient && !op_of(node.op)->stops_gradient)
        for (int i = 0; i < MAX_OUTPUTS; i++)
            if (dtype_is_float(graph->values[node.out[i]].dtype))
                graph->values[node.out[i]].needs_gradient = true;
    node.phase = graph->phase;
    *ARRAY_PUSH(graph->nodes, graph->node_count) = node;
}

ValueId graph_emit(Graph *graph, Node node, Shape shape)
{
    node.out[0] = graph_value(graph, DTYPE_F32, shape);
    graph_append(graph, node);
    return node.out[0];
}

void graph_output(Graph *graph, const char *name, ValueId value)
{
    graph->values[value].is_port = true;
    *ARRAY_PUSH(graph->ports, graph->port_count) = (Port){name, value};
}

ValueId graph_input(Graph *graph, const char *name, Shape shape)
{
    ValueId value = graph_value(graph, DTYPE_F32, shape);
    graph_output(graph, name, value);
    return value;
}

ValueId graph_port(const Graph *graph, const char *name)
{
    for (int i = 0; i < graph->port_count; i++)
        if (strcmp(graph->ports[i].name, name) == 0)
            return graph->ports[i].value;
    return 0;
}

const Node *graph_producer(const Graph *graph, ValueId value)
{
    for (int n = graph->node_count - 1; n >= 0; n--)
        for (int i = 0; i < MAX_OUTPUTS; i++)
            if (graph->nodes[n].out[i] == value)
                return &graph->nodes[n];
    return NULL;
}

ValueId graph_root(const Graph *graph, ValueId value, int64_t *first_channel)
{
    int64_t channel = 0;
    for (; graph->values[value].parent; value = graph->values[value].parent)
        channel += graph->values[value].first_channel;
    if (first_channel)
        *first_channel = channel;
    return value;
}

static Tensor layout_of(const Graph *graph, ValueId id)
{
    const Value *root = &graph->values[graph_root(graph, id, NULL)];
    Tensor tensor = tensor_packed(NULL, root->dtype, root->shape);
    tensor.shape = graph->values[id].shape;
    return tensor;
}

Call graph_call(const Graph *graph, const Node *node)
{
    Call call = {.op = node->op, .attrs = node->attrs};
    for (int i = 0; i < MAX_INPUTS; i++)
        call.in[i] = layout_of(graph, node->in[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        call.out[i] = layout_of(graph, node->out[i]);
    return call;
}

const StateEntry *graph_filter(const Graph *graph, ValueId value)
{
    const Value *weights = &graph->values[value];
    if (weights->place.bank == BANK_NONE || state_layout_of(weights->place.bank) != BANK_PARAMETERS)
        return NULL;
    const State *state = graph->state;
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++)
        if (state_is_trained_filter(entry) && shape_equal(entry->shape, weights->shape) &&
            entry->place.offset_bytes == weights->place.offset_bytes)
            return entry;
    return NULL;
}

/* An update may read a bank without naming its parts. */
bool node_can_follow(const Node *node, const Node *later)
{
    for (const Node *between = node + 1; between <= later; between++)
        for (int i = 0; i < MAX_OUTPUTS; i++)
            if (between->phase == PHASE_UPDATE || node_reads(between, node->out[i]))
                return false;
    return true;
}
