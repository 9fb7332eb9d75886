#include "tests/unit/random_operands.h"

#include <string.h>

#include "engine/graph/op.h"
#include "engine/support/alloc.h"
#include "kernels/half.h"

static bool is_optimizer(OpKind op)
{
    return op == OP_ADAM || op == OP_SGD;
}

static bool is_updated(const Call *call)
{
    return is_optimizer(call->op) || call->op == OP_TRACK_MOMENTS || call->op == OP_TALLY ||
           call->op == OP_AVERAGE || call->op == OP_GATE || call->op == OP_RANK_BEGIN ||
           call->op == OP_RANK_WAIT;
}

static bool must_be_packed(const Call *call, int i)
{
    if (call->op >= OP_BASIS_COMBINE)
        return i == 1;
    if (makes_weight_gradient(call->op))
        return i == MAX_INPUTS;
    if (call->op == OP_CONV_BACK_BOTH)
        return i == CONV_WEIGHTS || i == CONV_HELD || i == MAX_INPUTS + BOTH_DWEIGHTS;
    if (call->op == OP_CONV_PAIR)
        return i == CONV_WEIGHTS || i == PAIR_WEIGHTS;
    return is_updated(call) || (op_of(call->op)->flops && i == CONV_WEIGHTS);
}

static bool needs_positive(const OpAttrs *attrs)
{
    return attrs->function == UNARY_LOG || attrs->function == UNARY_INVERSE_ROOT ||
           (attrs->function == UNARY_POWER && (attrs->gain < 0 || fmodf(attrs->gain, 1) != 0));
}

/* Divisors keep away from 0, ties are common, and a sum's terms mostly have one sign. */
static double some_operand(const Call *call, int i, double value, double positive)
{
    Formula formula = call->attrs.formula;
    if (i == 1 && (formula == FORMULA_DIVIDE || formula == FORMULA_QUOTIENT_TIMES))
        return positive;
    if (i < 2 && formula == FORMULA_WHERE_EQUAL)
        return round(value);
    if (call->op == OP_MAP)
        return value;
    bool subtracts = formula == FORMULA_SUBTRACT || formula == FORMULA_DEVIATION_TIMES;
    return i == 0 ? value + 0.75 : subtracts && i == 1 ? -positive : positive;
}

/* Signed values, where the operation allows them, reach both sides of each activation. */
static double some_value(const Call *call, int i, int64_t pixel, Random *random)
{
    double value = random_between(random, -1, 1), positive = 0.525 + 0.475 * value;
    switch (call->op) {
    case OP_NORM_COEFFS:
    case OP_NORM_COEFFS_BACK:
    case OP_SSIM_BACK:
    case OP_CHANNEL_SUM: /* a sum that cancels has no relative error to speak of */
        return positive;
    case OP_ADAM:
    case OP_SGD:
        return i > 0 ? positive : value;
    case OP_SSIM: /* nor have unrelated images, whose SSIM is 0, so they share a pattern */
        return (positive + (double)(pixel % 3)) / 3;
    case OP_MAX_POOL: /* with ties */
        return round(3 * value);
    case OP_MAE_BACK:
        return i > 0 ? round(3 * value) : value;
    case OP_TANH:
        return 12 * value * value * value;
    case OP_UNARY:
    case OP_UNARY_BACK:
        if (i != (call->op == OP_UNARY_BACK))
            return value;
        return needs_positive(&call->attrs) ? 3 * positive : 12 * value * value * value;
    case OP_MAP:
    case OP_REDUCE_SUM:
    case OP_REDUCE_MAX:
        return some_operand(call, i, value, positive);
    case OP_DROPOUT:
    case OP_UNIFORM:
        return i == (call->op == OP_DROPOUT) ? (double)random_below(random, 1 << 24) : value;
    case OP_ACCURACY:
    case OP_CROSS_ENTROPY:
    case OP_CROSS_ENTROPY_BACK: {
        int logits = call->op == OP_CROSS_ENTROPY_BACK;
        if (i == logits) /* too large for a plain exp */
            return 90 + (call->op == OP_ACCURACY ? round(3 * value) : 3 * value);
        return i == logits + 1 ? (double)random_below(random, call->in[logits].shape.c) : value;
    }
    default:
        return value;
    }
}

