/* ddrun's side of `make bench`: bench-step BATCH SIDE THREADS
 *
 * Answers one line of standard input at a time, so that compare.py can take turns with PyTorch:
 *     step     runs a training step, and prints its seconds
 *     peak     prints the process's peak resident bytes
 *     kernels  runs a step, and prints a JSON list with each call's kernel, seconds and FLOPs */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/models/enhancement.h"
#include "engine/passes/passes.h"
#include "engine/passes/program.h"
#include "engine/support/alloc.h"
#include "engine/support/clock.h"
#include "engine/train/weights.h"
#include "kernels/random.h"

static double time_step(const Program *program, const float *images, size_t count)
{
    double started = clock_seconds();
    program_write(program, PORT_INPUT, 0, images, count);
    program_write(program, PORT_TARGET, 0, images + count, count);
    program_run(program);
    return clock_seconds() - started;
}

static void time_kernels(const Program *program)
{
    for (int n = 0; n < program->graph.node_count; n++) {
        const Launch *launch = &program->launches[n];
        char name[DD_NAME_SIZE];
        launch_describe(launch, name, sizeof name);
        double started = clock_seconds();
        program_run_launch(program, n);
        printf("%c{\"kernel\": \"%s\", \"seconds\": %g, \"flops\": %g}", n ? ',' : '[', name,
               clock_seconds() - started, launch->flops);
    }
    puts("]");
}

static void start_state(const State *state, float rate)
{
    weights_start(state, 0, NULL);
    state->backend->upload(state->backend, state_address_of(state, LEARNING_RATE_ENTRY), &rate,
                           sizeof rate);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: bench-step BATCH SIDE THREADS\n", stderr);
        return 2;
    }
    int64_t side = strtol(argv[2], NULL, 10);
    Shape batch = {strtol(argv[1], NULL, 10), 1, side, side, 1};
    Backend backend = cpu_backend((int)strtol(argv[3], NULL, 10), CPU_ISA_BEST);
    State state = {.backend = &backend};
    DdConfig config = dd_config_default();
    DdError error = {DD_FAILED, "out of memory"};
    Graph graph = enhancement_step(&state, &config, batch);
    Program *program = program_compile(&graph, (CompileOptions){0}, &error);
    void *workspace = program ? backend.alloc(&backend, program->workspace_bytes) : NULL;
    if (!workspace || !state_allocate(&state)) {
        fprintf(stderr, "bench-step: %s\n", error.message);
        return 1;
    }
    program_bind(program, workspace);
    start_state(&state, (float)config.lr);

    size_t count = (size_t)shape_elements(batch);
    float *images = alloc_zeroed(2 * count, sizeof *images);
    Random random = random_stream(0, "bench", 0);
    for (size_t i = 0; i < 2 * count; i++)
        images[i] = (float)random_unit(&random);

    puts(backend.device_name);
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        if (strcmp(line, "step\n") == 0)
            printf("%g\n", time_step(program, images, count));
        else if (strcmp(line, "kernels\n") == 0)
            time_kernels(program);
        else
            printf("%zu\n", backend.peak_bytes(&backend));

    free(images);
    backend.free(&backend, workspace);
    program_destroy(program);
    state_free(&state);
    return 0;
}
