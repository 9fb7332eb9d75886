/* Mean errors and SSIM's range. Those of grey images are too short to share among threads. */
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
        vec_store_first(dx + i, vec_multiply_add(vec_splat(factor), difference, carried), lanes);
    }
}

/* The mean absolute error is taken over runs: pixels, or pieces of packed tensors whose pixels
 * would not fill a vector. */
typedef struct {
    const Call *call;
    int64_t elements, length;
    bool flat;
    PartSums sums;
} Runs;

static Runs runs_of(const Call *call, Shape shape)
{
    bool flat = shape.c < LANES && accepts_packed(call);
    return (Runs){call, shape_elements(shape), flat ? 32L * LANES : shape.c, .flat = flat};
}

static Span run_span(const Runs *runs, const Tensor *tensor)
{
    return (Span){tensor->data, runs->flat ? runs->length : tensor->stride.w, tensor->dtype};
}

static void mae_part(const void *context, Part part)
{
    const Runs *runs = context;
    Span x = run_span(runs, &runs->call->in[0]), target = run_span(runs, &runs->call->in[1]);
    double total = 0;
    for (int64_t run = part.first; run < part.end; run++) {
        Vec sum = {0};
        FOR_EACH_CHANNEL_GROUP (i, lanes,
                                min64(runs->length, runs->elements - run * runs->length)) {
            Vec difference = span_load(x, run, i, lanes) - span_load(target, run, i, lanes);
            sum += vec_select(difference < 0, -difference, difference);
        }
        total += vec_sum(sum);
    }
    part_sums_begin(&runs->sums, part.index, 1)->plain = total;
}

static void mae(Backend *backend, const Call *call, const Plan *plan)
{
    Runs runs = runs_of(call, call->in[0].shape);
    runs.sums = part_sums_over(backend, call->in[0].shape, plan->scratch);
    parallel_run(backend, runs.sums.parts, divide_up(runs.elements, runs.length), mae_part, &runs);
    *tensor_pixel(&call->out[0], 0) =
        (float)(part_sums_total(&runs.sums, 0).plain / (double)runs.elements);
}

static void mae_back_part(const void *context, Part part)
{
    const Runs *runs = context;
    const Tensor *in = runs->call->in;
    Span x = run_span(runs, &in[1]), target = run_span(runs, &in[2]);
    Span addend = run_span(runs, &in[IN_ADDEND]), dx = run_span(runs, &runs->call->out[0]);
    Vec factor = vec_splat(*tensor_pixel(&in[0], 0) / (float)runs->elements);
    for (int64_t run = part.first; run < part.end; run++)
        FOR_EACH_CHANNEL_GROUP (i, lanes,
                                min64(runs->length, runs->elements - run * runs->length)) {
            Vec difference = span_load(x, run, i, lanes) - span_load(target, run, i, lanes);
            Vec sum =
                vec_select(difference > 0, factor, vec_select(difference < 0, -factor, (Vec){0}));
            span_store(dx, run, i, lanes,
                       addend.data ? sum + span_load(addend, run, i, lanes) : sum);
        }
}

static void mae_back(Backend *backend, const Call *call, const Plan *plan)
{
    Runs runs = runs_of(call, call->out[0].shape);
    parallel_for(backend, divide_up(runs.elements, runs.length), runs.length, mae_back_part, &runs);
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
    {.name = ISA_NAME("mae"), .op = OP_MAE, .run = mae, .prepare = part_sums_prepare},
    {.name = ISA_NAME("mae_back"), .op = OP_MAE_BACK, .run = mae_back},
    {.name = ISA_NAME("ssim_range"),
     .op = OP_SSIM_RANGE,
     .run = ssim_range,
     .accepts = accepts_packed},
    {0},
};
