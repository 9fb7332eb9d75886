/* Reference kernels that treat each element alone. */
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

const Kernel reference_pointwise_kernels[] = {
    {.name = "copy_reference", .op = OP_COPY, .run = copy},
    {.name = "fill_reference", .op = OP_FILL, .run = fill},
    {.name = "add_reference", .op = OP_ADD, .run = add},
    {.name = "scale_reference", .op = OP_SCALE, .run = scale},
    {.name = "leaky_reference", .op = OP_LEAKY, .run = leaky},
    {.name = "leaky_back_reference", .op = OP_LEAKY_BACK, .run = leaky_back},
    {0},
};
