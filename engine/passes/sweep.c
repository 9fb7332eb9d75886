/* Dead-code removal. */
#include "engine/passes/passes.h"
#include "engine/support/alloc.h"

void pass_sweep(Graph *graph)
{
    bool *needed = alloc_zeroed((size_t)graph->value_count, sizeof *needed);
    for (ValueId id = 1; id < graph->value_count; id++)
        needed[id] = value_escapes(&graph->values[id]);

    for (int n = graph->node_count - 1; n >= 0; n--) {
        Node *node = &graph->nodes[n];
        bool live = false;
        for (int i = 0; i < MAX_OUTPUTS; i++)
            live |= node->out[i] && needed[node->out[i]];
        if (!live) {
            *node = (Node){0};
            continue;
        }
        for (int i = 0; i < MAX_OUTPUTS; i++)
            if (!needed[node->out[i]] && (op_of(node->op)->optional_outputs & SLOT(i)))
                node->out[i] = 0;
        for (int i = 0; i < MAX_INPUTS; i++)
            needed[node->in[i]] = true;
    }
    free(needed);

    int kept = 0;
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].op != OP_NONE)
            graph->nodes[kept++] = graph->nodes[n];
    graph->node_count = kept;
}
