/* Convolution. */
#include <assert.h>

#include "engine/graph/op.h"

static OpAttrs conv_attrs(const Graph *graph, ValueId weights, Extent stride, Extent pad)
{
    Shape filter = graph_shape(graph, weights);
    return (OpAttrs){.window = {{(int)filter.d, (int)filter.h, (int)filter.w}, stride, pad},
                     .weights_are_parameters =
                         graph->values[weights].place.bank == BANK_PARAMETERS};
}

ValueId graph_conv(Graph *graph, ValueId x, ValueId weights, ValueId bias, Extent stride,
                   Extent pad)
{
    Shape filter = graph_shape(graph, weights), input = graph_shape(graph, x);
    assert(filter.c == input.c);
    Node node = {OP_CONV, conv_attrs(graph, weights, stride, pad),
                 .in = {[CONV_X] = x, [CONV_WEIGHTS] = weights, [CONV_BIAS] = bias}};
    return graph_emit(graph, node, window_output(node.attrs.window, input, filter.n));
}

ValueId graph_conv_transposed(Graph *graph, ValueId x, ValueId weights, Extent stride, Extent pad)
{
    Shape filter = graph_shape(graph, weights), input = graph_shape(graph, x);
    assert(filter.n == input.c);
    Node node = {OP_CONV_BACK_DATA, conv_attrs(graph, weights, stride, pad),
                 .in = {[CONV_WEIGHTS] = weights, [CONV_DY] = x}};
    return graph_emit(graph, node,
                      (Shape){input.n, (input.d - 1) * stride.d - 2L * pad.d + filter.d,
                              (input.h - 1) * stride.h - 2L * pad.h + filter.h,
                              (input.w - 1) * stride.w - 2L * pad.w + filter.w, filter.c});
}

static void conv_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    ValueId x = node->in[CONV_X], weights = node->in[CONV_WEIGHTS], bias = node->in[CONV_BIAS];
    Node to_weights = {OP_CONV_BACK_WEIGHTS, node->attrs, .in = {[CONV_X] = x, [CONV_DY] = dout}};
    if (bias)
        din[CONV_BIAS] = to_weights.out[1] =
            graph_value(graph, DTYPE_F32, graph_shape(graph, bias));
    din[CONV_WEIGHTS] = graph_emit(graph, to_weights, graph_shape(graph, weights));

    Node to_data = {OP_CONV_BACK_DATA, node->attrs,
                    .in = {[CONV_WEIGHTS] = weights, [CONV_DY] = dout}};
    din[CONV_X] = graph_emit(graph, to_data, graph_shape(graph, x));
}

/* The output's gradient stands where the input of the convolution that goes the other way would. */
static void transposed_gradient(Graph *graph, const Node *node, ValueId dout,
                                ValueId din[MAX_INPUTS])
{
    ValueId x = node->in[CONV_DY], weights = node->in[CONV_WEIGHTS];
    Node to_weights = {OP_CONV_BACK_WEIGHTS, node->attrs, .in = {[CONV_X] = dout, [CONV_DY] = x}};
    din[CONV_WEIGHTS] = graph_emit(graph, to_weights, graph_shape(graph, weights));
    Node to_data = {OP_CONV, node->attrs, .in = {[CONV_X] = dout, [CONV_WEIGHTS] = weights}};
    din[CONV_DY] = graph_emit(graph, to_data, graph_shape(graph, x));
}

/* A multiply and an add for each weight at each output pixel, in all three directions. */
static double conv_flops(const Call *call)
{
    const Tensor *y = call->op == OP_CONV ? &call->out[0] : &call->in[CONV_DY];
    const Tensor *weights =
        call->op == OP_CONV_BACK_WEIGHTS ? &call->out[0] : &call->in[CONV_WEIGHTS];
    return 2 * (double)shape_pixels(y->shape) * (double)shape_elements(weights->shape);
}

const Op conv_ops[] = {
    {"conv", OP_CONV, conv_gradient, .optional_outputs = SLOT(1), .flops = conv_flops,
     .precision = PRECISION_MULTIPLIES},
    {"conv_back_data", OP_CONV_BACK_DATA, transposed_gradient, .takes_addend = true,
     .optional_outputs = SLOT(0), .flops = conv_flops, .precision = PRECISION_MULTIPLIES},
    {"conv_back_fused", OP_CONV_BACK_FUSED, .takes_addend = true, .optional_outputs = SLOT(0),
     .flops = conv_flops},
    {"conv_back_weights", OP_CONV_BACK_WEIGHTS, .optional_outputs = SLOT(1), .flops = conv_flops},
    {0},
};
