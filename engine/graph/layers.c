#include "engine/graph/layers.h"

#include <math.h>
#include <stdio.h>

static const double NORM_EPSILON = 1e-5, NORM_MOMENTUM = 0.1;

static StateEntry vector_entry(Bank bank, const char *layer, const char *field, int64_t length,
                               Initial initial)
{
    StateEntry entry = {.dtype = DTYPE_F32,
                        .shape = shape_rows(1, length),
                        .form = FORM_VECTOR,
                        .initial = initial,
                        .place = {.bank = bank}};
    snprintf(entry.name, sizeof entry.name, "%s.%s", layer, field);
    return entry;
}

static ValueId vector_parameter(Graph *graph, const char *layer, const char *field, int64_t length,
                                Initial initial)
{
    StateEntry entry = vector_entry(BANK_PARAMETERS, layer, field, length, initial);
    return graph_state_value(graph, &entry);
}

/* Declared one after the other, the mean and the variance are the two rows of one tensor. */
static ValueId running_moments(Graph *graph, const char *layer, int64_t channels)
{
    StateEntry mean = vector_entry(BANK_BUFFERS, layer, "running_mean", channels, (Initial){0, 0});
    StateEntry variance =
        vector_entry(BANK_BUFFERS, layer, "running_var", channels, (Initial){1, 0});
    Place place = state_declare(graph->state, &mean);
    state_declare(graph->state, &variance);
    return graph_value_at(graph, DTYPE_F32, shape_rows(MOMENT_ROWS, channels), place);
}

static ValueId batches_tracked(Graph *graph, const char *layer)
{
    StateEntry entry = vector_entry(BANK_BUFFERS, layer, "num_batches_tracked", 1, (Initial){0, 0});
    entry.dtype = DTYPE_I64;
    entry.form = FORM_SCALAR;
    return graph_state_value(graph, &entry);
}

ValueId layer_batch_norm(Graph *graph, const char *name, ValueId x, NormMode mode)
{
    Shape shape = graph_shape(graph, x);
    ValueId gamma = vector_parameter(graph, name, "weight", shape.c, (Initial){1, 0});
    ValueId beta = vector_parameter(graph, name, "bias", shape.c, (Initial){0, 0});
    ValueId running = running_moments(graph, name, shape.c);
    ValueId batches = batches_tracked(graph, name);
    ValueId moments = mode == NORM_RUNNING ? running : graph_moments(graph, x);
    if (mode == NORM_TRAIN)
        graph_append(graph, (Node){OP_TRACK_MOMENTS,
                                   {.momentum = NORM_MOMENTUM, .count = shape_pixels(shape)},
                                   .in = {moments},
                                   .out = {running, batches}});
    return graph_normalize(graph, x, graph_norm_coeffs(graph, moments, gamma, beta, NORM_EPSILON));
}

ValueId layer_conv(Graph *graph, const char *name, ValueId x, ConvLayer layer)
{
    int64_t inputs = graph_shape(graph, x).c;
    /* PyTorch takes the fan-in from stored dimension 1, even where that is the output. */
    int64_t fan_in = (layer.transposed ? layer.channels : inputs) * layer.size * layer.size;
    Initial initial = {0, layer.starts_at_zero ? 0 : 1 / sqrt((double)fan_in)};

    StateEntry filter = vector_entry(BANK_PARAMETERS, name, "weight", 0, initial);
    const StateEntry *declared = state_find(graph->state, filter.name);
    int64_t outputs = declared ? declared->shape.n : layer.channels;
    filter.shape = (Shape){outputs, 1, layer.size, layer.size, inputs};
    filter.form = layer.transposed ? FORM_CONV_TRANSPOSED : FORM_CONV;
    ValueId weights = graph_state_value(graph, &filter);
    ValueId bias = vector_parameter(graph, name, "bias", outputs, initial);
    return graph_conv(graph, x, weights, bias, (Extent){1, 1, 1},
                      (Extent){0, layer.size / 2, layer.size / 2});
}
