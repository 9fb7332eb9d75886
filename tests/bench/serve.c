#include "tests/bench/serve.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/passes/timing.h"
#include "engine/support/clock.h"

static void finish_work(const Program *program)
{
    Backend *backend = program->graph.state->backend;
    if (backend->wait && !backend->wait(backend)) {
        fprintf(stderr, "a step failed: %s\n", backend->failure);
        exit(1);
    }
}

/* A GPU's step is short beside the wait for it, so the count doubles until the time is enough. */
static double time_step(Program *program)
{
    for (int steps = 1;; steps *= 2) {
        double started = clock_seconds();
        for (int i = 0; i < steps; i++)
            program_run(program);
        finish_work(program);
        double seconds = clock_seconds() - started;
        if (seconds >= 0.05)
            return seconds / steps;
    }
}

static size_t operand_bytes(const Call *call)
{
    size_t bytes = 0;
    for (int i = 0; i < MAX_INPUTS + MAX_OUTPUTS; i++) {
        const Tensor *tensor = i < MAX_INPUTS ? &call->in[i] : &call->out[i - MAX_INPUTS];
        bytes += (size_t)shape_elements(tensor->shape) * dtype_bytes(tensor->dtype);
    }
    return bytes;
}

static void time_kernels(const Program *program)
{
    DdTiming *timings = program_run_timed(program, NULL);
    finish_work(program);
    for (int n = 0; n < program->graph.node_count; n++)
        printf("%c{\"kernel\": \"%s\", \"seconds\": %g, \"flops\": %g, \"bytes\": %zu}",
               n ? ',' : '[', timings[n].kernel, timings[n].seconds, timings[n].flops,
               operand_bytes(&program->launches[n].call));
    puts("]");
    free(timings);
}

void serve_steps(Program *step)
{
    Backend *backend = step->graph.state->backend;
    puts(backend->device_name);
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        if (strcmp(line, "step\n") == 0)
            printf("%g\n", time_step(step));
        else if (strcmp(line, "kernels\n") == 0)
            time_kernels(step);
        else
            printf("%zu\n", backend->peak_bytes(backend));
}
