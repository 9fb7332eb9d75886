#include "tests/unit/random_calls.h"

#include "engine/graph/op.h"
#include "engine/support/alloc.h"

#define ONE_OF(random, ...) \
    ((const int[]){__VA_ARGS__})[random_below(random, COUNT_OF(((const int[]){__VA_ARGS__})))]

static Tensor f32(Shape shape)
{
    return tensor_packed(NULL, DTYPE_F32, shape);
}

static Tensor rows(int64_t count, int64_t channels)
{
    return f32(shape_rows(count, channels));
}

static bool coin(Random *random)
{
    return random_below(random, 2);
}

static Tensor maybe(Random *random, Tensor tensor)
{
    return coin(random) ? tensor : (Tensor){0};
}

/* Below, at and above the vector width, the register block and the span. */
static int some_channels(Random *random, bool regular)
{
    if (regular)
        return ONE_OF(random, 8, 16, 16, 24, 32, 32, 64, 80);
    return ONE_OF(random, 1, 1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 33);
}

static Shape some_image(Random *random, int64_t channels)
{
    Shape shape = {.d = 1, .c = channels};
    shape.n = ONE_OF(random, 1, 1, 2, 3);
    shape.h = ONE_OF(random, 2, 3, 5, 8, 13);
    shape.w = ONE_OF(random, 2, 5, 6, 7, 12, 63, 64, 65, 131);
    return shape;
}

static Window some_window(Random *random, Shape *x)
{
    if (random_below(random, 4) > 0) {
        int h = ONE_OF(random, 1, 1, 3, 5, 5, 7), w = random_below(random, 5) ? h : 3;
        return (Window){{1, h, w}, {1, 1, 1}, {0, h / 2, w / 2}};
    }
    bool deep = coin(random);
    int size = ONE_OF(random, 2, 3, 4), stride = ONE_OF(random, 1, 2), pad = ONE_OF(random, 0, 1);
    *x = (Shape){x->n, deep ? 5 : 1, x->h + 3, min64(x->w, 12) + 3, min64(x->c, 9)};
    return (Window){{deep ? size : 1, size, size},
                    {deep ? stride : 1, stride, stride},
                    {deep ? pad : 0, pad, pad}};
}

static void make_conv(Call *call, bool regular, Random *random)
{
    enum { MAX_PRODUCTS = 1500000 };
    Shape x = some_image(random, some_channels(random, regular));
    Window window = call->attrs.window = some_window(random, &x);
    Shape filter = {some_channels(random, regular), window.size.d, window.size.h, window.size.w,
                    x.c};
    while (x.w > 12 && shape_pixels(x) * shape_elements(filter) > MAX_PRODUCTS)
        x.w = x.w / 2 + 1;
    while (x.n * x.h > 2 && shape_pixels(x) * shape_elements(filter) > 2L * MAX_PRODUCTS &&
           window_is_same_2d(&window))
        *(x.n > 1 ? &x.n : &x.h) -= 1;
    Shape y = window_output(window, x, filter.n);
    bool fused = coin(random);
    Tensor coeffs = fused ? maybe(random, rows(COEFF_ROWS, x.c)) : (Tensor){0};
    call->in[CONV_COEFFS] = coeffs;
    if (call->op == OP_CONV) {
        call->in[CONV_X] = f32(x);
        call->in[CONV_WEIGHTS] = f32(filter);
        call->in[CONV_BIAS] = maybe(random, rows(1, y.c));
        call->attrs.activate = fused && coin(random);
        call->out[0] = f32(y);
        call->out[1] = fused ? maybe(random, rows(MOMENT_ROWS, y.c)) : (Tensor){0};
    } else if (call->op != OP_CONV_BACK_WEIGHTS) {
        if (call->op == OP_CONV_BACK_FUSED) {
            call->in[CONV_Y] = call->out[2] = f32(y);
            call->in[CONV_MOMENTS] = call->in[CONV_DMOMENTS] =
                maybe(random, rows(MOMENT_ROWS, y.c));
            call->attrs.activate = coin(random);
        }
        call->in[CONV_DY] = f32(y);
        call->in[CONV_WEIGHTS] = f32(filter);
        call->in[CONV_X] = tensor_present(&coeffs) ? f32(x) : (Tensor){0};
        call->out[0] =
            tensor_present(&coeffs) && random_below(random, 4) == 0 ? (Tensor){0} : f32(x);
        call->out[1] = coeffs;
        call->in[IN_ADDEND] = fused ? maybe(random, call->out[0]) : (Tensor){0};
    } else {
        call->in[CONV_DY] = f32(y);
        call->in[CONV_X] = f32(x);
        call->out[0] = f32(filter);
        call->out[1] = maybe(random, rows(1, y.c));
    }
}

