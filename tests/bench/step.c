/* ddrun's side of `make bench`: bench-step DEVICE BATCH SIDE THREADS [masked | narrow | vgg16]
 *
 * The CPU runs in fp32, and cuda in bf16. A masked step follows pruning by `mag`, and a narrow one
 * by `l1_struc`, each of half. A vgg16 step makes the target's features itself.
 * Answers one line of standard input at a time, so that compare.py can take turns with PyTorch:
 *     step     runs training steps for at least 50 ms, and prints the seconds of one
 *     peak     prints the device's peak bytes
 *     kernels  runs a step, and prints a JSON list with each call's kernel, seconds, FLOPs and
 *              the bytes of its operands */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/models/enhancement.h"
#include "engine/passes/passes.h"
#include "engine/passes/timing.h"
#include "engine/support/alloc.h"
#include "engine/support/clock.h"
#include "engine/train/device.h"
#include "engine/train/prune.h"
#include "engine/train/weights.h"
#include "kernels/random.h"

static void finish_work(const Program *program)
{
    Backend *backend = program->graph.state->backend;
    if (backend->wait && !backend->wait(backend)) {
        fprintf(stderr, "bench-step: %s\n", backend->failure);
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

static void start_state(const State *state, float rate)
{
    weights_start(state, 0, NULL);
    state->backend->upload(state->backend, state_address_of(state, LEARNING_RATE_ENTRY), &rate,
                           sizeof rate);
    size_t count = state_bank_bytes(state, BANK_FROZEN) / sizeof(float);
    float *frozen = alloc_zeroed(count, sizeof *frozen);
    Random random = random_stream(0, "frozen", 0);
    for (size_t i = 0; i < count; i++)
        frozen[i] = (float)random_between(&random, -0.07, 0.07);
    if (count)
        state->backend->upload(state->backend, state->memory[BANK_FROZEN], frozen,
                               count * sizeof *frozen);
    free(frozen);
}

int main(int argc, char **argv)
{
    if (argc != 5 && argc != 6) {
        fputs("usage: bench-step DEVICE BATCH SIDE THREADS [masked | narrow | vgg16]\n", stderr);
        return 2;
    }
    int64_t side = strtol(argv[3], NULL, 10);
    Shape batch = {strtol(argv[2], NULL, 10), 1, side, side, 1};
    bool has_vgg = argc == 6 && strcmp(argv[5], "vgg16") == 0;
    DdConfig config = dd_config_for(has_vgg ? DD_MODEL_VGG16 : DD_MODEL_DDNET);
    config.data.augment = true;
    config.device = strcmp(argv[1], "cuda") == 0 ? DD_DEVICE_CUDA : DD_DEVICE_CPU;
    config.mp = config.device == DD_DEVICE_CUDA ? DD_MP_BF16 : DD_MP_FP32;
    config.threads = strtol(argv[4], NULL, 10);
    if (argc == 6 && !has_vgg) {
        config.retrain = 1;
        config.prune.type = strcmp(argv[5], "narrow") == 0 ? DD_PRUNE_L1_STRUC : DD_PRUNE_MAG;
    }
    Backend backend;
    State state = {.backend = &backend, .holds_weights = prune_holds(&config)};
    DdError error = {DD_FAILED, "out of memory"};
    if (!device_open(&config, &backend, &(DdObserver){0}, &error)) {
        fprintf(stderr, "bench-step: %s\n", error.message);
        return 1;
    }
    if (prune_narrows(&config))
        prune_declare_narrow(enhancement_step(&state, &config, batch), config.prune.amount);
    Graph graph = enhancement_step(&state, &config, batch);
    Program *program = program_compile(&graph, (CompileOptions){0}, &error);
    void *workspace = program ? backend.alloc(&backend, program->workspace_bytes) : NULL;
    if (!workspace || !state_allocate(&state)) {
        fprintf(stderr, "bench-step: %s\n", error.message);
        return 1;
    }
    program_bind(program, workspace);
    start_state(&state, (float)config.lr);
    if (state.holds_weights && !prune_weights(&state, &config, &error)) {
        fprintf(stderr, "bench-step: %s\n", error.message);
        return 1;
    }

    size_t count = (size_t)shape_elements(batch);
    float *images = alloc_zeroed(2 * count, sizeof *images);
    Random random = random_stream(0, "bench", 0);
    for (size_t i = 0; i < 2 * count; i++)
        images[i] = (float)random_unit(&random);

    /* They stay on the device, as PyTorch's do. */
    program_write(program, PORT_INPUT, 0, images, count);
    program_write(program, PORT_TARGET, 0, images + count, count);

    puts(backend.device_name);
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        if (strcmp(line, "step\n") == 0)
            printf("%g\n", time_step(program));
        else if (strcmp(line, "kernels\n") == 0)
            time_kernels(program);
        else
            printf("%zu\n", backend.peak_bytes(&backend));

    free(images);
    backend.free(&backend, workspace);
    program_destroy(program);
    state_free(&state);
    device_close(&backend);
    return 0;
}
