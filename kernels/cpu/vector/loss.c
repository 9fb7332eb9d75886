/* Mean errors and SSIM's range. Each is one short pass, too little to share among threads. */
#include "kernels/cpu/vector/span.h"

static bool accepts_packed(const Call *call)
{
    for (int i = 0; i < MAX_INPUTS; i++)
        if (shape_pixels(call->in[i].shape) > 1 && !tensor_is_packed(&call->in[i]))
            return false;
    return shape_pixels(call->out[0].shape) == 1 || tensor_is_packed(&call->out[0]);
}

static void mse(Backend *backend, const Call *call, const Plan *plan)
{
    enum { FP32_TERMS = 32 * LANES };
    const float *x = call->in[0].data, *target = call->in[1].data;
    int64_t count = shape_elements(call->in[0].shape);
    double total = 0;
    for (int64_t first = 0; first < count; first += FP32_TERMS) {
        Vec sum = {0};
        FOR_EACH_CHANNEL_GROUP (i, lanes, min64(FP32_TERMS, count - first)) {
            Vec difference =
                vec_load_first(x + first + i, lanes) - vec_load_first(target + first + i, lanes);
            sum += difference * difference;
        }
        total += vec_sum(sum);
    }
    *tensor_pixel(&call->out[0], 0) = (float)(total / (double)count);
}

static void mse_back(Backend *backend, const Call *call, const Plan *plan)
{
    const float *x = call->in[1].data, *target = call->in[2].data;
    const float *addend = call->in[IN_ADDEND].data;
    float *dx = call->out[0].data;
    int64_t count = shape_elements(call->out[0].shape);
    float factor = 2 * *tensor_pixel(&call->in[0], 0) / (float)count;
    FOR_EACH_CHANNEL_GROUP (i, lanes, count) {
        Vec difference = vec_load_first(x + i, lanes) - vec_load_first(target + i, lanes);
        Vec carried = addend ? vec_load_first(addend + i, lanes) : (Vec){0};
        vec_store_first(dx + i, factor * difference + carried, lanes);
    }
}

static void mae(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->in[0].shape;
    Span x = span_of(&call->in[0], 0), target = span_of(&call->in[1], 0);
    double total = 0;
    for (int64_t p = 0; p < shape_pixels(shape); p++) {
        Vec sum = {0};
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c) {
            Vec difference = span_load(x, p, c, lanes) - span_load(target, p, c, lanes);
            sum += vec_select(difference < 0, -difference, difference);
        }
        total += vec_sum(sum);
    }
    *tensor_pixel(&call->out[0], 0) = (float)(total / (double)shape_elements(shape));
}

static void mae_back(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->out[0].shape;
    Span x = span_of(&call->in[1], 0), target = span_of(&call->in[2], 0);
    Span addend = span_if_present(&call->in[IN_ADDEND], 0), dx = span_of(&call->out[0], 0);
    Vec factor = vec_splat(*tensor_pixel(&call->in[0], 0) / (float)shape_elements(shape));
    for (int64_t p = 0; p < shape_pixels(shape); p++)
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c) {
            Vec difference = span_load(x, p, c, lanes) - span_load(target, p, c, lanes);
            Vec sum =
                vec_select(difference > 0, factor, vec_select(difference < 0, -factor, (Vec){0}));
            span_store(dx, p, c, lanes, addend.data ? sum + span_load(addend, p, c, lanes) : sum);
        }
}

static void ssim_range(Backend *backend, const Call *call, const Plan *plan)
{
    const float *x = call->in[0].data;
    int64_t count = shape_elements(call->in[0].shape);
    int bytes = 0, negative = 0;
    for (int64_t i = 0; i < count; i++) {
        bytes |= x[i] > 128;
        negative |= x[i] < -0.001;
    }
    *tensor_pixel(&call->out[0], 0) = (float)((bytes ? 255 : 1) + (negative ? 0.1 : 0));
}

const Kernel ISA_SYMBOL(loss_kernels)[] = {
    {.name = ISA_NAME("mse"), .op = OP_MSE, .run = mse, .accepts = accepts_packed},
    {.name = ISA_NAME("mse_back"), .op = OP_MSE_BACK, .run = mse_back, .accepts = accepts_packed},
    {.name = ISA_NAME("mae"), .op = OP_MAE, .run = mae},
    {.name = ISA_NAME("mae_back"), .op = OP_MAE_BACK, .run = mae_back},
    {.name = ISA_NAME("ssim_range"),
     .op = OP_SSIM_RANGE,
     .run = ssim_range,
     .accepts = accepts_packed},
    {0},
};
