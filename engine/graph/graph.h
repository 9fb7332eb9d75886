/* A static graph: a list of nodes in the order they run, over values that are each written once.
 * Only values placed in the state are updated in place. */
#ifndef ENGINE_GRAPH_GRAPH_H
#define ENGINE_GRAPH_GRAPH_H

#include "engine/graph/state.h"

/* 0 is no value, so the unused slots of a node need no mention. */
typedef int ValueId;

typedef struct {
    DType dtype;
    Shape shape;
    Place place;  /* BANK_NONE: in the program's workspace */
    bool is_port; /* the host reads or writes it, so it is packed and lives throughout */
    bool needs_gradient;

    /* Set by the alias pass: this value is some channels of another's memory. */
    ValueId parent;
    int64_t first_channel;
    /* Set by the memory pass, for a value with no parent. */
    size_t workspace_offset;
} Value;

typedef enum { PHASE_FORWARD, PHASE_BACKWARD, PHASE_UPDATE } Phase;

typedef struct {
    OpKind op;
    OpAttrs attrs;
    ValueId in[MAX_INPUTS];
    ValueId out[MAX_OUTPUTS];
    Phase phase; /* the graph's when the node was added */
} Node;

typedef struct {
    const char *name; /* must outlive the graph */
    ValueId value;
} Port;

typedef struct {
    State *state;
    Value *values;
    Node *nodes;
    Port *ports;
    int value_count, node_count, port_count;
    Phase phase;
    char *refusal; /* if set, why the model could not be built; compiling then fails with it */
} Graph;

Graph graph_create(State *state);
void graph_free(Graph *graph);

ValueId graph_value(Graph *graph, DType dtype, Shape shape);
ValueId graph_value_at(Graph *graph, DType dtype, Shape shape, Place place);
ValueId graph_state_value(Graph *graph, const StateEntry *entry);

/* Appends a node whose outputs already exist. */
void graph_append(Graph *graph, Node node);

/* Appends a node with a new fp32 value of this shape as its output 0, and returns that. */
ValueId graph_emit(Graph *graph, Node node, Shape shape);

ValueId graph_input(Graph *graph, const char *name, Shape shape);
void graph_output(Graph *graph, const char *name, ValueId value);
ValueId graph_port(const Graph *graph, const char *name);

/* The latest node that writes the value, or NULL. Valid until the next node is added. */
const Node *graph_producer(const Graph *graph, ValueId value);

/* The trained filter that the value is the whole of, or NULL. */
const StateEntry *graph_filter(const Graph *graph, ValueId value);

static inline Shape graph_shape(const Graph *graph, ValueId value)
{
    return graph->values[value].shape;
}

/* Whether anything outside the graph can see the value. */
static inline bool value_escapes(const Value *value)
{
    return value->is_port || value->place.bank != BANK_NONE;
}

static inline bool node_reads(const Node *node, ValueId value)
{
    for (int i = 0; value && i < MAX_INPUTS; i++)
        if (node->in[i] == value)
            return true;
    return false;
}

/* Whether a node can be put off until after a later one of the same graph. */
bool node_can_follow(const Node *node, const Node *later);

/* The value that owns this one's memory, and where in its channels this one starts. */
ValueId graph_root(const Graph *graph, ValueId value, int64_t *first_channel);

/* The node as a kernel sees it, with shapes and strides but no data. */
Call graph_call(const Graph *graph, const Node *node);

#endif