static void make_resample(Call *call, Random *random, Shape x)
{
    Shape y = x;
    OpKind op = call->op;
    if (op == OP_MAX_POOL || op == OP_MAX_POOL_BACK) {
        int size = ONE_OF(random, 2, 3, 3), stride = ONE_OF(random, 1, 2, 2);
        call->attrs.window =
            (Window){{1, size, size}, {1, stride, stride}, {0, size - 2, size - 2}};
        y = window_output(call->attrs.window, x, x.c);
        *(op == OP_MAX_POOL ? &call->out[1] : &call->in[1]) = tensor_packed(NULL, DTYPE_U8, y);
    } else if (op == OP_HALVE || op == OP_HALVE_BACK) {
        y = (Shape){x.n, 1, x.h / 2, x.w / 2, x.c};
    } else if (op == OP_REFRAME) {
        y.h = 1 + random_below(random, 2 * x.h - 1);
        y.w = 1 + random_below(random, 2 * x.w - 1);
    } else {
        x.h -= coin(random); /* sometimes a single row */
        y = (Shape){x.n, 1, 2 * x.h, 2 * x.w, x.c};
    }
    bool back = op == OP_MAX_POOL_BACK || op == OP_HALVE_BACK || op == OP_UPSAMPLE_BACK;
    call->in[0] = f32(back ? y : x);
    call->out[0] = f32(back ? x : y);
}

static Call operands_of(OpKind op, bool regular, Random *random)
{
    Shape shape = some_image(random, some_channels(random, regular)), grey = shape;
    grey.c = 1;
    grey.h += ONE_OF(random, 0, 9, 20);
    if (op <= OP_SCALE && random_below(random, 4) == 0)
        shape = shape_rows(ONE_OF(random, 1, 2, 3), shape.c);
    Tensor x = f32(shape), image = f32(grey), scalar = rows(1, 1), vector = rows(1, shape.c);
    Tensor moments = rows(MOMENT_ROWS, shape.c), coeffs = rows(COEFF_ROWS, shape.c);
    Tensor terms = rows(1, MAX_POWERS), flat = rows(1, shape_elements(shape));
    Tensor counter = tensor_packed(NULL, DTYPE_I64, shape_rows(1, 1));
    Tensor total = tensor_packed(NULL, DTYPE_F64, shape_rows(1, 1));
    Tensor range = maybe(random, scalar);
    const Call calls[OP_COUNT] = {
        [OP_COPY] = {.in = {x}, .out = {x}},
        [OP_FILL] = {.out = {x}},
        [OP_ADD] = {.in = {x, x}, .out = {x}},
        [OP_SCALE] = {.in = {x}, .out = {x}},
        [OP_LEAKY] = {.in = {x}, .out = {x}},
        [OP_LEAKY_BACK] = {.in = {x, x}, .out = {x}},
        [OP_MOMENTS] = {.in = {x}, .out = {moments}},
        [OP_MOMENTS_BACK] = {.in = {moments, x, moments}, .out = {x}},
        [OP_NORM_COEFFS] = {.in = {moments, vector, vector}, .out = {coeffs}},
        [OP_NORM_COEFFS_BACK] = {.in = {coeffs, moments, vector}, .out = {moments, vector, vector}},
        [OP_NORMALIZE] = {.in = {x, coeffs}, .out = {x}},
        [OP_NORMALIZE_BACK] = {.in = {x, x, coeffs}, .out = {maybe(random, x), coeffs}},
        [OP_TRACK_MOMENTS] = {.in = {moments, scalar}, .out = {moments, counter}},
        [OP_MSE] = {.in = {image, image}, .out = {scalar}},
        [OP_MSE_BACK] = {.in = {scalar, image, image}, .out = {image}},
        [OP_MAE] = {.in = {x, x}, .out = {scalar}},
        [OP_MAE_BACK] = {.in = {scalar, x, x}, .out = {x}},
        [OP_SSIM_RANGE] = {.in = {image}, .out = {scalar}},
        [OP_SSIM] = {.in = {image, image, range}, .out = {rows(1, SSIM_TERMS)}},
        [OP_SSIM_BACK] = {.in = {rows(1, SSIM_TERMS), image, image, range}, .out = {image}},
        [OP_POWER_PRODUCT] = {.in = {terms}, .out = {scalar}},
        [OP_POWER_PRODUCT_BACK] = {.in = {scalar, terms}, .out = {terms}},
        [OP_GATE] = {.in = {flat}, .out = {scalar, total}},
        [OP_ADAM] = {.in = {flat, scalar, scalar, maybe(random, flat)},
                     .out = {flat, flat, flat, counter}},
        [OP_TALLY] = {.in = {scalar}, .out = {total}},
        [OP_RANK_MEAN] = {.in = {coeffs}, .out = {coeffs}},
        [OP_RANK_MOMENTS] = {.in = {moments}, .out = {moments}},
        [OP_RANK_BEGIN] = {.out = {flat}},
        [OP_RANK_WAIT] = {.out = {flat}},
    };
    return calls[op];
}

