/* Reference kernels that treat each element alone. */
#include "kernels/random.h"
#include "kernels/reference/reference.h"

static void copy(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, get(&call->in[0], at));
}

static void fill(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, call->attrs.offset);
}

static void add(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, get(&call->in[0], at) + get(&call->in[1], at));
}

static void scale(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, call->attrs.gain * get(&call->in[0], at) + call->attrs.offset);
}

static void leaky(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape) {
        double x = get(&call->in[0], at);
        put(&call->out[0], at, x > 0 ? x : call->attrs.slope * x);
    }
}

static void leaky_back(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape) {
        double dy = get(&call->in[0], at);
        put(&call->out[0], at, get(&call->in[1], at) > 0 ? dy : call->attrs.slope * dy);
    }
}

static void multiply(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, get(&call->in[0], at) * get(&call->in[1], at));
}

static void exponential(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, exp(call->attrs.gain * get(&call->in[0], at)));
}

static void tanh_forward(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at, tanh(get(&call->in[0], at)));
}

static void tanh_back(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape) {
        double y = get(&call->in[1], at);
        put(&call->out[0], at, get(&call->in[0], at) * (1 - y * y));
    }
}

static void bias(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape) {
        double sum = get(&call->in[0], at) + get(&call->in[1], cell(0, at.c));
        put(&call->out[0], at, activated(call, sum));
    }
}

static void channel_sum(Backend *backend, const Call *call, const Plan *plan)
{
    const Tensor *x = &call->in[0];
    Shape plane = one_channel(x->shape);
    for (int64_t c = 0; c < x->shape.c; c++) {
        double sum = 0;
        FOR_EACH_INDEX (pixel, plane)
            sum += get(x, in_channel(pixel, c));
        put(&call->out[0], cell(0, c), sum);
    }
}

static void reshape(Backend *backend, const Call *call, const Plan *plan)
{
    Index from = {0};
    FOR_EACH_INDEX (at, call->out[0].shape) {
        put(&call->out[0], at, get(&call->in[0], from));
        index_advance(&from, call->in[0].shape);
    }
}

static float draw_at(const Call *call, const Tensor *keys, Index at)
{
    Shape shape = call->out[0].shape;
    uint64_t key = random_sample_key(call->attrs.key, tensor_pixel(keys, at.n));
    return random_element(key, index_pixel(in_sample(at, 0), shape) * shape.c + at.c);
}

static void dropout(Backend *backend, const Call *call, const Plan *plan)
{
    float rate = call->attrs.offset;
    FOR_EACH_INDEX (at, call->out[0].shape) {
        bool dropped = draw_at(call, &call->in[1], at) < rate;
        put(&call->out[0], at, dropped ? 0 : get(&call->in[0], at) / (1 - rate));
    }
}

static void uniform(Backend *backend, const Call *call, const Plan *plan)
{
    FOR_EACH_INDEX (at, call->out[0].shape)
        put(&call->out[0], at,
            call->attrs.offset + (double)call->attrs.gain * draw_at(call, &call->in[0], at));
}

const Kernel reference_pointwise_kernels[] = {
    {.name = "copy_reference", .op = OP_COPY, .run = copy},
    {.name = "fill_reference", .op = OP_FILL, .run = fill},
    {.name = "add_reference", .op = OP_ADD, .run = add},
    {.name = "scale_reference", .op = OP_SCALE, .run = scale},
    {.name = "leaky_reference", .op = OP_LEAKY, .run = leaky},
    {.name = "leaky_back_reference", .op = OP_LEAKY_BACK, .run = leaky_back},
    {.name = "multiply_reference", .op = OP_MULTIPLY, .run = multiply},
    {.name = "exp_reference", .op = OP_EXP, .run = exponential},
    {.name = "tanh_reference", .op = OP_TANH, .run = tanh_forward},
    {.name = "tanh_back_reference", .op = OP_TANH_BACK, .run = tanh_back},
    {.name = "bias_reference", .op = OP_BIAS, .run = bias},
    {.name = "channel_sum_reference", .op = OP_CHANNEL_SUM, .run = channel_sum},
    {.name = "reshape_reference", .op = OP_RESHAPE, .run = reshape},
    {.name = "dropout_reference", .op = OP_DROPOUT, .run = dropout},
    {.name = "uniform_reference", .op = OP_UNIFORM, .run = uniform},
    {0},
};
