/* The operations from which losses and metrics are built. */
#include <assert.h>
#include <string.h>

#include "engine/graph/op.h"

static ValueId emit_comparison(Graph *graph, OpKind op, ValueId x, ValueId target)
{
    assert(shape_equal(graph_shape(graph, x), graph_shape(graph, target)));
    return graph_emit(graph, (Node){op, .in = {x, target}}, shape_rows(1, 1));
}

ValueId graph_mse(Graph *graph, ValueId x, ValueId target)
{
    return emit_comparison(graph, OP_MSE, x, target);
}

ValueId graph_mae(Graph *graph, ValueId x, ValueId target)
{
    return emit_comparison(graph, OP_MAE, x, target);
}

ValueId graph_bce(Graph *graph, ValueId logits, ValueId targets)
{
    return emit_comparison(graph, OP_BCE, logits, targets);
}

static ValueId emit_by_class(Graph *graph, OpKind op, ValueId logits, ValueId classes)
{
    assert(graph_shape(graph, classes).c == 1);
    assert(shape_pixels(graph_shape(graph, classes)) == shape_pixels(graph_shape(graph, logits)));
    return graph_emit(graph, (Node){op, .in = {logits, classes}}, shape_rows(1, 1));
}

ValueId graph_cross_entropy(Graph *graph, ValueId logits, ValueId classes)
{
    return emit_by_class(graph, OP_CROSS_ENTROPY, logits, classes);
}

ValueId graph_accuracy(Graph *graph, ValueId logits, ValueId classes)
{
    return emit_by_class(graph, OP_ACCURACY, logits, classes);
}

ValueId graph_ssim_range(Graph *graph, ValueId x)
{
    return graph_emit(graph, (Node){OP_SSIM_RANGE, .in = {x}}, shape_rows(1, 1));
}

ValueId graph_ssim(Graph *graph, ValueId x, ValueId target, ValueId range)
{
    assert(graph_shape(graph, x).c == 1);
    return graph_emit(graph, (Node){OP_SSIM, .in = {x, target, range}}, shape_rows(1, SSIM_TERMS));
}

ValueId graph_power_product(Graph *graph, ValueId terms, float gain, float offset,
                            const float powers[])
{
    int64_t count = graph_shape(graph, terms).c;
    assert(count <= MAX_POWERS);
    Node node = {OP_POWER_PRODUCT, {.gain = gain, .offset = offset}, .in = {terms}};
    memcpy(node.attrs.powers, powers, (size_t)count * sizeof(float));
    return graph_emit(graph, node, shape_rows(1, 1));
}

/* Each backward operation takes the gradient, then the forward one's inputs. */
static void loss_gradient(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS])
{
    static const OpKind back[OP_COUNT] = {[OP_MSE] = OP_MSE_BACK,
                                          [OP_MAE] = OP_MAE_BACK,
                                          [OP_CROSS_ENTROPY] = OP_CROSS_ENTROPY_BACK,
                                          [OP_BCE] = OP_BCE_BACK,
                                          [OP_SSIM] = OP_SSIM_BACK,
                                          [OP_POWER_PRODUCT] = OP_POWER_PRODUCT_BACK};
    Node gradient = {back[node->op], node->attrs,
                     .in = {dout, node->in[0], node->in[1], node->in[2]}};
    din[0] = graph_emit(graph, gradient, graph_shape(graph, node->in[0]));
}

const Op loss_ops[] = {
    {"mse", OP_MSE, .gradient = loss_gradient},
    {"mse_back", OP_MSE_BACK, .takes_addend = true},
    {"mae", OP_MAE, .gradient = loss_gradient, .precision = PRECISION_REDUCES},
    {"mae_back", OP_MAE_BACK, .takes_addend = true},
    {"cross_entropy", OP_CROSS_ENTROPY, .gradient = loss_gradient},
    {"cross_entropy_back", OP_CROSS_ENTROPY_BACK, .takes_addend = true},
    {"accuracy", OP_ACCURACY, .stops_gradient = true},
    {"bce", OP_BCE, .gradient = loss_gradient},
    {"bce_back", OP_BCE_BACK, .takes_addend = true},
    {"ssim_range", OP_SSIM_RANGE, .stops_gradient = true},
    {"ssim", OP_SSIM, .gradient = loss_gradient},
    {"ssim_back", OP_SSIM_BACK, .takes_addend = true},
    {"power_product", OP_POWER_PRODUCT, .gradient = loss_gradient},
    {"power_product_back", .kind = OP_POWER_PRODUCT_BACK},
    {0},
};
