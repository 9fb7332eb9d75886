/* Convolution. */
#include <assert.h>

#include "engine/graph/op.h"
#include "kernels/pair.h"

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

bool conv_axis_is_plain(int64_t x, int64_t y, int size, int stride, int pad)
{
    int64_t room = x + 2L * pad - size;
    return pad < size && room >= 0 && room / stride + 1 == y;
}

static Extent at_least_one(Extent extent)
{
    return (Extent){1, extent.h ? extent.h : 1, extent.w ? extent.w : 1};
}

static Convolution with_defaults(Convolution conv, Shape x, Shape weights)
{
    conv.stride = at_least_one(conv.stride);
    conv.dilation = at_least_one(
        (Extent){1, weights.h > 1 ? conv.dilation.h : 1, weights.w > 1 ? conv.dilation.w : 1});
    conv.groups = min64(max64(conv.groups, 1), x.c);
    return conv;
}

static int64_t convolved_side(int64_t side, int64_t size, int stride, int dilation, int64_t margins,
                              bool transposed)
{
    int64_t beyond = (size - 1) * dilation + 1 - margins;
    if (transposed)
        return (side - 1) * stride + beyond;
    return side < beyond ? 0 : (side - beyond) / stride + 1;
}

Shape convolution_shape(Shape x, Shape weights, Convolution conv)
{
    conv = with_defaults(conv, x, weights);
    x.h = convolved_side(x.h, weights.h, conv.stride.h, conv.dilation.h,
                         (int64_t)conv.pad.top + conv.pad.bottom - conv.output_padding.h,
                         conv.transposed);
    x.w = convolved_side(x.w, weights.w, conv.stride.w, conv.dilation.w,
                         (int64_t)conv.pad.left + conv.pad.right - conv.output_padding.w,
                         conv.transposed);
    x.c = conv.transposed ? weights.c * conv.groups : weights.n;
    return x;
}

static bool is_dilated(Convolution conv)
{
    return conv.dilation.h > 1 || conv.dilation.w > 1;
}

/* pass_lower_convs needs a dilated layer to have stride 1, so the stride becomes a step of its own.
 * That wastes work, but such layers are rare. */
static ValueId strided_apart(Graph *graph, ValueId x, ValueId weights, ValueId bias,
                             Convolution conv, Shape result)
{
    AxisMap down = {TAKE_NEAREST, .step = conv.stride.h},
            across = {TAKE_NEAREST, .step = conv.stride.w};
    conv.stride = (Extent){0};
    if (!conv.transposed)
        return graph_resample(graph, graph_convolution(graph, x, weights, bias, conv), down, across,
                              result.h, result.w);
    Shape spread = graph_shape(graph, x);
    spread.h = (spread.h - 1) * (int64_t)down.step + 1;
    spread.w = (spread.w - 1) * (int64_t)across.step + 1;
    Node node = {OP_RESAMPLE_BACK, {.down = down, .across = across}, .in = {x}};
    return graph_convolution(graph, graph_emit(graph, node, spread), weights, bias, conv);
}

ValueId graph_convolution(Graph *graph, ValueId x, ValueId weights, ValueId bias, Convolution conv)
{
    Shape input = graph_shape(graph, x), filter = graph_shape(graph, weights);
    Shape result = convolution_shape(input, filter, conv);
    conv = with_defaults(conv, input, filter);
    assert(input.d == 1 && filter.d == 1 && result.h > 0 && result.w > 0);
    assert(filter.n % conv.groups == 0 &&
           input.c == (conv.transposed ? filter.n : filter.c * conv.groups));
    if (is_dilated(conv) && (conv.stride.h > 1 || conv.stride.w > 1))
        return strided_apart(graph, x, weights, bias, conv, result);

    Extent pad = {0, conv.pad.top, conv.pad.left};
    Shape from = conv.transposed ? result : input, to = conv.transposed ? input : result;
    bool plain = conv.groups == 1 && !is_dilated(conv) &&
                 conv_axis_is_plain(from.h, to.h, (int)filter.h, conv.stride.h, pad.h) &&
                 conv_axis_is_plain(from.w, to.w, (int)filter.w, conv.stride.w, pad.w);
    Node node = {.attrs = conv_attrs(graph, weights, conv.stride, pad)};
    node.attrs.dilation = plain ? (Extent){0} : conv.dilation;
    node.in[CONV_WEIGHTS] = weights;
    if (!conv.transposed) {
        node.op = plain ? OP_CONV : OP_GENERAL_CONV;
        node.in[CONV_X] = x;
        node.in[CONV_BIAS] = bias;
        return graph_emit(graph, node, result);
    }
    node.op = plain ? OP_CONV_BACK_DATA : OP_GENERAL_CONV_BACK_DATA;
    node.in[CONV_DY] = x;
    ValueId y = graph_emit(graph, node, result);
    return bias ? graph_bias(graph, y, bias) : y;
}

