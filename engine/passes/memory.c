/* The memory planner: largest buffers first, each at the lowest offset that is free for as long
 * as it lives. */
#include "engine/passes/passes.h"
#include "engine/support/alloc.h"

enum { ALIGNMENT = 64 };

typedef struct {
    ValueId value;
    int first_node, last_node;
    size_t bytes, offset;
} Buffer;

static void touch(const Graph *graph, Buffer *buffers, ValueId id, int node)
{
    ValueId root = graph_root(graph, id, NULL);
    const Value *value = &graph->values[root];
    if (!root || value->place.bank != BANK_NONE)
        return;
    Buffer *buffer = &buffers[root];
    if (!buffer->value) {
        int64_t bytes = shape_elements(value->shape) * (int64_t)dtype_bytes(value->dtype);
        *buffer = (Buffer){root, node, node, (size_t)round_up(bytes, ALIGNMENT), 0};
    }
    if (node > buffer->last_node)
        buffer->last_node = node;
}

static int largest_first(const void *left, const void *right)
{
    const Buffer *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->value - b->value;
}

/* Places buffers[count] among the earlier ones, which it keeps sorted by offset. */
static size_t place_next(Buffer *buffers, int count)
{
    Buffer next = buffers[count];
    for (int i = 0; i < count && buffers[i].offset < next.offset + next.bytes; i++) {
        const Buffer *other = &buffers[i];
        bool coexist = other->first_node <= next.last_node && next.first_node <= other->last_node;
        if (coexist && other->offset + other->bytes > next.offset)
            next.offset = other->offset + other->bytes;
    }
    int position = count;
    for (; position > 0 && buffers[position - 1].offset > next.offset; position--)
        buffers[position] = buffers[position - 1];
    buffers[position] = next;
    return next.offset + next.bytes;
}

size_t pass_plan_memory(Graph *graph)
{
    Buffer *buffers = alloc_zeroed((size_t)graph->value_count, sizeof *buffers);
    for (int i = 0; i < graph->port_count; i++) {
        touch(graph, buffers, graph->ports[i].value, 0);
        touch(graph, buffers, graph->ports[i].value, graph->node_count);
    }
    for (int n = 0; n < graph->node_count; n++) {
        for (int i = 0; i < MAX_INPUTS; i++)
            touch(graph, buffers, graph->nodes[n].in[i], n);
        for (int i = 0; i < MAX_OUTPUTS; i++)
            touch(graph, buffers, graph->nodes[n].out[i], n);
    }

    qsort(buffers, (size_t)graph->value_count, sizeof *buffers, largest_first);
    size_t total = 0;
    int count = 0;
    for (; count < graph->value_count && buffers[count].value; count++) {
        size_t end = place_next(buffers, count);
        total = end > total ? end : total;
    }
    for (int i = 0; i < count; i++)
        graph->values[buffers[i].value].workspace_offset = buffers[i].offset;
    free(buffers);
    return total;
}
