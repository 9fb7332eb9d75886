#include "engine/passes/zeros.h"

#include <math.h>

#include "engine/graph/op.h"
#include "engine/passes/choices.h"

/* The trained filter whose every weight the node reads, or NULL. A pair has counted its own. */
static const StateEntry *filter_of(const Graph *graph, const Node *node)
{
    return op_of(node->op)->flops && node->op != OP_CONV_PAIR
               ? graph_filter(graph, node->in[CONV_WEIGHTS])
               : NULL;
}

void pass_mark_held(Graph *graph)
{
    for (int n = 0; graph->state->holds_weights && n < graph->node_count; n++) {
        Node *node = &graph->nodes[n];
        const StateEntry *filter = node->op == OP_CONV_BACK_BOTH ? filter_of(graph, node) : NULL;
        /* The call may make the gradient of another layer that has the same dy. */
        Place gradient = graph->values[node->out[BOTH_DWEIGHTS]].place;
        if (filter && gradient.bank == BANK_GRADIENTS &&
            gradient.offset_bytes == filter->place.offset_bytes)
            node->in[CONV_HELD] = graph_value_at(graph, DTYPE_F32, filter->shape,
                                                 (Place){BANK_HELD, gradient.offset_bytes});
    }
}

static bool prepare_to_skip(Candidate *candidate, Backend *backend, Call call, int64_t kept)
{
    call.attrs.kept_weights = kept;
    const Kernel *kernel = kept ? backend_find_kernel(backend, &call) : NULL;
    return kernel && kernel->skips_zeros && candidate_prepare(candidate, backend, kernel, &call);
}

size_t zeros_scratch_bytes(const Program *program)
{
    const Graph *graph = &program->graph;
    bool may_change = graph->state->holds_weights || graph->state->may_be_sparse;
    size_t most = 0;
    for (int n = 0; may_change && n < graph->node_count; n++) {
        Candidate candidate;
        if (!filter_of(graph, &graph->nodes[n]) ||
            !prepare_to_skip(&candidate, graph->state->backend, program->launches[n].call, 1))
            continue;
        most = candidate.plan.scratch_bytes > most ? candidate.plan.scratch_bytes : most;
        candidate_release(&candidate);
    }
    return most;
}

double zeros_foreseen_flops(const Program *program, double density)
{
    const Graph *graph = &program->graph;
    double flops = 0;
    for (int n = 0; n < graph->node_count; n++) {
        const Launch *launch = &program->launches[n];
        const StateEntry *filter = filter_of(graph, &graph->nodes[n]);
        double weights = filter && !filter->spared ? (double)shape_elements(filter->shape) : 0;
        int64_t kept = llround(density * weights);
        Candidate candidate = {0};
        bool skips = prepare_to_skip(&candidate, graph->state->backend, launch->call, kept);
        flops += launch->flops * (skips ? (double)kept / weights : 1);
        candidate_release(&candidate);
    }
    return flops;
}

void program_skip_zeros(Program *program)
{
    const Graph *graph = &program->graph;
    for (int n = 0; n < graph->node_count; n++) {
        Launch *launch = &program->launches[n];
        const StateEntry *filter = filter_of(graph, &graph->nodes[n]);
        Candidate candidate;
        if (!filter ||
            !prepare_to_skip(&candidate, graph->state->backend, launch->call, filter->kept_weights))
            continue;
        program_swap(program, n, &candidate);
        candidate_release(&candidate);
        launch->call.attrs.kept_weights = filter->kept_weights;
        double saved = launch->flops - op_of(launch->call.op)->flops(&launch->call);
        launch->flops -= saved;
        program->flops -= saved;
        program->skipped_flops += saved;
    }
}

bool program_skips_zeros_of(const Program *program, const StateEntry *filter)
{
    for (int n = 0; n < program->graph.node_count; n++)
        if (program->launches[n].kernel->skips_zeros &&
            filter_of(&program->graph, &program->graph.nodes[n]) == filter)
            return true;
    return false;
}
