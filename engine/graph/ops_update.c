/* Operations that update the state in place. */
#include <stdio.h>

#include "engine/graph/op.h"

void graph_tally(Graph *graph, const char *name, ValueId scalar, int64_t weight)
{
    StateEntry total = {.dtype = DTYPE_F64,
                        .shape = shape_rows(1, 1),
                        .form = FORM_SCALAR,
                        .place = {.bank = BANK_CONTROL}};
    snprintf(total.name, sizeof total.name, TALLY_PREFIX "%s", name);
    graph_append(graph, (Node){OP_TALLY,
                               {.gain = (float)weight},
                               .in = {scalar},
                               .out = {graph_state_value(graph, &total)}});
}

const Op update_ops[] = {
    {"track_moments", OP_TRACK_MOMENTS, .stops_gradient = true},
    {"adam", OP_ADAM, .stops_gradient = true},
    {"tally", OP_TALLY, .stops_gradient = true},
    {0},
};
