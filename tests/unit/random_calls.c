#include "tests/unit/random_calls.h"

#include <string.h>

#include "engine/graph/op.h"
#include "engine/support/alloc.h"
#include "kernels/basis.h"
#include "tests/unit/random_operands.h"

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

static Window cubic_window(bool deep, int size, int stride, int pad)
{
    return (Window){{deep ? size : 1, size, size},
                    {deep ? stride : 1, stride, stride},
                    {deep ? pad : 0, pad, pad}};
}

/* Gives x a shape that suits it. */
static Window some_window(Random *random, Shape *x)
{
    int kind = (int)random_below(random, 8);
    if (kind < 4) {
        int h = ONE_OF(random, 1, 1, 3, 5, 5, 7), w = random_below(random, 5) ? h : 3;
        return (Window){{1, h, w}, {1, 1, 1}, {0, h / 2, w / 2}};
    }
    bool deep = random_below(random, 3) == 0;
    if (kind == 4 && coin(random)) { /* a linear layer */
        *x = (Shape){ONE_OF(random, 1, 3, 17), deep ? 3 : 1, x->h % 4 + 1, x->w % 3 + 1, x->c};
        return (Window){{(int)x->d, (int)x->h, (int)x->w}, {1, 1, 1}};
    }
    *x = (Shape){x->n, deep ? ONE_OF(random, 5, 6) : 1, x->h + 3, min64(x->w, deep ? 7 : 35) + 3,
                 x->c};
    if (kind < 6) {
        int size = ONE_OF(random, 2, 3, 3, 4, 4, 5), stride = ONE_OF(random, 1, 2);
        return cubic_window(deep, size, stride, ONE_OF(random, 0, 1));
    }
    if (coin(random)) /* even sides, down to the two of a U-Net's last level */
        *x = (Shape){x->n, deep ? ONE_OF(random, 2, 4) : 1, (x->h & ~1) - 2, (x->w & ~1) - 2, x->c};
    return cubic_window(deep, 4, 2, 1);
}

/* The reference is slow. */
static void limit_products(Window window, Shape *x, Shape *filter)
{
    enum { MAX_PRODUCTS = 1500000 };
    if (window_is_same_2d(&window)) {
        while (x->w > 12 && shape_pixels(*x) * shape_elements(*filter) > MAX_PRODUCTS)
            x->w = x->w / 2 + 1;
        while (x->n * x->h > 2 && shape_pixels(*x) * shape_elements(*filter) > 2L * MAX_PRODUCTS)
            *(x->n > 1 ? &x->n : &x->h) -= 1;
        return;
    }
    while (shape_pixels(window_output(window, *x, 1)) * shape_elements(*filter) > MAX_PRODUCTS) {
        int64_t *channels = filter->n > filter->c ? &filter->n : &filter->c;
        if (x->h > 8)
            x->h -= 2;
        else if (x->w > 12)
            x->w -= 2;
        else if (*channels > 16)
            *channels -= 8;
        else if (x->n > 1)
            x->n--;
        else
            *channels = (*channels + 1) / 2;
        x->c = filter->c;
    }
}

static void make_conv(Call *call, bool regular, Random *random)
{
    Shape x = some_image(random, some_channels(random, regular));
    Window window = call->attrs.window = some_window(random, &x);
    bool is_first = call->op == OP_CONV_BACK_BOTH && random_below(random, 4) == 0;
    x.c = is_first ? ONE_OF(random, 1, 1, 3, 5) : x.c;
    Shape filter = {some_channels(random, regular), window.size.d, window.size.h, window.size.w,
                    x.c};
    limit_products(window, &x, &filter);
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
        bool both = call->op == OP_CONV_BACK_BOTH;
        if (call->op == OP_CONV_BACK_FUSED || (both && coin(random))) {
            call->in[CONV_Y] = call->out[2] = f32(y);
            call->in[CONV_MOMENTS] = call->in[CONV_DMOMENTS] =
                maybe(random, rows(MOMENT_ROWS, y.c));
            call->attrs.activate = coin(random);
        }
        call->in[CONV_DY] = f32(y);
        call->in[CONV_WEIGHTS] = f32(filter);
        if (both) {
            call->out[BOTH_DWEIGHTS] = f32(filter);
            call->out[BOTH_DBIAS] = maybe(random, rows(1, y.c));
        }
        call->in[CONV_X] = both || tensor_present(&coeffs) ? f32(x) : (Tensor){0};
        bool needs_dx = !tensor_present(&coeffs) || (!is_first && random_below(random, 4));
        call->out[0] = needs_dx ? f32(x) : (Tensor){0};
        call->out[1] = coeffs;
        call->in[IN_ADDEND] = fused ? maybe(random, call->out[0]) : (Tensor){0};
    } else {
        call->in[CONV_DY] = f32(y);
        call->in[CONV_X] = f32(x);
        call->out[0] = f32(filter);
        call->out[1] = maybe(random, rows(1, y.c));
    }
}