/* Most activations of the call take the type; weights, statistics and losses never do. */
static void narrow(Call *call, DType half, bool all, Random *random)
{
    static const unsigned ACTIVATIONS[OP_COUNT] = {
        [OP_COPY] = 1,
        [OP_ADD] = 3,
        [OP_SCALE] = 1,
        [OP_LEAKY] = 1,
        [OP_LEAKY_BACK] = 3,
        [OP_MOMENTS] = 1,
        [OP_MOMENTS_BACK] = 2,
        [OP_NORMALIZE] = 1,
        [OP_NORMALIZE_BACK] = 3,
        [OP_CONV] = SLOT(CONV_X),
        [OP_CONV_BACK_DATA] = SLOT(CONV_X) | SLOT(CONV_DY),
        [OP_CONV_BACK_WEIGHTS] = SLOT(CONV_X) | SLOT(CONV_DY),
        [OP_CONV_BACK_FUSED] = SLOT(CONV_X) | SLOT(CONV_DY) | SLOT(CONV_Y),
        [OP_MAX_POOL] = 1,
        [OP_MAX_POOL_BACK] = 1,
        [OP_HALVE] = 1,
        [OP_HALVE_BACK] = 1,
        [OP_UPSAMPLE] = 1,
        [OP_UPSAMPLE_BACK] = 1,
        [OP_REFRAME] = 1,
        [OP_MAE] = 3,
        [OP_MAE_BACK] = 6};
    if (!ACTIVATIONS[call->op])
        return;
    for (int i = 0; i < MAX_INPUTS; i++)
        if (((ACTIVATIONS[call->op] | SLOT(IN_ADDEND)) & SLOT(i)) && tensor_present(&call->in[i]) &&
            (all || random_below(random, 4)))
            call->in[i].dtype = half;
    if (call->op != OP_MOMENTS && call->op != OP_MAE && call->op != OP_CONV_BACK_WEIGHTS &&
        tensor_present(&call->out[0]) && (all || random_below(random, 4)))
        call->out[0].dtype = half;
    if (call->op == OP_CONV_BACK_FUSED)
        call->out[2].dtype = call->in[CONV_DY].dtype;
    if (op_of(call->op)->flops)
        call->attrs.multiply_in = half;
}

Call random_call(OpKind op, DType precision, bool regular, Random *random)
{
    Call call = operands_of(op, regular, random);
    call.op = op;
    call.attrs = (OpAttrs){.slope = 0.125F,
                           .gain = 0.75F,
                           .offset = 0.25F,
                           .epsilon = 1e-3,
                           .momentum = 0.1,
                           .beta1 = 0.9,
                           .beta2 = 0.999,
                           .count = 7,
                           .powers = {0.1F, 0, 0.3F, 0, 0.2F, 0.5F}};
    if (op >= OP_CONV && op <= OP_CONV_BACK_FUSED) {
        make_conv(&call, regular, random);
    } else {
        if (op >= OP_MAX_POOL && op <= OP_REFRAME)
            make_resample(&call, random, some_image(random, some_channels(random, regular)));
        call.attrs.activate = op == OP_MOMENTS_BACK && coin(random);
        if (op_of(op)->takes_addend)
            call.in[IN_ADDEND] = maybe(random, call.out[0]);
    }
    if (dtype_is_half(precision))
        narrow(&call, precision, regular, random);
    return call;
}