/* One of the three directions of OP_CONV, or the same of OP_GENERAL_CONV if `op` is one of those.
 */
static OpKind like(OpKind op, OpKind direction)
{
    return op >= OP_GENERAL_CONV ? OP_GENERAL_CONV + (direction - OP_CONV) : direction;
}

static void conv_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    ValueId x = node->in[CONV_X], weights = node->in[CONV_WEIGHTS], bias = node->in[CONV_BIAS];
    Node to_weights = {like(node->op, OP_CONV_BACK_WEIGHTS), node->attrs,
                       .in = {[CONV_X] = x, [CONV_DY] = dout}};
    if (bias)
        din[CONV_BIAS] = to_weights.out[1] =
            graph_value(graph, DTYPE_F32, graph_shape(graph, bias));
    din[CONV_WEIGHTS] = graph_emit(graph, to_weights, graph_shape(graph, weights));

    Node to_data = {like(node->op, OP_CONV_BACK_DATA), node->attrs,
                    .in = {[CONV_WEIGHTS] = weights, [CONV_DY] = dout}};
    din[CONV_X] = graph_emit(graph, to_data, graph_shape(graph, x));
}

/* The output's gradient stands where the input of the convolution that goes the other way would. */
static void transposed_gradient(Graph *graph, const Node *node, ValueId dout,
                                ValueId din[MAX_INPUTS])
{
    ValueId x = node->in[CONV_DY], weights = node->in[CONV_WEIGHTS];
    Node to_weights = {like(node->op, OP_CONV_BACK_WEIGHTS), node->attrs,
                       .in = {[CONV_X] = dout, [CONV_DY] = x}};
    din[CONV_WEIGHTS] = graph_emit(graph, to_weights, graph_shape(graph, weights));
    Node to_data = {like(node->op, OP_CONV), node->attrs,
                    .in = {[CONV_X] = dout, [CONV_WEIGHTS] = weights}};
    din[CONV_DY] = graph_emit(graph, to_data, graph_shape(graph, x));
}

/* A multiply and an add for each weight that is not skipped, at each output pixel, in all three
 * directions. */
static double conv_flops(const Call *call)
{
    const Tensor *y = &call->in[CONV_DY], *weights = &call->in[CONV_WEIGHTS];
    y = tensor_present(y) ? y : &call->out[0];
    weights = tensor_present(weights) ? weights : &call->out[0];
    int64_t count =
        call->attrs.kept_weights ? call->attrs.kept_weights : shape_elements(weights->shape);
    return 2 * (double)shape_pixels(y->shape) * (double)count;
}

static double both_flops(const Call *call)
{
    return 2 * conv_flops(call);
}

static double pair_flops(const Call *call)
{
    Call halves[2];
    pair_split(call, halves);
    return conv_flops(&halves[0]) + conv_flops(&halves[1]);
}

const Op conv_ops[] = {
    {"conv", OP_CONV, conv_gradient, .optional_outputs = SLOT(1), .flops = conv_flops,
     .precision = PRECISION_MULTIPLIES},
    {"conv_back_data", OP_CONV_BACK_DATA, transposed_gradient, .takes_addend = true,
     .optional_outputs = SLOT(0), .flops = conv_flops, .precision = PRECISION_MULTIPLIES},
    {"conv_back_fused", OP_CONV_BACK_FUSED, .takes_addend = true, .optional_outputs = SLOT(0),
     .flops = conv_flops},
    {"conv_back_both", OP_CONV_BACK_BOTH, .takes_addend = true,
     .optional_outputs = SLOT(BOTH_DX) | SLOT(BOTH_DBIAS), .flops = both_flops},
    {"conv_pair", OP_CONV_PAIR, .flops = pair_flops},
    {"conv_back_weights", OP_CONV_BACK_WEIGHTS, .optional_outputs = SLOT(1), .flops = conv_flops},
    {"general_conv", OP_GENERAL_CONV, conv_gradient, .flops = conv_flops,
     .precision = PRECISION_MULTIPLIES},
    {"general_conv_back_data", OP_GENERAL_CONV_BACK_DATA, transposed_gradient, .takes_addend = true,
     .flops = conv_flops, .precision = PRECISION_MULTIPLIES},
    {"general_conv_back_weights", OP_GENERAL_CONV_BACK_WEIGHTS, .optional_outputs = SLOT(1),
     .flops = conv_flops},
    {0},
};