/* A 1x1 convolution goes before or after any other. */
static void make_pair(Call *call, bool regular, Random *random)
{
    Call other = {OP_CONV, .attrs = call->attrs};
    make_conv(&other, regular, random);
    Window window = other.attrs.window, point = cubic_window(false, 1, 1, 0);
    Shape x = other.in[CONV_X].shape, y = other.out[0].shape, filter = other.in[CONV_WEIGHTS].shape;
    bool point_is_first = coin(random);
    (point_is_first ? &x : &y)->c = some_channels(random, regular);
    Shape first = point_is_first ? (Shape){filter.c, 1, 1, 1, x.c} : filter;
    Shape second = point_is_first ? filter : (Shape){y.c, 1, 1, 1, filter.n};
    call->attrs.window = point_is_first ? point : window;
    call->attrs.activate = coin(random);
    call->attrs.second = (SecondConv){point_is_first ? window : point, 0, coin(random), 0.25F};
    call->in[CONV_X] = f32(x);
    call->in[CONV_WEIGHTS] = f32(first);
    call->in[CONV_BIAS] = maybe(random, rows(1, first.n));
    call->in[CONV_COEFFS] = maybe(random, rows(COEFF_ROWS, first.c));
    call->in[PAIR_WEIGHTS] = f32(second);
    call->in[PAIR_BIAS] = maybe(random, rows(1, second.n));
    call->in[PAIR_COEFFS] = maybe(random, rows(COEFF_ROWS, second.c));
    call->out[0] = f32(y);
}

/* The last windows may hang over the edge, and a stride may skip pixels. */
static Shape make_oblong_pool(Call *call, Random *random, Shape x)
{
    Pooling pooling = {true, {1, ONE_OF(random, 1, 2, 4), ONE_OF(random, 1, 4, 5)}};
    pooling.stride = (Extent){1, ONE_OF(random, 1, 2, 3), ONE_OF(random, 1, 3)};
    pooling.pad = (Margins){0, 0, pooling.size.h - 1, pooling.size.w - 1};
    if (call->op == OP_MAX_POOL)
        pooling.pad.left = pooling.size.w / 2;
    pooling.rounds_up = coin(random);
    call->attrs.window = (Window){pooling.size, pooling.stride, {0, 0, pooling.pad.left}};
    return pooling_shape(x, pooling);
}

