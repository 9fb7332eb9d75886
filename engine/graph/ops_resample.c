/* Operations that change an image's size. */
#include <assert.h>

#include "engine/graph/op.h"

Shape window_output(Window window, Shape input, int64_t channels)
{
    Extent size = window.size, stride = window.stride, pad = window.pad;
    return (Shape){input.n, (input.d + 2L * pad.d - size.d) / stride.d + 1,
                   (input.h + 2L * pad.h - size.h) / stride.h + 1,
                   (input.w + 2L * pad.w - size.w) / stride.w + 1, channels};
}

static ValueId emit_resized(Graph *graph, OpKind op, ValueId x, int64_t height, int64_t width)
{
    Shape shape = graph_shape(graph, x);
    shape.h = height;
    shape.w = width;
    return graph_emit(graph, (Node){op, .in = {x}}, shape);
}

ValueId graph_max_pool(Graph *graph, ValueId x, int size, int stride, int pad)
{
    assert(size * size <= UINT8_MAX && 2 * pad <= size);
    Window window = {{1, size, size}, {1, stride, stride}, {0, pad, pad}};
    Shape input = graph_shape(graph, x), shape = window_output(window, input, input.c);
    Node node = {OP_MAX_POOL, {.window = window}, .in = {x}};
    node.out[1] = graph_value(graph, DTYPE_U8, shape);
    return graph_emit(graph, node, shape);
}

ValueId graph_halve(Graph *graph, ValueId x)
{
    Shape shape = graph_shape(graph, x);
    assert(shape.h >= 2 && shape.w >= 2);
    return emit_resized(graph, OP_HALVE, x, shape.h / 2, shape.w / 2);
}

ValueId graph_upsample(Graph *graph, ValueId x, int factor)
{
    Shape shape = graph_shape(graph, x);
    return emit_resized(graph, OP_UPSAMPLE, x, shape.h * factor, shape.w * factor);
}

ValueId graph_reframe(Graph *graph, ValueId x, int64_t height, int64_t width)
{
    Shape shape = graph_shape(graph, x);
    assert(height < 2 * shape.h && width < 2 * shape.w);
    return height == shape.h && width == shape.w
               ? x
               : emit_resized(graph, OP_REFRAME, x, height, width);
}

static void resample_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    static const OpKind back[OP_COUNT] = {[OP_MAX_POOL] = OP_MAX_POOL_BACK,
                                          [OP_HALVE] = OP_HALVE_BACK,
                                          [OP_UPSAMPLE] = OP_UPSAMPLE_BACK};
    din[0] = graph_emit(graph, (Node){back[node->op], node->attrs, .in = {dout, node->out[1]}},
                        graph_shape(graph, node->in[0]));
}

const Op resample_ops[] = {
    {"max_pool", OP_MAX_POOL, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"max_pool_back", OP_MAX_POOL_BACK, .takes_addend = true},
    {"halve", OP_HALVE, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"halve_back", OP_HALVE_BACK, .takes_addend = true},
    {"upsample", OP_UPSAMPLE, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"upsample_back", .kind = OP_UPSAMPLE_BACK},
    {"reframe", .kind = OP_REFRAME, .precision = PRECISION_FOLLOWS}, /* evaluation only */
    {0},
};
