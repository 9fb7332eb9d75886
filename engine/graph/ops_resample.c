/* Operations that change an image's size. */
#include <assert.h>

#include "engine/graph/op.h"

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

ValueId graph_max_unpool(Graph *graph, ValueId x, ValueId pooled)
{
    const Node *pool = graph_producer(graph, pooled);
    assert(pool && pool->op == OP_MAX_POOL);
    assert(shape_equal(graph_shape(graph, x), graph_shape(graph, pooled)));
    return graph_emit(graph, (Node){OP_MAX_POOL_BACK, pool->attrs, .in = {x, pool->out[1]}},
                      graph_shape(graph, pool->in[0]));
}

static ValueId emit_avg_pool(Graph *graph, ValueId x, Extent size, int stride)
{
    Window window = {.size = size, .stride = {1, stride, stride}};
    Shape input = graph_shape(graph, x);
    assert(size.h <= input.h && size.w <= input.w);
    return graph_emit(graph, (Node){OP_AVG_POOL, {.window = window}, .in = {x}},
                      window_output(window, input, input.c));
}

ValueId graph_avg_pool(Graph *graph, ValueId x, int size, int stride)
{
    return emit_avg_pool(graph, x, (Extent){1, size, size}, stride);
}

ValueId graph_global_avg_pool(Graph *graph, ValueId x)
{
    Shape shape = graph_shape(graph, x);
    return emit_avg_pool(graph, x, (Extent){1, (int)shape.h, (int)shape.w}, 1);
}

ValueId graph_box_mean(Graph *graph, ValueId x, int size)
{
    ValueId columns =
        emit_avg_pool(graph, graph_reflect(graph, x, size / 2), (Extent){1, size, 1}, 1);
    return emit_avg_pool(graph, columns, (Extent){1, 1, size}, 1);
}

ValueId graph_reflect(Graph *graph, ValueId x, int pad)
{
    Shape shape = graph_shape(graph, x);
    assert(pad < shape.h && pad < shape.w);
    shape.h += 2L * pad;
    shape.w += 2L * pad;
    Node node = {OP_REFLECT, {.window = {.pad = {0, pad, pad}}}, .in = {x}};
    return pad ? graph_emit(graph, node, shape) : x;
}

ValueId graph_crop(Graph *graph, ValueId volume, ValueId picks, Shape crops, int64_t first_channel,
                   int64_t vector_channel)
{
    Shape rows = graph_shape(graph, picks);
    assert(shape_pixels(rows) == crops.n && rows.c == CROP_COLUMNS);
    assert(first_channel + crops.c <= graph_shape(graph, volume).c);
    assert(!vector_channel || vector_channel + 3 <= crops.c);
    Node node = {
        OP_CROP, {.count = vector_channel, .first_channel = first_channel}, .in = {volume, picks}};
    return graph_emit(graph, node, crops);
}

static void resample_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    static const OpKind back[OP_COUNT] = {
        [OP_MAX_POOL] = OP_MAX_POOL_BACK, [OP_HALVE] = OP_HALVE_BACK,
        [OP_UPSAMPLE] = OP_UPSAMPLE_BACK, [OP_MAX_POOL_BACK] = OP_POOL_PICK,
        [OP_AVG_POOL] = OP_AVG_POOL_BACK, [OP_REFLECT] = OP_REFLECT_BACK};
    ValueId positions = node->op == OP_MAX_POOL_BACK ? node->in[1] : node->out[1];
    din[0] = graph_emit(graph, (Node){back[node->op], node->attrs, .in = {dout, positions}},
                        graph_shape(graph, node->in[0]));
}

const Op resample_ops[] = {
    {"max_pool", OP_MAX_POOL, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"max_pool_back", OP_MAX_POOL_BACK, resample_gradient, .takes_addend = true,
     .precision = PRECISION_FOLLOWS},
    {"halve", OP_HALVE, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"halve_back", OP_HALVE_BACK, .takes_addend = true},
    {"upsample", OP_UPSAMPLE, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"upsample_back", .kind = OP_UPSAMPLE_BACK},
    {"reframe", .kind = OP_REFRAME, .precision = PRECISION_FOLLOWS}, /* evaluation only */
    {"pool_pick", .kind = OP_POOL_PICK},
    {"avg_pool", OP_AVG_POOL, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"avg_pool_back", OP_AVG_POOL_BACK, .takes_addend = true},
    {"reflect", OP_REFLECT, .gradient = resample_gradient, .precision = PRECISION_FOLLOWS},
    {"reflect_back", OP_REFLECT_BACK, .takes_addend = true},
    {"crop", OP_CROP, .stops_gradient = true},
    {0},
};