static uint8_t some_byte(const Call *call, Random *random)
{
    if (call->op >= OP_BASIS_COMBINE)
        return (uint8_t)random_below(random, 256);
    /* Positions that a real pooling could have chosen: a window of 3 may reach outside, and an
     * oblong one is sure only of its first pixel. */
    if (call->attrs.window.size.w != 2 && call->attrs.window.size.w != 3)
        return 0;
    return call->attrs.window.size.w == 3 ? 4 : (uint8_t)random_below(random, 4);
}

static int64_t some_integer(const Call *call, Random *random)
{
    return call->op == OP_GATHER_SUM ? random_below(random, call->in[0].shape.c + 2) - 1 : 0;
}

/* Any signed permutation, at a corner that keeps the crop within the volume. */
static void draw_pick(const Call *call, float *pick, Random *random)
{
    Shape volume = call->in[0].shape, crop = call->out[0].shape;
    const int64_t room[] = {volume.d, volume.h, volume.w}, sides[] = {crop.d, crop.h, crop.w};
    int64_t first = random_below(random, 3), step = 1 + random_below(random, 2);
    memset(pick, 0, CROP_COLUMNS * sizeof *pick);
    for (int axis = 0; axis < 3; axis++) {
        int64_t along = (first + axis * step) % 3, reach = sides[along] - 1;
        bool backwards = random_below(random, 2);
        pick[CROP_MATRIX + 3 * axis + along] = backwards ? -1 : 1;
        pick[CROP_CORNER + axis] =
            (float)(random_below(random, room[axis] - reach) + (backwards ? reach : 0));
    }
}

/* Picks, open and shut gates, the values at which a gate shuts or SSIM's range changes, and logits
 * that overflow a plain exp. These operands are all fp32. */
static void add_special_values(const Call *call, int i, const Memory *memory, Random *random)
{
    const float extremes[] = {1, 129, 1e19F, -2e19F, INFINITY, NAN};
    float *values = (float *)memory->bytes + memory->first_channel;
    if ((is_optimizer(call->op) && i == 2) || (call->op == OP_TRACK_MOMENTS && i == 1))
        values[0] = random_below(random, 4) ? 0.5F : 0.0F;
    if ((call->op == OP_GATE || call->op == OP_SSIM_RANGE) && i == 0)
        values[random_below(random, call->in[0].shape.c)] =
            extremes[random_below(random, COUNT_OF(extremes))];
    if ((call->op == OP_BCE && i == 0) || (call->op == OP_BCE_BACK && i == 1))
        values[0] = random_below(random, 2) ? 100 : -100;
    for (int64_t n = 0; call->op == OP_CROP && i == 1 && n < call->out[0].shape.n; n++)
        draw_pick(call, values + n * call->in[1].stride.w, random);
}

Memory fill_operand(Call *call, int i, int margin_step, Random *random)
{
    Tensor *tensor = operand(call, i);
    margin_step *= !must_be_packed(call, i);
    Shape wide = tensor->shape;
    Memory memory = {.first_channel = margin_step * random_below(random, 4)};
    wide.c += memory.first_channel + (margin_step * random_below(random, 4));
    tensor->stride = tensor_packed(NULL, tensor->dtype, wide).stride;
    memory.size = shape_elements(wide) * dtype_bytes(tensor->dtype);
    memory.bytes = memset(alloc_zeroed(memory.size, 1), 0xFF, memory.size);
    if (i >= MAX_INPUTS && !is_updated(call))
        return memory;
    for (int64_t p = 0; p < shape_pixels(wide); p++)
        for (int64_t c = 0; c < tensor->shape.c; c++) {
            int64_t at = p * wide.c + memory.first_channel + c;
            if (dtype_is_float(tensor->dtype))
                float_store(memory.bytes, tensor->dtype, at, (float)some_value(call, i, p, random));
            else if (tensor->dtype == DTYPE_U8)
                memory.bytes[at] = (char)some_byte(call, random);
            else
                ((int64_t *)memory.bytes)[at] = some_integer(call, random);
        }
    add_special_values(call, i, &memory, random);
    return memory;
}
