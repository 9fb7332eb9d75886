/* Kernels that treat each element alone. */
#include "kernels/cpu/vector/span.h"
#include "kernels/cpu/vector/vec_math.h"

typedef struct {
    Span out, first, second;
} Operands;

ALWAYS_INLINE void apply_group(OpKind op, const OpAttrs *attrs, Operands at, int64_t i,
                               int64_t lanes)
{
    Vec value = span_load(at.first, 0, i, lanes), other = span_load(at.second, 0, i, lanes);
    if (op == OP_ADD)
        value += other;
    else if (op == OP_FILL)
        value = vec_splat(attrs->offset);
    else if (op == OP_MULTIPLY)
        value *= other;
    else if (op == OP_SCALE)
        value = value * attrs->gain + attrs->offset;
    else if (op == OP_LEAKY_BACK)
        value = vec_leak(other, value, attrs->slope);
    else if (op == OP_EXP)
        value = vec_exp(value * attrs->gain);
    else if (op == OP_TANH)
        value = vec_tanh(value);
    else if (op == OP_TANH_BACK)
        value *= 1 - other * other;
    span_store(at.out, 0, i, lanes, value);
}

ALWAYS_INLINE void apply(OpKind op, const OpAttrs *attrs, Operands at, int64_t first, int64_t end)
{
    Operands usual = {as_f32(at.out), as_f32(at.first), as_f32(at.second)};
    if (is_usual(LANES, at.out, at.first) && is_usual(LANES, at.out, at.second))
        for (; first + LANES <= end; first += LANES)
            apply_group(op, attrs, usual, first, LANES);
    for (; first < end; first += LANES)
        apply_group(op, attrs, at, first, min64(LANES, end - first));
}

/* For one that is absent, the one before it, or else the output. */
static const Tensor *input(const Call *call, int slot)
{
    while (slot >= 0 && !tensor_present(&call->in[slot]))
        slot--;
    return slot >= 0 ? &call->in[slot] : &call->out[0];
}

/* Packed tensors are one long run, which fills the vectors even with a single channel. */
static bool is_one_run(const Call *call)
{
    return tensor_is_packed(&call->out[0]) && tensor_is_packed(input(call, 0)) &&
           tensor_is_packed(input(call, 1));
}

ALWAYS_INLINE void apply_to_part(OpKind op, const Call *call, Part part)
{
    OpAttrs attrs = call->attrs;
    const Tensor *out = &call->out[0], *first = input(call, 0), *second = input(call, 1);
    bool one_run = is_one_run(call);
    Part pixels = one_run ? (Part){.end = 1} : part;
    Part elements = one_run ? part : (Part){.end = out->shape.c};
    for (int64_t p = pixels.first; p < pixels.end; p++)
        apply(op, &attrs, (Operands){span_of(out, p), span_of(first, p), span_of(second, p)},
              elements.first, elements.end);
}

static void pointwise_part(const void *context, Part part)
{
    const Call *call = context;
    OpKind op = call->op;
    if (op == OP_ADD)
        apply_to_part(OP_ADD, call, part);
    else if (op == OP_FILL)
        apply_to_part(OP_FILL, call, part);
    else if (op == OP_MULTIPLY)
        apply_to_part(OP_MULTIPLY, call, part);
    else if (op == OP_SCALE)
        apply_to_part(OP_SCALE, call, part);
    else if (op == OP_LEAKY || op == OP_LEAKY_BACK) /* the first is its own gate */
        apply_to_part(OP_LEAKY_BACK, call, part);
    else if (op == OP_EXP)
        apply_to_part(OP_EXP, call, part);
    else if (op == OP_TANH)
        apply_to_part(OP_TANH, call, part);
    else if (op == OP_TANH_BACK)
        apply_to_part(OP_TANH_BACK, call, part);
    else
        apply_to_part(OP_COPY, call, part);
}

static void pointwise(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->out[0].shape;
    if (is_one_run(call))
        parallel_for(backend, shape_elements(shape), 1, pointwise_part, call);
    else
        parallel_for(backend, shape_pixels(shape), shape.c, pointwise_part, call);
}

static bool reshape_is_copy(const Call *call)
{
    return call->in[0].shape.c == call->out[0].shape.c || is_one_run(call);
}

const Kernel ISA_SYMBOL(pointwise_kernels)[] = {
    {.name = ISA_NAME("copy"), .op = OP_COPY, .run = pointwise},
    {.name = ISA_NAME("reshape"), .op = OP_RESHAPE, .run = pointwise, .accepts = reshape_is_copy},
    {.name = ISA_NAME("fill"), .op = OP_FILL, .run = pointwise},
    {.name = ISA_NAME("add"), .op = OP_ADD, .run = pointwise},
    {.name = ISA_NAME("multiply"), .op = OP_MULTIPLY, .run = pointwise},
    {.name = ISA_NAME("scale"), .op = OP_SCALE, .run = pointwise},
    {.name = ISA_NAME("leaky"), .op = OP_LEAKY, .run = pointwise},
    {.name = ISA_NAME("leaky_back"), .op = OP_LEAKY_BACK, .run = pointwise},
    {.name = ISA_NAME("exp"), .op = OP_EXP, .run = pointwise},
    {.name = ISA_NAME("tanh"), .op = OP_TANH, .run = pointwise},
    {.name = ISA_NAME("tanh_back"), .op = OP_TANH_BACK, .run = pointwise},
    {0},
};
