/* Reference convolution and its two gradients, in up to three dimensions. */
#include "kernels/fused.h"
#include "kernels/pair.h"
#include "kernels/reference/reference.h"

/* The input element that weight `tap` multiplies for output element `out`. */
static Index tapped(const Window *window, Index out, Index tap)
{
    return (Index){out.n, out.d * window->stride.d - window->pad.d + tap.d,
                   out.h * window->stride.h - window->pad.h + tap.h,
                   out.w * window->stride.w - window->pad.w + tap.w, tap.c};
}

static double padded_input(const Call *call, Index at)
{
    const Tensor *x = &call->in[CONV_X];
    return index_inside(at, x->shape)
               ? factor(call, reference_normalized(x, &call->in[CONV_COEFFS], at))
               : 0;
}

/* Output channels are summed this many at a time, as reading the input is most of the cost. */
enum { GROUP = 32 };

static void conv_group(const Call *call, Index out, int64_t count)
{
    const Tensor *weights = &call->in[CONV_WEIGHTS], *bias = &call->in[CONV_BIAS];
    Shape filter = in_sample(weights->shape, 1);
    double sums[GROUP];
    for (int64_t i = 0; i < count; i++)
        sums[i] = tensor_present(bias) ? get(bias, cell(0, out.c + i)) : 0;
    FOR_EACH_INDEX (tap, filter) {
        double x = padded_input(call, tapped(&call->attrs.window, out, tap));
        for (int64_t i = 0; i < count; i++)
            sums[i] += factor(call, get(weights, in_sample(tap, out.c + i))) * x;
    }
    for (int64_t i = 0; i < count; i++)
        put(&call->out[0], in_channel(out, out.c + i), activated(call, sums[i]));
}

static void conv(Backend *backend, const Call *call, const Plan *plan)
{
    Shape y = call->out[0].shape;
    FOR_EACH_INDEX (out, y)
        if (out.c % GROUP == 0)
            conv_group(call, out, min64(GROUP, y.c - out.c));
    if (tensor_present(&call->out[1]))
        reference_moments(&call->out[0], &call->out[1]);
}

/* The output position whose `tap` lands on input position `in`, or -1 if there is none. */
static int64_t reader(int64_t in, int64_t tap, int stride, int pad)
{
    int64_t scaled = in + pad - tap;
    return scaled >= 0 && scaled % stride == 0 ? scaled / stride : -1;
}

static double input_gradient(const Call *call, Index in)
{
    const Tensor *dy = &call->in[CONV_DY], *weights = &call->in[CONV_WEIGHTS];
    const Window *window = &call->attrs.window;
    Shape taps = {1, window->size.d, window->size.h, window->size.w, 1};
    double sum = 0;
    FOR_EACH_INDEX (tap, taps) {
        Index out = {in.n, reader(in.d, tap.d, window->stride.d, window->pad.d),
                     reader(in.h, tap.h, window->stride.h, window->pad.h),
                     reader(in.w, tap.w, window->stride.w, window->pad.w), 0};
        if (!index_inside(out, dy->shape))
            continue;
        for (; out.c < dy->shape.c; out.c++)
            sum += factor(call, get(dy, out)) *
                   factor(call, get(weights, (Index){out.c, tap.d, tap.h, tap.w, in.c}));
    }
    return sum;
}

static void conv_back_data(Backend *backend, const Call *call, const Plan *plan)
{
    if (tensor_present(&call->in[CONV_COEFFS])) {
        reference_normalize_back(call, &call->in[CONV_X], &call->in[CONV_COEFFS], input_gradient);
        return;
    }
    FOR_EACH_INDEX (in, call->out[0].shape)
        put_result(call, in, input_gradient(call, in));
}

static void conv_back_fused(Backend *backend, const Call *call, const Plan *plan)
{
    Call first = fused_first_half(call), second = fused_second_half(call);
    if (!tensor_present(&call->in[CONV_MOMENTS])) {
        first = (Call){
            OP_LEAKY_BACK, call->attrs, {call->in[CONV_DY], call->in[CONV_Y]}, {call->out[2]}};
        first.attrs.slope = call->attrs.activate ? call->attrs.slope : 1;
    }
    backend_find_kernel(backend, &first)->run(backend, &first, plan);
    conv_back_data(backend, &second, plan);
}

