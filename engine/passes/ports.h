/* A program's ports as places on the device, for work there that fills or collects them. */
#ifndef ENGINE_PASSES_PORTS_H
#define ENGINE_PASSES_PORTS_H

#include "engine/passes/program.h"

/* NULL if the program, which must be bound, has no such port. */
float *program_port_address(const Program *program, const char *port);

#endif
