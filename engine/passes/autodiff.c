/* Reverse-mode differentiation: each operation's rule adds its gradient as more nodes. */
#include <assert.h>

#include "engine/passes/passes.h"
#include "engine/support/alloc.h"

ValueId *pass_autodiff(Graph *graph, ValueId loss)
{
    ValueId *gradients = alloc_zeroed((size_t)graph->value_count, sizeof *gradients);
    int forward_count = graph->node_count;
    gradients[loss] = graph_fill(graph, graph_shape(graph, loss), 1);
    for (int n = forward_count - 1; n >= 0; n--) {
        Node node = graph->nodes[n]; /* a copy, since rules grow the list */
        const Op *op = op_of(node.op);
        if (op->stops_gradient || !gradients[node.out[0]])
            continue;
        assert(op->gradient);
        ValueId din[MAX_INPUTS] = {0};
        op->gradient(graph, &node, gradients[node.out[0]], din);
        for (int i = 0; i < MAX_INPUTS; i++) {
            if (!graph->values[node.in[i]].needs_gradient)
                continue;
            assert(din[i]);
            ValueId *total = &gradients[node.in[i]];
            *total = *total ? graph_add(graph, *total, din[i]) : din[i];
        }
    }
    return gradients;
}
