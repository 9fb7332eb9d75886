/* Turns a loss into a training step. */
#include <stdlib.h>

#include "engine/passes/passes.h"

enum { FIRST_LOSS_SCALE = 65536, CLEAN_STEPS_TO_DOUBLE = 2000 };

static bool uses_fp16(const Graph *graph)
{
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].attrs.multiply_in == DTYPE_F16)
            return true;
    return false;
}

/* The padding between parameters has a zero gradient, so Adam leaves it at zero. */
static ValueId whole_bank(Graph *graph, Bank bank)
{
    size_t floats = state_bank_bytes(graph->state, bank) / sizeof(float);
    return graph_value_at(graph, DTYPE_F32, shape_rows(1, (int64_t)floats), (Place){bank, 0});
}

/* A gradient can overflow while the loss is sound. On a constant image, such as a patch of air,
 * every norm of a fresh network sees no variance, and so multiplies the gradient by 316. */
static ValueId add_gate(Graph *graph, ValueId loss_scale)
{
    Node check = {
        OP_GATE, {.count = CLEAN_STEPS_TO_DOUBLE}, .in = {whole_bank(graph, BANK_GRADIENTS)}};
    check.out[1] = graph_control(graph, SKIPPED_STEPS_ENTRY, DTYPE_F64, 0);
    if (loss_scale) {
        check.out[2] = loss_scale;
        check.out[3] = graph_control(graph, "clean_steps", DTYPE_I64, 0);
    }
    ValueId gate = graph_emit(graph, check, shape_rows(1, 1));
    /* The running statistics must wait to learn whether the step counts. */
    for (int n = 0, count = graph->node_count; n < count; n++) {
        Node node = graph->nodes[n];
        if (node.op != OP_TRACK_MOMENTS)
            continue;
        graph->nodes[n] = (Node){0};
        node.in[1] = gate;
        graph_append(graph, node);
    }
    return gate;
}

void pass_update(Graph *graph, ValueId loss, Optimizer optimizer)
{
    ValueId loss_scale =
        uses_fp16(graph) ? graph_control(graph, LOSS_SCALE_ENTRY, DTYPE_F32, FIRST_LOSS_SCALE) : 0;
    int forward_values = graph->value_count;
    ValueId *gradients = pass_autodiff(graph, loss, loss_scale);
    for (ValueId id = 1; id < forward_values; id++) {
        Place place = graph->values[id].place;
        if (place.bank != BANK_PARAMETERS || !gradients[id])
            continue;
        ValueId gradient = gradients[id];
        /* One that was passed on may be another parameter's too, or be in 16 bits. */
        if (value_escapes(&graph->values[gradient]) || graph->values[gradient].dtype != DTYPE_F32)
            gradient = graph_copy(graph, gradient);
        graph->values[gradient].place = (Place){BANK_GRADIENTS, place.offset_bytes};
    }
    free(gradients);

    graph->phase = PHASE_UPDATE;
    Node adam = {OP_ADAM,
                 .attrs = {.beta1 = optimizer.beta1, .beta2 = optimizer.beta2, .epsilon = 1e-8}};
    adam.in[0] = whole_bank(graph, BANK_GRADIENTS);
    adam.in[1] = graph_control(graph, LEARNING_RATE_ENTRY, DTYPE_F32, 0);
    adam.in[2] = add_gate(graph, loss_scale);
    adam.in[3] = graph->state->holds_weights ? whole_bank(graph, BANK_HELD) : 0;
    adam.out[0] = whole_bank(graph, BANK_PARAMETERS);
    adam.out[1] = whole_bank(graph, BANK_FIRST_MOMENTS);
    adam.out[2] = whole_bank(graph, BANK_SECOND_MOMENTS);
    adam.out[3] = graph_control(graph, "adam_steps", DTYPE_I64, 0);
    graph_append(graph, adam);
}
