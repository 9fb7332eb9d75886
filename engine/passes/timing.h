/* How long each of a program's calls takes. */
#ifndef ENGINE_PASSES_TIMING_H
#define ENGINE_PASSES_TIMING_H

#include "engine/passes/program.h"

/* Runs the program once, call by call. Returns a timing for each, in its node's phase unless
 * `phase` is given. The caller frees them. */
DdTiming *program_run_timed(const Program *program, const char *phase);

#endif
