#include "engine/passes/ports.h"

#include <assert.h>

float *program_port_address(const Program *program, const char *port)
{
    ValueId id = graph_port(&program->graph, port);
    if (!id)
        return NULL;
    const Value *value = &program->graph.values[id];
    assert(!value->parent && value->place.bank == BANK_NONE); /* no pass moves a port */
    return (void *)(program->workspace + value->workspace_offset);
}
