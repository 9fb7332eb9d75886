/* Reference kernels that update a run's state. */
#include <math.h>

#include "kernels/reference/reference.h"

static void gate(Backend *backend, const Call *call, const Plan *plan)
{
    bool open = true;
    FOR_EACH_INDEX (at, call->in[0].shape)
        open &= fabs(get(&call->in[0], at)) < MAX_GRADIENT;
    put(&call->out[0], cell(0, 0), open);
    *(double *)call->out[1].data += !open;
}

static void adam(Backend *backend, const Call *call, const Plan *plan)
{
    if (get(&call->in[2], cell(0, 0)) == 0)
        return;
    const OpAttrs *attrs = &call->attrs;
    const Tensor *weights = &call->out[0], *first = &call->out[1], *second = &call->out[2];
    double step = (double)++*(int64_t *)call->out[3].data;
    double rate = get(&call->in[1], cell(0, 0));
    double first_bias = 1 - pow(attrs->beta1, step), second_bias = 1 - pow(attrs->beta2, step);
    FOR_EACH_INDEX (at, weights->shape) {
        double gradient = get(&call->in[0], at);
        double mean = attrs->beta1 * get(first, at) + (1 - attrs->beta1) * gradient;
        double square = attrs->beta2 * get(second, at) + (1 - attrs->beta2) * gradient * gradient;
        double change = rate * (mean / first_bias) / (sqrt(square / second_bias) + attrs->epsilon);
        put(first, at, mean);
        put(second, at, square);
        put(weights, at, get(weights, at) - change);
    }
}

static void tally(Backend *backend, const Call *call, const Plan *plan)
{
    *(double *)call->out[0].data += call->attrs.gain * get(&call->in[0], cell(0, 0));
}

const Kernel reference_update_kernels[] = {
    {.name = "gate_reference", .op = OP_GATE, .run = gate},
    {.name = "adam_reference", .op = OP_ADAM, .run = adam},
    {.name = "tally_reference", .op = OP_TALLY, .run = tally},
    {0},
};
