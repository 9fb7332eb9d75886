#include "engine/apply/inference.h"

#include "engine/device/device.h"
#include "engine/network.h"
#include "engine/state/sparsity.h"
#include "engine/state/weights.h"
#include "engine/support/error.h"

bool inference_open(Inference *inference, const DdConfig *config, InferenceGraph *graph,
                    const DdObserver *observer, DdError *error)
{
    *inference = (Inference){.config = *config, .graph = graph, .state = {&inference->backend}};
    network_share(config->network);
    if (observer)
        inference->observer = *observer;
    return device_open(&inference->config, &inference->backend, &inference->observer, error);
}

static void discard_program(Inference *inference)
{
    program_destroy(inference->program);
    if (inference->workspace)
        inference->backend.free(&inference->backend, inference->workspace);
    inference->program = NULL;
    inference->workspace = NULL;
}

void inference_close(Inference *inference)
{
    discard_program(inference);
    state_free(&inference->state);
    device_close(&inference->backend);
    dd_network_free(inference->config.network);
}

void inference_declare(Inference *inference, int64_t side)
{
    Graph graph = inference->graph(&inference->state, &inference->config, side, side);
    graph_free(&graph);
}

bool inference_load(Inference *inference, const TensorSet *weights, DdError *error)
{
    if (!state_allocate(&inference->state))
        return error_set(error, DD_FAILED, "cannot allocate the %zu bytes that the model needs",
                         state_bytes(&inference->state));
    weights_load_bank(&inference->state, BANK_PARAMETERS, "", weights);
    weights_load_bank(&inference->state, BANK_BUFFERS, "", weights);
    weights_load_constants(&inference->state);
    inference->state.is_final = true;
    return sparsity_count_kept(&inference->state, BANK_PARAMETERS, error);
}

bool inference_prepare(Inference *inference, int64_t rows, int64_t cols, DdError *error)
{
    if (inference->workspace && inference->rows == rows && inference->cols == cols)
        return true;
    Backend *backend = &inference->backend;
    do {
        discard_program(inference);
        Graph graph = inference->graph(&inference->state, &inference->config, rows, cols);
        inference->program = program_compile(&graph, (CompileOptions){0}, error);
        if (!inference->program)
            return false;
    } while (device_drops_kernels(backend, &inference->observer));
    size_t needed = inference->program->workspace_bytes, spare = backend->available_bytes(backend);
    inference->workspace = needed <= spare ? backend->alloc(backend, needed) : NULL;
    if (!inference->workspace)
        return error_set(error, DD_FAILED,
                         "an image of %ld x %ld needs %.0f MB on %s, and %.0f MB is free", rows,
                         cols, (double)needed / 1e6, backend->device_name, (double)spare / 1e6);
    program_bind(inference->program, inference->workspace);
    inference->rows = rows;
    inference->cols = cols;
    return true;
}
