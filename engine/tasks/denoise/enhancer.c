/* Applies a denoiser to single images. as_onnx.c writes the same steps into a file. */
#include <float.h>
#include <math.h>

#include "engine/apply.h"
#include "engine/apply/inference.h"
#include "engine/nets/denoiser.h"
#include "engine/passes/narrow.h"
#include "engine/state/prune.h"
#include "engine/state/weights.h"
#include "engine/support/alloc.h"
#include "engine/tasks/denoise/denoising.h"

struct Enhancer {
    Inference inference;
    Image scaled; /* of the latest size, with room for all its channels */
};

static Graph network_graph(State *state, const DdConfig *config, int64_t rows, int64_t cols)
{
    return denoise_apply(state, config, (Shape){1, 1, rows, cols, 1});
}

/* Flags the output channels of a filter that have any weight, and at least one. */
static void flag_live_channels(const StateEntry *filter, const TensorSet *weights, TensorSet *kept)
{
    const NamedTensor *tensor = tensor_set_find(weights, "", filter->name);
    Shape shape = filter->shape;
    int64_t outputs = filter_outputs(filter, shape);
    uint8_t *live = tensor_set_add(kept, KEPT_PREFIX, filter->name, DTYPE_U8, (Dims){1, {outputs}});
    bool inputs_first = filter->transposed || filter->form == FORM_CONV_FLIPPED; /* in the file */
    int64_t run = shape.h * shape.w * (inputs_first ? 1 : shape.c);
    bool any = false;
    for (int64_t i = 0; i < shape_elements(shape); i++)
        if (tensor_value(tensor, (size_t)i) != 0)
            live[i / run % outputs] = any = true;
    live[0] |= !any;
}

/* A file has zeros where l1_struc removed channels. Leaving those out again gives the run's own
 * narrow network, and its speed. Other zeros may still have readers, and then all must stay. */
static void declare_network(Inference *inference, const TensorSet *weights)
{
    State *state = &inference->state;
    int64_t side = denoiser_of(&inference->config)->least_side;
    DdConfig traced = inference->config;
    traced.eval_stats = DD_STATS_RUNNING; /* or the running statistics would not be narrowed */
    Graph dense = network_graph(state, &traced, side, side);
    TensorSet kept = {0};
    for (size_t i = 0; i < state->count; i++)
        if (state_is_trained_filter(&state->entries[i]))
            flag_live_channels(&state->entries[i], weights, &kept);
    prune_narrow_to(dense, &kept);
    tensor_set_free(&kept);
    if (weights_filters_fit(state, weights))
        return;
    state_free(state);
    inference_declare(inference, side);
}

Enhancer *enhancer_create(const TrainedModel *model, const DdObserver *observer, DdError *error)
{
    Enhancer *enhancer = alloc_zeroed(1, sizeof *enhancer);
    Inference *inference = &enhancer->inference;
    bool ok = inference_open(inference, &model->config, network_graph, observer, error);
    if (ok)
        declare_network(inference, model->weights);
    if (ok && inference_load(inference, model->weights, error))
        return enhancer;
    enhancer_destroy(enhancer);
    return NULL;
}

void enhancer_destroy(Enhancer *enhancer)
{
    if (!enhancer)
        return;
    inference_close(&enhancer->inference);
    free(enhancer->scaled.pixels);
    free(enhancer);
}

Inference *enhancer_inference(Enhancer *enhancer)
{
    return &enhancer->inference;
}

static bool prepare_size(Enhancer *enhancer, int64_t rows, int64_t cols, DdError *error)
{
    if (!inference_prepare(&enhancer->inference, rows, cols, error))
        return false;
    if (enhancer->scaled.rows != rows || enhancer->scaled.cols != cols) {
        free(enhancer->scaled.pixels);
        size_t values = (size_t)(rows * cols * denoise_channels(&enhancer->inference.config));
        enhancer->scaled = (Image){rows, cols, alloc_zeroed(values, sizeof(float))};
    }
    return true;
}

/* The other threads wait for the loops below, so those are kept fit for vectors. */
static bool find_scale(const DdDataConfig *config, const Image *image, HuScale *scale,
                       DdError *error)
{
    const float *pixels = image->pixels;
    size_t count = image_pixels(image), cols = (size_t)image->cols;
    float min = INFINITY, max = HU_FLOOR;
    int is_finite = true;
#pragma omp simd reduction(min : min) reduction(max : max) reduction(& : is_finite)
    for (size_t i = 0; i < count; i++) {
        min = pixels[i] < min ? pixels[i] : min;
        max = pixels[i] > max ? pixels[i] : max;
        is_finite &= fabsf(pixels[i]) <= FLT_MAX;
    }
    for (size_t i = 0; !is_finite; i++)
        if (!isfinite(pixels[i]))
            return error_set(error, DD_BAD_INPUT,
                             "the pixel at row %zu, column %zu is %s, which is no CT number",
                             i / cols, i % cols, isnan(pixels[i]) ? "NaN" : "infinite");
    *scale = sampler_scale(config, &(Scan){.min = fmaxf(min, HU_FLOOR), .max = max});
    return true;
}

/* The graph reflects once, which is not enough to fill out the smallest images. */
static void scale_input(const Image *input, HuScale scale, const Image *scaled, int64_t channel,
                        int64_t channels)
{
    float *to = scaled->pixels + channel, range = hu_scale_divisor(scale);
    for (int64_t row = 0; row < scaled->rows; row++, to += scaled->cols * channels) {
        const float *line = input->pixels + image_mirror(row, input->rows) * input->cols;
#pragma omp simd
        for (int64_t col = 0; col < input->cols; col++)
            to[col * channels] =
                ((line[col] < HU_FLOOR ? HU_FLOOR : line[col]) - scale.offset) / range;
        for (int64_t col = input->cols; col < scaled->cols; col++)
            to[col * channels] = to[image_mirror(col, input->cols) * channels];
    }
}

static bool restore_output(const Image *scaled, HuScale scale, const Image *output, DdError *error)
{
    int is_finite = true;
    for (int64_t row = 0; row < output->rows; row++) {
        const float *from = scaled->pixels + row * scaled->cols;
        float *to = output->pixels + row * output->cols;
#pragma omp simd reduction(& : is_finite)
        for (int64_t col = 0; col < output->cols; col++) {
            to[col] = from[col] * scale.range + scale.offset;
            is_finite &= fabsf(to[col]) <= FLT_MAX;
        }
    }
    return is_finite || error_set(error, DD_FAILED, "the model's output is not finite");
}

bool enhancer_apply(Enhancer *enhancer, const Image inputs[], float *output, DdError *error)
{
    int64_t channels = denoise_channels(&enhancer->inference.config);
    const Image *input = &inputs[channels / 2];
    int64_t side = denoiser_of(&enhancer->inference.config)->least_side;
    HuScale scale;
    if (!find_scale(&enhancer->inference.config.data, input, &scale, error) ||
        !prepare_size(enhancer, max64(input->rows, side), max64(input->cols, side), error))
        return false;
    const Image *scaled = &enhancer->scaled;
    for (int64_t channel = 0; channel < channels; channel++)
        scale_input(&inputs[channel], scale, scaled, channel, channels);
    program_write(enhancer->inference.program, PORT_INPUT, 0, scaled->pixels,
                  image_pixels(scaled) * (size_t)channels);
    program_run(enhancer->inference.program);
    return program_read(enhancer->inference.program, PORT_OUTPUT, scaled->pixels, error) &&
           restore_output(scaled, scale, &(Image){input->rows, input->cols, output}, error);
}