static void make_resample(Call *call, Random *random, Shape x)
{
    Shape y = x;
    OpKind op = call->op;
    if (op == OP_MAX_POOL || op == OP_MAX_POOL_BACK || op == OP_POOL_PICK) {
        int size = ONE_OF(random, 2, 3, 3), stride = ONE_OF(random, 1, 2, 2);
        call->attrs.window = cubic_window(false, size, stride, size - 2);
        y = window_output(call->attrs.window, x, x.c);
        if (op != OP_POOL_PICK && random_below(random, 3) == 0)
            y = make_oblong_pool(call, random, x);
        *(op == OP_MAX_POOL ? &call->out[1] : &call->in[1]) = tensor_packed(NULL, DTYPE_U8, y);
    } else if (op == OP_AVG_POOL || op == OP_AVG_POOL_BACK) {
        int size = ONE_OF(random, 1, 2);
        call->attrs.window = cubic_window(false, size, ONE_OF(random, 1, 2), 0);
        if (random_below(random, 3) == 0)
            call->attrs.window.size = (Extent){1, (int)x.h, (int)x.w};
        y = window_output(call->attrs.window, x, x.c);
    } else if (op == OP_REFLECT || op == OP_REFLECT_BACK) {
        int pad = (int)min64(ONE_OF(random, 1, 1, 2, 4), min64(x.h, x.w) - 1);
        call->attrs.window.pad = (Extent){0, pad, pad};
        y = (Shape){x.n, 1, x.h + 2L * pad, x.w + 2L * pad, x.c};
    } else if (op == OP_HALVE || op == OP_HALVE_BACK) {
        y = (Shape){x.n, 1, x.h / 2, x.w / 2, x.c};
    } else if (op == OP_REFRAME) {
        y.h = 1 + random_below(random, 2 * x.h - 1);
        y.w = 1 + random_below(random, 2 * x.w - 1);
    } else {
        x.h -= coin(random); /* sometimes a single row */
        y = (Shape){x.n, 1, 2 * x.h, 2 * x.w, x.c};
    }
    bool back = op == OP_MAX_POOL_BACK || op == OP_HALVE_BACK || op == OP_UPSAMPLE_BACK ||
                op == OP_AVG_POOL_BACK || op == OP_REFLECT_BACK;
    call->in[0] = f32(back ? y : x);
    call->out[0] = f32(back ? x : y);
}

static void make_crop(Call *call, Random *random)
{
    Shape crops = {.n = ONE_OF(random, 1, 2, 5), .c = ONE_OF(random, 1, 2, 4, 5)};
    crops.d = crops.h = crops.w = ONE_OF(random, 1, 4, 9, 18);
    int64_t side = crops.w + ONE_OF(random, 0, 3);
    crops.d -= crops.d > 1 && coin(random);
    call->attrs.first_channel = ONE_OF(random, 0, 1, 4);
    call->attrs.count = crops.c >= 4 ? random_below(random, crops.c - 2) : 0;
    call->in[0] = f32(
        (Shape){1, side, side + 1, side + 2, call->attrs.first_channel + crops.c + coin(random)});
    call->in[1] = f32((Shape){crops.n, 1, 1, 1, CROP_COLUMNS});
    call->out[0] = f32(crops);
}

static AxisMap some_axis_map(Random *random, int64_t from, int64_t *to)
{
    *to = ONE_OF(random, 1, (int)from, (int)from + 5, 2 * (int)from, (int)from / 2 + 1);
    AxisMap map = {ONE_OF(random, TAKE_NEAREST, TAKE_NEAREST, TAKE_LINEAR, TAKE_MEAN),
                   ONE_OF(random, BORDER_ZERO, BORDER_EDGE, BORDER_REFLECT, BORDER_WRAP)};
    map.offset = ONE_OF(random, 0, 0, -1, -12, 2) / 4.0;
    map.step = coin(random) ? (double)from / (double)*to : ONE_OF(random, 1, 1, 2, -1);
    map.width = ONE_OF(random, 2, 3, 6, 14) / 2.0;
    map.counted_before = map.counted_after = coin(random);
    return map;
}

static void make_spatial(Call *call, Random *random, Shape x)
{
    Shape y = x;
    OpAttrs *attrs = &call->attrs;
    if (call->op == OP_RESAMPLE || call->op == OP_RESAMPLE_BACK) {
        attrs->down = some_axis_map(random, x.h, &y.h);
        attrs->across = some_axis_map(random, x.w, &y.w);
    } else {
        Extent block = {1, ONE_OF(random, 1, 2, 2, 3), ONE_OF(random, 1, 2, 2, 4)};
        Extent pad = {0, ONE_OF(random, 0, 0, 1), ONE_OF(random, 0, 0, 3)};
        attrs->window = (Window){.size = block, .pad = pad};
        attrs->blocks = ONE_OF(random, BLOCKS_BY_CHANNEL, BLOCKS_BY_PIXEL, BLOCKS_AS_SAMPLES);
        y.h = max64(1, x.h / block.h + ONE_OF(random, 0, 0, 2));
        y.w = max64(1, x.w / block.w + ONE_OF(random, 0, 0, 2));
        *(attrs->blocks == BLOCKS_AS_SAMPLES ? &y.n : &y.c) *= (int64_t)block.h * block.w;
    }
    bool back = call->op == OP_RESAMPLE_BACK || call->op == OP_SHUFFLE;
    call->in[0] = f32(back ? y : x);
    call->out[0] = f32(back ? x : y);
}

