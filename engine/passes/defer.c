/* Nothing waits for a weight gradient until the update, or until its mean over the ranks is begun.
 * Where the back end can run many as one, they all move there, at the cost of keeping their inputs
 * until then. */
#include "engine/passes/passes.h"
#include "engine/support/alloc.h"

static bool can_wait(const Graph *graph, const Backend *backend, int n, int end)
{
    const Node *node = &graph->nodes[n];
    if (node->op != OP_CONV_BACK_WEIGHTS || !node_can_follow(node, &graph->nodes[end - 1]))
        return false;
    Call call = graph_call(graph, node);
    const Kernel *kernel = backend_find_kernel(backend, &call);
    return kernel && kernel->batches;
}

static void defer_between(Graph *graph, const Backend *backend, int begin, int end)
{
    int kept = begin, deferred = 0;
    Node *waiting = alloc_zeroed((size_t)end, sizeof *waiting);
    for (int n = begin; n < end; n++)
        if (can_wait(graph, backend, n, end))
            waiting[deferred++] = graph->nodes[n];
        else
            graph->nodes[kept++] = graph->nodes[n];
    for (int i = 0; i < deferred; i++)
        graph->nodes[kept + i] = waiting[i];
    free(waiting);
}

void pass_defer(Graph *graph, const Backend *backend)
{
    for (int begin = 0, end = 0; end < graph->node_count; end++)
        if (graph->nodes[end].phase == PHASE_UPDATE) {
            defer_between(graph, backend, begin, end);
            begin = end + 1;
        }
}
