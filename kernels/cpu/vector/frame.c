/* Kernels that only move pixels: mirrored borders, and turned crops. */
#include <stdlib.h>

#include "kernels/cpu/vector/rows.h"

/* Where a position of the padded image comes from. */
ALWAYS_INLINE int64_t mirrored(int64_t padded, int pad, int64_t size)
{
    int64_t position = llabs(padded - pad);
    return position < size ? position : 2 * (size - 1) - position;
}

static void reflect_part(const void *context, Part part)
{
    const Call *call = context;
    Shape shape = call->out[0].shape, small = call->in[0].shape;
    Extent pad = call->attrs.window.pad;
    for (int64_t row = part.first; row < part.end; row++) {
        Span x = row_of(&call->in[0], row / shape.h, mirrored(row % shape.h, pad.h, small.h));
        Span y = span_of(&call->out[0], row * shape.w);
        for (int64_t w = 0; w < shape.w; w++) {
            int64_t from = mirrored(w, pad.w, small.w);
            FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
                span_store(y, w, c, lanes, span_load(x, from, c, lanes));
        }
    }
}

static void reflect(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, reflect_part);
}

static void reflect_terms(const Call *call, int64_t plane, int64_t row, Span dx)
{
    Shape shape = call->in[0].shape, small = call->out[0].shape;
    Extent pad = call->attrs.window.pad;
    for (int64_t h = 0; h < shape.h; h++) {
        if (mirrored(h, pad.h, small.h) != row)
            continue;
        Span dy = row_of(&call->in[0], plane, h);
        for (int64_t w = 0; w < shape.w; w++) {
            int64_t to = mirrored(w, pad.w, small.w);
            FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
                span_add(as_f32(dx), to, c, lanes, span_load(dy, w, c, lanes));
        }
    }
}

static void reflect_back(Backend *backend, const Call *call, const Plan *plan)
{
    row_sums_run(backend, call, plan, reflect_terms);
}

/* One sample's pick, as offsets into the volume. */
typedef struct {
    int64_t corner, steps[3]; /* for each axis of the crop */
    int axes[3];              /* of the volume, along which they go, */
    float signs[3];           /* and which way */
} Turn;

static Turn turn_of(const Tensor *volume, const float *pick)
{
    const int64_t strides[] = {volume->stride.d, volume->stride.h, volume->stride.w};
    Turn turn = {0};
    for (int axis = 0; axis < 3; axis++) {
        turn.corner += (int64_t)pick[CROP_CORNER + axis] * strides[axis];
        for (int along = 0; along < 3; along++) {
            float sign = pick[CROP_MATRIX + 3 * axis + along];
            if (sign == 0)
                continue;
            turn.steps[along] = (int64_t)sign * strides[axis];
            turn.axes[along] = axis;
            turn.signs[along] = sign;
        }
    }
    return turn;
}

static void crop_part(const void *context, Part part)
{
    const Call *call = context;
    Shape shape = call->out[0].shape;
    int64_t vector = call->attrs.count;
    for (int64_t row = part.first; row < part.end; row++) {
        Turn turn = turn_of(&call->in[0], tensor_pixel(&call->in[1], row / (shape.d * shape.h)));
        const float *first = (const float *)call->in[0].data + call->attrs.first_channel +
                             turn.corner + row / shape.h % shape.d * turn.steps[0] +
                             row % shape.h * turn.steps[1];
        for (int64_t w = 0; w < shape.w; w++) {
            const float *from = first + w * turn.steps[2];
            float *to = tensor_pixel(&call->out[0], row * shape.w + w);
            FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c)
                vec_store_first(to + c, vec_load_first(from + c, lanes), lanes);
            for (int along = 0; vector && along < 3; along++)
                to[vector + along] = turn.signs[along] * from[vector + turn.axes[along]];
        }
    }
}

static void crop(Backend *backend, const Call *call, const Plan *plan)
{
    parallel_for_rows(backend, call, crop_part);
}

const Kernel ISA_SYMBOL(frame_kernels)[] = {
    {.name = ISA_NAME("reflect"), .op = OP_REFLECT, .run = reflect},
    {ISA_NAME("reflect_back"), OP_REFLECT_BACK, reflect_back, .prepare = row_sums_prepare},
    {.name = ISA_NAME("crop"), .op = OP_CROP, .run = crop},
    {0},
};
