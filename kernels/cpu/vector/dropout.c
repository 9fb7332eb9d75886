/* Dropout. Its generator needs 64-bit products, so the draws are made one at a time. */
#include "kernels/cpu/vector/span.h"
#include "kernels/random.h"

static void dropout_part(const void *context, Part part)
{
    const Call *call = context;
    Shape shape = call->out[0].shape;
    Span x = span_of(&call->in[0], 0), y = span_of(&call->out[0], 0);
    int64_t sample_pixels = shape_pixels(shape) / shape.n;
    float rate = call->attrs.offset;
    for (int64_t p = part.first; p < part.end; p++) {
        uint64_t key =
            random_sample_key(call->attrs.key, tensor_pixel(&call->in[1], p / sample_pixels));
        int64_t first = p % sample_pixels * shape.c;
        FOR_EACH_CHANNEL_GROUP (c, lanes, shape.c) {
            Vec draws = {0};
            for (int i = 0; i < LANES; i++)
                draws[i] = random_element(key, first + c + i);
            Vec kept = span_load(x, p, c, lanes) / (1 - rate);
            span_store(y, p, c, lanes, vec_select(draws < rate, (Vec){0}, kept));
        }
    }
}

static void dropout(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->out[0].shape;
    parallel_for(backend, shape_pixels(shape), 4 * shape.c, dropout_part, call);
}

const Kernel ISA_SYMBOL(dropout_kernels)[] = {
    {.name = ISA_NAME("dropout"), .op = OP_DROPOUT, .run = dropout},
    {0},
};
