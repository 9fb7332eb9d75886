/* A trained network on a device, with a program for the latest size of image. */
#ifndef ENGINE_APPLY_INFERENCE_H
#define ENGINE_APPLY_INFERENCE_H

#include "engine/formats/safetensors.h"
#include "engine/passes/program.h"

typedef Graph InferenceGraph(State *state, const DdConfig *config, int64_t rows, int64_t cols);

/* It must not move once it is open. */
typedef struct {
    DdConfig config;
    DdObserver observer;
    InferenceGraph *graph;
    Backend backend;
    State state;
    Program *program;
    void *workspace;
    int64_t rows, cols;
} Inference;

/* Opens the device of `config`. The observer, which may be NULL, hears which was chosen. Close it
 * even if this fails. */
bool inference_open(Inference *inference, const DdConfig *config, InferenceGraph *graph,
                    const DdObserver *observer, DdError *error);
void inference_close(Inference *inference);

/* Gives the state the network's entries, from a graph of any size that it takes. */
void inference_declare(Inference *inference, int64_t side);
bool inference_load(Inference *inference, const TensorSet *weights, DdError *error);

bool inference_prepare(Inference *inference, int64_t rows, int64_t cols, DdError *error);

#endif