static Shape without_axes(Shape shape, unsigned axes)
{
    return (Shape){axes & AXIS_N ? 1 : shape.n, axes & AXIS_D ? 1 : shape.d,
                   axes & AXIS_H ? 1 : shape.h, axes & AXIS_W ? 1 : shape.w,
                   axes & AXIS_C ? 1 : shape.c};
}

/* Often none, those of a gate, of a parameter or of a map; and otherwise any. */
static unsigned some_axes(Random *random)
{
    const int space = AXIS_D | AXIS_H | AXIS_W, any = (int)random_below(random, 2L * AXIS_C);
    return ONE_OF(random, 0, 0, space, AXIS_N | space, AXIS_C, any, any);
}

static void make_formula(Call *call, Random *random, Shape shape)
{
    Formula formula = call->attrs.formula = 1 + random_below(random, FORMULA_END - 1);
    int operands = formula == FORMULA_FIRST                                              ? 1
                   : formula < FORMULA_MULTIPLY_ADD || formula == FORMULA_NEGATIVE_TIMES ? 2
                                                                                         : 3;
    shape.d = shape.w < 20 ? ONE_OF(random, 1, 1, 3) : 1;
    shape.c = shape.w < 6 && coin(random) ? 1100 : shape.c; /* more than a strip on the CPU */
    int full = call->op == OP_MAP ? -1 : (int)random_below(random, operands);
    for (int i = 0; i < operands; i++)
        call->in[i] = f32(without_axes(shape, i == full ? 0 : some_axes(random)));
    call->out[0] = f32(without_axes(shape, call->op == OP_MAP ? 0 : some_axes(random)));
}

static void make_unary(Call *call, Random *random)
{
    OpAttrs *attrs = &call->attrs;
    attrs->function =
        random_below(random, 4) ? 1 + random_below(random, UNARY_END - 1) : UNARY_POWER;
    if (attrs->function == UNARY_POWER)
        attrs->gain = 0.25F * (float)ONE_OF(random, 8, 8, 2, -2, -4, 0, 4, 12, 3, -5, 6);
}

static void make_general_conv(Call *call, bool regular, Random *random)
{
    int64_t inputs = ONE_OF(random, 1, 1, 1, 2, 3), outputs = ONE_OF(random, 1, 1, 1, 2, 5);
    int64_t groups = min64(some_channels(random, regular), 40 / (inputs * outputs));
    Shape x = some_image(random, groups * inputs), y = x;
    Extent size = {1, ONE_OF(random, 1, 2, 3, 3, 5), ONE_OF(random, 1, 3, 3, 4)};
    Extent stride = {1, ONE_OF(random, 1, 1, 2), ONE_OF(random, 1, 1, 1, 2, 3)};
    Extent pad = {0, ONE_OF(random, 0, 1, 1, 2), ONE_OF(random, 0, 1, 4)};
    call->attrs.window = (Window){size, stride, pad};
    call->attrs.dilation = (Extent){1, ONE_OF(random, 1, 1, 2), ONE_OF(random, 1, 1, 3)};
    x.w = y.w = min64(x.w, 37);
    if (regular && inputs == 1 && coin(random)) { /* with tiles that meet no edge */
        groups = 16;
        outputs = min64(outputs, 2);
        x = y = (Shape){1, 1, 19, 37, groups * inputs};
    }
    y.h = max64(1, x.h / stride.h + ONE_OF(random, 0, 0, -2, 1));
    y.w = max64(1, x.w / stride.w + ONE_OF(random, 0, 0, -2, 1));
    y.c = groups * outputs;
    Tensor weights = f32((Shape){y.c, 1, size.h, size.w, inputs});
    Tensor bias = maybe(random, rows(1, y.c));
    const Call calls[] = {
        {.in = {[CONV_X] = f32(x), [CONV_WEIGHTS] = weights, [CONV_BIAS] = bias}, .out = {f32(y)}},
        {.in = {[CONV_WEIGHTS] = weights, [CONV_DY] = f32(y)}, .out = {f32(x)}},
        {.in = {[CONV_X] = f32(x), [CONV_DY] = f32(y)}, .out = {weights, bias}}};
    memcpy(call->in, calls[call->op - OP_GENERAL_CONV].in, sizeof call->in);
    memcpy(call->out, calls[call->op - OP_GENERAL_CONV].out, sizeof call->out);
}

