/* Turns a loss into a training step. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/passes/passes.h"

static ValueId control_scalar(Graph *graph, const char *name, DType dtype)
{
    StateEntry entry = {.dtype = dtype,
                        .shape = shape_rows(1, 1),
                        .form = FORM_SCALAR,
                        .place = {.bank = BANK_CONTROL}};
    snprintf(entry.name, sizeof entry.name, "%s", name);
    return graph_state_value(graph, &entry);
}

/* The padding between parameters has a zero gradient, so Adam leaves it at zero. */
static ValueId whole_bank(Graph *graph, Bank bank)
{
    size_t floats = state_bank_bytes(graph->state, bank) / sizeof(float);
    return graph_value_at(graph, DTYPE_F32, shape_rows(1, (int64_t)floats), (Place){bank, 0});
}

void pass_update(Graph *graph, ValueId loss)
{
    int forward_values = graph->value_count;
    ValueId *gradients = pass_autodiff(graph, loss);
    for (ValueId id = 1; id < forward_values; id++) {
        Place place = graph->values[id].place;
        if (place.bank != BANK_PARAMETERS || !gradients[id])
            continue;
        ValueId gradient = gradients[id];
        if (value_escapes(&graph->values[gradient])) /* two parameters with one gradient */
            gradient = graph_copy(graph, gradient);
        graph->values[gradient].place = (Place){BANK_GRADIENTS, place.offset_bytes};
    }
    free(gradients);

    Node adam = {OP_ADAM, .attrs = {.beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8}};
    adam.in[0] = whole_bank(graph, BANK_GRADIENTS);
    adam.in[1] = control_scalar(graph, LEARNING_RATE_ENTRY, DTYPE_F32);
    adam.out[0] = whole_bank(graph, BANK_PARAMETERS);
    adam.out[1] = whole_bank(graph, BANK_FIRST_MOMENTS);
    adam.out[2] = whole_bank(graph, BANK_SECOND_MOMENTS);
    adam.out[3] = control_scalar(graph, "adam_steps", DTYPE_I64);
    graph_append(graph, adam);
}