static void weight_gradient_group(const Call *call, Index tap, int64_t count)
{
    const Tensor *dy = &call->in[CONV_DY];
    Shape plane = one_channel(dy->shape);
    double sums[GROUP] = {0};
    FOR_EACH_INDEX (out, plane) {
        double x = padded_input(call, tapped(&call->attrs.window, out, tap));
        for (int64_t i = 0; i < count; i++)
            sums[i] += factor(call, get(dy, in_channel(out, tap.n + i))) * x;
    }
    for (int64_t i = 0; i < count; i++)
        put(&call->out[0], in_sample(tap, tap.n + i), factor(call, sums[i]));
}

void reference_bias_gradient(const Call *call)
{
    const Tensor *dy = &call->in[CONV_DY];
    Shape plane = one_channel(dy->shape);
    for (int64_t c = 0; tensor_present(&call->out[1]) && c < dy->shape.c; c++) {
        Tensor channel = tensor_channels(*dy, c, 1);
        double sum = 0;
        FOR_EACH_INDEX (out, plane)
            sum += factor(call, get(&channel, out));
        put(&call->out[1], cell(0, c), sum);
    }
}

static void conv_back_weights(Backend *backend, const Call *call, const Plan *plan)
{
    Shape filter = call->out[0].shape;
    FOR_EACH_INDEX (tap, filter)
        if (tap.n % GROUP == 0)
            weight_gradient_group(call, tap, min64(GROUP, filter.n - tap.n));
    reference_bias_gradient(call);
}

static bool prepare_back_both(Backend *backend, const Call *call, Plan *plan)
{
    plan->scratch_bytes = (size_t)shape_elements(call->in[CONV_DY].shape) * sizeof(float);
    return true;
}

static void conv_back_both(Backend *backend, const Call *call, const Plan *plan)
{
    Call data = *call, weights = *call;
    if (tensor_present(&call->in[CONV_Y])) {
        data.out[2] = tensor_packed(plan->scratch, DTYPE_F32, call->in[CONV_DY].shape);
        weights.in[CONV_DY] = data.out[2];
        conv_back_fused(backend, &data, plan);
    } else {
        conv_back_data(backend, &data, plan);
    }
    weights.out[0] = call->out[BOTH_DWEIGHTS];
    weights.out[1] = call->out[BOTH_DBIAS];
    conv_back_weights(backend, &weights, plan);
    if (!tensor_present(&call->in[CONV_HELD]))
        return;
    FOR_EACH_INDEX (tap, weights.out[0].shape)
        if (get(&call->in[CONV_HELD], tap) != 0)
            put(&weights.out[0], tap, 0);
}

static bool prepare_pair(Backend *backend, const Call *call, Plan *plan)
{
    Call halves[2];
    pair_split(call, halves);
    plan->scratch_bytes = (size_t)shape_elements(halves[0].out[0].shape) * sizeof(float);
    return true;
}

static void conv_pair(Backend *backend, const Call *call, const Plan *plan)
{
    Call halves[2];
    pair_split(call, halves);
    halves[0].out[0].data = halves[1].in[CONV_X].data = plan->scratch;
    conv(backend, &halves[0], plan);
    conv(backend, &halves[1], plan);
}

/* In 16 bits, what passes between the parts would have to be rounded. */
static bool is_in_fp32(const Call *call)
{
    return !dtype_is_half(call->attrs.multiply_in) && !dtype_is_half(call->in[CONV_DY].dtype);
}

const Kernel reference_conv_kernels[] = {
    {.name = "conv_reference", .op = OP_CONV, .run = conv},
    {.name = "conv_back_data_reference", .op = OP_CONV_BACK_DATA, .run = conv_back_data},
    {.name = "conv_back_weights_reference", .op = OP_CONV_BACK_WEIGHTS, .run = conv_back_weights},
    {.name = "conv_back_fused_reference", .op = OP_CONV_BACK_FUSED, .run = conv_back_fused},
    {"conv_back_both_reference", OP_CONV_BACK_BOTH, conv_back_both, is_in_fp32,
     .prepare = prepare_back_both},
    {"conv_pair_reference", OP_CONV_PAIR, conv_pair, is_in_fp32, .prepare = prepare_pair},
    {0},
};