/* The operations from OP_RESAMPLE to the general convolutions. */
static void make_general(Call *call, bool regular, Random *random)
{
    Shape shape = some_image(random, some_channels(random, regular));
    if (call->op <= OP_SHUFFLE)
        make_spatial(call, random, shape);
    else if (call->op <= OP_UNARY_BACK)
        make_unary(call, random);
    else if (call->op <= OP_REDUCE_MAX)
        make_formula(call, random, shape);
    else
        make_general_conv(call, regular, random);
    if (op_of(call->op)->takes_addend)
        call->in[IN_ADDEND] = maybe(random, call->out[0]);
}

static void make_basis(Call *call, Random *random)
{
    int64_t k = ONE_OF(random, 1, 3, 4, 9, 70), d = ONE_OF(random, 1, 7, 16, 17, 333, 5000);
    call->in[0] = rows(1, call->op == OP_BASIS_PROJECT ? d : k);
    call->out[0] = rows(1, call->op == OP_BASIS_PROJECT ? k : d);
    if (call->op == OP_GATHER_SUM) {
        int64_t terms = ONE_OF(random, 1, 2, 5, d < 100 ? 300 : 9);
        call->in[1] = tensor_packed(NULL, DTYPE_I64, shape_rows(terms, d));
        return;
    }
    BasisKind kind = coin(random) ? BASIS_UNIFORM : BASIS_NORMAL;
    call->attrs.count = kind;
    call->attrs.first_channel = ONE_OF(random, 0, 5, 60000);
    call->in[1] =
        maybe(random, tensor_packed(NULL, DTYPE_U8, shape_rows(k, 4 * basis_words(kind, d))));
}

