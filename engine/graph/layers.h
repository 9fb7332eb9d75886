/* Layers with named parameters, from which models are written. Names, shapes and initial values
 * are PyTorch's. */
#ifndef ENGINE_GRAPH_LAYERS_H
#define ENGINE_GRAPH_LAYERS_H

#include "engine/graph/op.h"

typedef enum {
    NORM_TRAIN,  /* the batch's statistics, which also move the running ones */
    NORM_BATCH,  /* the batch's statistics, changing nothing */
    NORM_RUNNING /* the running statistics */
} NormMode;

ValueId layer_batch_norm(Graph *graph, const char *name, ValueId x, NormMode mode);

/* 2-D, stride 1, "same" padding, with bias. On a narrowed state it has fewer channels. */
typedef struct {
    int channels, size;
    bool transposed; /* stored as ConvTranspose2d's weights are */
    bool starts_at_zero;
} ConvLayer;

ValueId layer_conv(Graph *graph, const char *name, ValueId x, ConvLayer layer);

#endif
