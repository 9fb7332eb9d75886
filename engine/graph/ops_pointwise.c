/* Operations that treat each element alone. */
#include <assert.h>

#include "engine/graph/op.h"

static ValueId emit_like_input(Graph *graph, Node node)
{
    return graph_emit(graph, node, graph_shape(graph, node.in[0]));
}

ValueId graph_copy(Graph *graph, ValueId x)
{
    return emit_like_input(graph, (Node){OP_COPY, .in = {x}});
}

ValueId graph_fill(Graph *graph, Shape shape, float value)
{
    return graph_emit(graph, (Node){OP_FILL, .attrs = {.offset = value}}, shape);
}

ValueId graph_add(Graph *graph, ValueId a, ValueId b)
{
    assert(shape_equal(graph_shape(graph, a), graph_shape(graph, b)));
    return emit_like_input(graph, (Node){OP_ADD, .in = {a, b}});
}

ValueId graph_scale(Graph *graph, ValueId x, float gain, float offset)
{
    return emit_like_input(graph, (Node){OP_SCALE, {.gain = gain, .offset = offset}, .in = {x}});
}

ValueId graph_leaky(Graph *graph, ValueId x, float slope)
{
    assert(slope >= 0);
    return emit_like_input(graph, (Node){OP_LEAKY, {.slope = slope}, .in = {x}});
}

static void pass_gradient_on(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    (void)graph;
    for (int i = 0; node->in[i]; i++)
        din[i] = dout;
}

static void scale_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    din[0] = graph_scale(graph, dout, node->attrs.gain, 0);
}

/* Reads the output, which is positive exactly where the input is, so the input need not be kept. */
static void leaky_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    din[0] = emit_like_input(graph, (Node){OP_LEAKY_BACK, node->attrs, .in = {dout, node->out[0]}});
}

const Op pointwise_ops[] = {
    {"copy", OP_COPY, .gradient = pass_gradient_on, .precision = PRECISION_FOLLOWS},
    {"fill", OP_FILL, .stops_gradient = true},
    {"add", OP_ADD, pass_gradient_on, .may_overwrite = SLOT(0) | SLOT(1),
     .precision = PRECISION_FOLLOWS},
    {"scale", OP_SCALE, scale_gradient, .may_overwrite = SLOT(0), .precision = PRECISION_FOLLOWS},
    {"leaky", OP_LEAKY, leaky_gradient, .may_overwrite = SLOT(0), .precision = PRECISION_FOLLOWS},
    {"leaky_back", OP_LEAKY_BACK, .may_overwrite = SLOT(0)},
    {0},
};