static Call operands_of(OpKind op, bool regular, Random *random)
{
    Shape shape = some_image(random, some_channels(random, regular)), grey = shape;
    grey.c = 1;
    grey.h += ONE_OF(random, 0, 9, 20);
    if ((op <= OP_SCALE || op == OP_MULTIPLY || op == OP_EXP) && random_below(random, 4) == 0)
        shape = shape_rows(ONE_OF(random, 1, 2, 3), shape.c);
    else if (shape.w < 20 && random_below(random, 4) == 0)
        shape.d = 3;
    Shape logits = {.n = ONE_OF(random, 7, 33, 70), 1, 1, 1};
    logits.c = ONE_OF(random, 2, 10, 33, 500);
    Tensor scores = f32(logits), classes = f32((Shape){logits.n, 1, 1, 1, 1});
    Tensor keys = f32((Shape){shape.n, 1, 1, 1, KEY_PARTS});
    Tensor reshaped = f32((Shape){shape.h, shape.n, shape.w, shape.d, shape.c});
    Tensor x = f32(shape), image = f32(grey), scalar = rows(1, 1), vector = rows(1, shape.c);
    Tensor moments = rows(MOMENT_ROWS, shape.c), coeffs = rows(COEFF_ROWS, shape.c);
    Tensor terms = rows(1, MAX_POWERS), flat = rows(1, shape_elements(shape));
    Tensor counter = tensor_packed(NULL, DTYPE_I64, shape_rows(1, 1));
    Tensor total = tensor_packed(NULL, DTYPE_F64, shape_rows(1, 1));
    Tensor range = maybe(random, scalar), compared = coin(random) ? image : x;
    const Call calls[OP_COUNT] = {
        [OP_COPY] = {.in = {x}, .out = {x}},
        [OP_FILL] = {.out = {x}},
        [OP_ADD] = {.in = {x, x}, .out = {x}},
        [OP_SCALE] = {.in = {x}, .out = {x}},
        [OP_LEAKY] = {.in = {x}, .out = {x}},
        [OP_LEAKY_BACK] = {.in = {x, x}, .out = {x}},
        [OP_MULTIPLY] = {.in = {x, x}, .out = {x}},
        [OP_EXP] = {.in = {x}, .out = {x}},
        [OP_TANH] = {.in = {x}, .out = {x}},
        [OP_TANH_BACK] = {.in = {x, x}, .out = {x}},
        [OP_UNARY] = {.in = {x}, .out = {x}},
        [OP_UNARY_BACK] = {.in = {x, x}, .out = {x}},
        [OP_BIAS] = {.in = {x, vector}, .out = {x}},
        [OP_CHANNEL_SUM] = {.in = {x}, .out = {vector}},
        [OP_RESHAPE] = {.in = {x}, .out = {reshaped}},
        [OP_DROPOUT] = {.in = {x, keys}, .out = {x}},
        [OP_UNIFORM] = {.in = {keys}, .out = {x}},
        [OP_MOMENTS] = {.in = {x}, .out = {moments}},
        [OP_MOMENTS_BACK] = {.in = {moments, x, moments}, .out = {x}},
        [OP_NORM_COEFFS] = {.in = {moments, vector, vector}, .out = {coeffs}},
        [OP_NORM_COEFFS_BACK] = {.in = {coeffs, moments, vector}, .out = {moments, vector, vector}},
        [OP_NORMALIZE] = {.in = {x, coeffs, maybe(random, x)}, .out = {x}},
        [OP_NORMALIZE_BACK] = {.in = {x, x, coeffs, maybe(random, x)},
                               .out = {maybe(random, x), coeffs}},
        [OP_TRACK_MOMENTS] = {.in = {moments, scalar}, .out = {moments, counter}},
        [OP_MSE] = {.in = {compared, compared}, .out = {scalar}},
        [OP_MSE_BACK] = {.in = {scalar, compared, compared}, .out = {compared}},
        [OP_MAE] = {.in = {x, x}, .out = {scalar}},
        [OP_MAE_BACK] = {.in = {scalar, x, x}, .out = {x}},
        [OP_CROSS_ENTROPY] = {.in = {scores, classes}, .out = {scalar}},
        [OP_CROSS_ENTROPY_BACK] = {.in = {scalar, scores, classes}, .out = {scores}},
        [OP_ACCURACY] = {.in = {scores, classes}, .out = {scalar}},
        [OP_BCE] = {.in = {x, x}, .out = {scalar}},
        [OP_BCE_BACK] = {.in = {scalar, x, x}, .out = {x}},
        [OP_SSIM_RANGE] = {.in = {image}, .out = {scalar}},
        [OP_SSIM] = {.in = {image, image, range}, .out = {rows(1, SSIM_TERMS)}},
        [OP_SSIM_BACK] = {.in = {rows(1, SSIM_TERMS), image, image, range}, .out = {image}},
        [OP_POWER_PRODUCT] = {.in = {terms}, .out = {scalar}},
        [OP_POWER_PRODUCT_BACK] = {.in = {scalar, terms}, .out = {terms}},
        [OP_GATE] = {.in = {flat, maybe(random, flat)}, .out = {scalar, total}},
        [OP_ADAM] = {.in = {flat, scalar, scalar, maybe(random, flat)},
                     .out = {flat, flat, flat, counter}},
        [OP_SGD] = {.in = {flat, scalar, scalar, maybe(random, flat)}, .out = {flat, flat}},
        [OP_AVERAGE] = {.in = {flat, scalar}, .out = {flat}},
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
        [OP_MULTIPLY] = 3,
        [OP_TANH] = 1,
        [OP_TANH_BACK] = 3,
        [OP_BIAS] = 1,
        [OP_CHANNEL_SUM] = 1,
        [OP_RESHAPE] = 1,
        [OP_DROPOUT] = 1,
        [OP_MOMENTS] = 1,
        [OP_MOMENTS_BACK] = 2,
        [OP_NORMALIZE] = SLOT(0) | SLOT(2),
        [OP_NORMALIZE_BACK] = SLOT(0) | SLOT(1) | SLOT(3),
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
        [OP_POOL_PICK] = 1,
        [OP_AVG_POOL] = 1,
        [OP_AVG_POOL_BACK] = 1,
        [OP_REFLECT] = 1,
        [OP_REFLECT_BACK] = 1,
        [OP_RESAMPLE] = 1,
        [OP_RESAMPLE_BACK] = 1,
        [OP_UNSHUFFLE] = 1,
        [OP_SHUFFLE] = 1,
        [OP_UNARY] = 1,
        [OP_UNARY_BACK] = 3,
        [OP_MAP] = 7,
        [OP_REDUCE_SUM] = 7,
        [OP_REDUCE_MAX] = 7,
        [OP_GENERAL_CONV] = SLOT(CONV_X),
        [OP_GENERAL_CONV_BACK_DATA] = SLOT(CONV_DY),
        [OP_GENERAL_CONV_BACK_WEIGHTS] = SLOT(CONV_X) | SLOT(CONV_DY),
        [OP_MAE] = 3,
        [OP_MAE_BACK] = 6};
    if (!ACTIVATIONS[call->op])
        return;
    for (int i = 0; i < MAX_INPUTS; i++)
        if (((ACTIVATIONS[call->op] | SLOT(IN_ADDEND)) & SLOT(i)) && tensor_present(&call->in[i]) &&
            (all || random_below(random, 4)))
            call->in[i].dtype = half;
    bool reduces = op_of(call->op)->precision == PRECISION_REDUCES && call->op != OP_REDUCE_SUM;
    if (!reduces && !makes_weight_gradient(call->op) && tensor_present(&call->out[0]) &&
        (all || random_below(random, 4)))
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
    call.attrs = (OpAttrs){.slope = random_below(random, 3) ? 0.125F : 0,
                           .gain = 0.75F,
                           .offset = 0.25F,
                           .epsilon = 1e-3,
                           .momentum = 0.1,
                           .beta1 = 0.9,
                           .beta2 = 0.999,
                           .count = 7,
                           .key = random->key,
                           .powers = {0.1F, 0, 0.3F, 0, 0.2F, 0.5F}};
    if (op >= OP_CONV && op <= OP_CONV_BACK_BOTH) {
        make_conv(&call, regular, random);
    } else if (op == OP_CONV_PAIR) {
        make_pair(&call, regular, random);
    } else if (op == OP_CROP) {
        make_crop(&call, random);
    } else if (op >= OP_RESAMPLE && op <= OP_GENERAL_CONV_BACK_WEIGHTS) {
        make_general(&call, regular, random);
    } else if (op >= OP_BASIS_COMBINE) {
        make_basis(&call, random);
    } else {
        if (op >= OP_MAX_POOL && op <= OP_REFLECT_BACK)
            make_resample(&call, random, some_image(random, some_channels(random, regular)));
        call.attrs.activate =
            (op == OP_MOMENTS_BACK || op == OP_NORMALIZE || op == OP_BIAS) && coin(random);
        call.attrs.decay = coin(random) ? 0.25 : 0;
        if (op == OP_GATE) /* which does not clip, does, or has no need to */
            call.attrs.gain = 0.125F * (float)ONE_OF(random, 0, 1, 8000);
        if (op_of(op)->takes_addend)
            call.in[IN_ADDEND] = maybe(random, call.out[0]);
    }
    if (dtype_is_half(precision))
        narrow(&call, precision, regular, random);
    return call;
}
