/* Adam over all parameters at once, and the check that comes before it. */
#include "kernels/cpu/vector/vec.h"
#include "kernels/reference/reference.h"

static void adam_part(const void *context, Part part)
{
    const Call *call = context;
    const OpAttrs *attrs = &call->attrs;
    double step = (double)*(const int64_t *)call->out[3].data;
    float rate = (float)(*tensor_pixel(&call->in[1], 0) / (1 - pow(attrs->beta1, step)));
    float unbias = (float)(1 / sqrt(1 - pow(attrs->beta2, step)));
    float first_gain = (float)(1 - attrs->beta1), second_gain = (float)(1 - attrs->beta2);
    float epsilon = (float)attrs->epsilon, unscale = *tensor_pixel(&call->in[2], 0);
    const float *gradients = (const float *)call->in[0].data + part.first;
    const float *held = tensor_present(&call->in[3]) ? call->in[3].data : NULL;
    float *weights = (float *)call->out[0].data + part.first;
    float *first = (float *)call->out[1].data + part.first;
    float *second = (float *)call->out[2].data + part.first;
    FOR_EACH_CHANNEL_GROUP (i, lanes, part.end - part.first) {
        Vec gradient = vec_load_first(gradients + i, lanes) * unscale;
        if (held)
            gradient *= 1 - vec_load_first(held + part.first + i, lanes);
        Vec mean = vec_load_first(first + i, lanes), square = vec_load_first(second + i, lanes);
        mean += first_gain * (gradient - mean);
        square += second_gain * (gradient * gradient - square);
        Vec change = rate * mean / (vec_sqrt(square) * unbias + epsilon);
        vec_store_first(first + i, mean, lanes);
        vec_store_first(second + i, square, lanes);
        vec_store_first(weights + i, vec_load_first(weights + i, lanes) - change, lanes);
    }
}

static bool accepts_flat(const Call *call)
{
    return shape_pixels(call->in[0].shape) == 1;
}

static void gate(Backend *backend, const Call *call, const Plan *plan)
{
    const float *gradients = call->in[0].data;
    int64_t count = call->in[0].shape.c;
    int sound = 1;
    for (int64_t i = 0; i < count; i++)
        sound &= fabsf(gradients[i]) < MAX_GRADIENT;
    reference_set_gate(call, !sound);
}

static void adam(Backend *backend, const Call *call, const Plan *plan)
{
    if (*tensor_pixel(&call->in[2], 0) == 0)
        return;
    ++*(int64_t *)call->out[3].data;
    parallel_for(backend, call->in[0].shape.c, 1, adam_part, call);
}

const Kernel ISA_SYMBOL(adam_kernels)[] = {
    {.name = ISA_NAME("gate"), .op = OP_GATE, .run = gate, .accepts = accepts_flat},
    {.name = ISA_NAME("adam"), .op = OP_ADAM, .run = adam, .accepts = accepts_flat},
    {0},
};
