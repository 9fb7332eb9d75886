#include "kernels/cuda/small.cuh"

#include <stdlib.h>

namespace
{

enum { SMALL_INPUTS = 3, MAX_SMALL_PIXELS = COEFF_ROWS, MAX_SMALL_CHANNELS = 4096 };

struct SmallOp {
    OpKind op;
    int rows;
    View in[SMALL_INPUTS], out[MAX_OUTPUTS];
    Sums sums; /* with no parts, unless this is the second step of a sum */
    float gain, offset;
    double first, second; /* epsilon; or momentum and count; or Adam's betas */
    float powers[MAX_POWERS];
};

__device__ void set_gate(const SmallOp &op, bool overflowed)
{
    bool scaled = op.out[2].data != nullptr;
    float scale = scaled ? load(op.out[2], 0) : 1;
    bool skip = overflowed || scale < 1;
    store(op.out[0], 0, 0, skip ? 0 : 1 / scale);
    *element<double>(op.out[1], 0, 0) += skip;
    if (!scaled || scale < 1)
        return;
    int64_t *clean_steps = element<int64_t>(op.out[3], 0, 0);
    *clean_steps = skip ? 0 : (*clean_steps + 1) % (int64_t)op.second;
    if (*clean_steps == 0)
        store(op.out[2], 0, 0, skip ? scale / 2 : fminf(2 * scale, MAX_GRADIENT));
}

__device__ void store_total(const SmallOp &op, int c, Pair total)
{
    double mean = total.plain / (double)op.sums.pixels,
           weighted_mean = total.weighted / (double)op.sums.pixels;
    double variance = weighted_mean - mean * mean;
    switch (op.op) {
    case OP_MOMENTS:
        store(op.out[0], MOMENT_MEAN, c, (float)mean);
        store(op.out[0], MOMENT_VARIANCE, c, variance < 0 ? 0 : (float)variance);
        break;
    case OP_NORMALIZE_BACK:
        store(op.out[0], COEFF_CENTER, c, (float)(-load(op.in[0], COEFF_SCALE, c) * total.plain));
        store(op.out[0], COEFF_SCALE, c, (float)total.weighted);
        store(op.out[0], COEFF_SHIFT, c, (float)total.plain);
        break;
    case OP_SSIM:
        store(op.out[0], 0, SSIM_CONTRAST, (float)mean);
        store(op.out[0], 0, SSIM_FULL, (float)weighted_mean);
        break;
    case OP_SSIM_RANGE:
        store(op.out[0], 0, 0,
              (float)((total.plain > 0 ? 255 : 1) + (total.weighted > 0 ? 0.1 : 0)));
        break;
    case OP_GATE:
        set_gate(op, total.plain > 0);
        break;
    default:
        store(op.out[0], 0, 0, (float)mean);
    }
}

__device__ float power_base(const SmallOp &op, View terms, int i)
{
    float base = op.gain * load(terms, 0, i) + op.offset;
    return base < 0 ? 0 : base;
}

__device__ float product_of_powers(const SmallOp &op, View terms)
{
    float product = 1;
    for (int i = 0; i < terms.channels; i++)
        product *= powf(power_base(op, terms, i), op.powers[i]);
    return product;
}

__device__ void norm_coeffs(const SmallOp &op, int c)
{
    float deviation = sqrtf(load(op.in[0], MOMENT_VARIANCE, c) + (float)op.first);
    store(op.out[0], COEFF_CENTER, c, load(op.in[0], MOMENT_MEAN, c));
    store(op.out[0], COEFF_SCALE, c, load(op.in[1], 0, c) / deviation);
    store(op.out[0], COEFF_SHIFT, c, load(op.in[2], 0, c));
}

__device__ void norm_coeffs_back(const SmallOp &op, int c)
{
    float variance = load(op.in[1], MOMENT_VARIANCE, c) + (float)op.first;
    float dgamma = load(op.in[0], COEFF_SCALE, c) / sqrtf(variance);
    store(op.out[0], MOMENT_MEAN, c, load(op.in[0], COEFF_CENTER, c));
    store(op.out[0], MOMENT_VARIANCE, c, -0.5F * dgamma * load(op.in[2], 0, c) / variance);
    store(op.out[1], 0, c, dgamma);
    store(op.out[2], 0, c, load(op.in[0], COEFF_SHIFT, c));
}

__device__ void track_moments(const SmallOp &op, int c)
{
    if (load(op.in[1], 0) == 0)
        return;
    for (int row = 0; row < MOMENT_ROWS; row++) {
        double unbias = row == MOMENT_VARIANCE ? op.second / (op.second - 1) : 1;
        store(op.out[0], row, c,
              (float)((1 - op.first) * load(op.out[0], row, c) +
                      op.first * unbias * load(op.in[0], row, c)));
    }
    if (c == 0)
        ++*element<int64_t>(op.out[1], 0, 0);
}

__device__ void adam_factors(const SmallOp &op)
{
    if (load(op.in[2], 0) == 0)
        return;
    double step = (double)++*element<int64_t>(op.out[3], 0, 0);
    float *factors = element<float>(op.out[0], 0, 0);
    factors[0] = (float)(load(op.in[1], 0) / (1 - pow(op.first, step)));
    factors[1] = (float)(1 / sqrt(1 - pow(op.second, step)));
}

__device__ void run_channel(const SmallOp &op, int c)
{
    switch (op.op) {
    case OP_NORM_COEFFS:
        return norm_coeffs(op, c);
    case OP_NORM_COEFFS_BACK:
        return norm_coeffs_back(op, c);
    case OP_TRACK_MOMENTS:
        return track_moments(op, c);
    case OP_ADAM:
        return adam_factors(op);
    case OP_POWER_PRODUCT:
        return store(op.out[0], 0, 0, product_of_powers(op, op.in[0]));
    case OP_POWER_PRODUCT_BACK: {
        float base = power_base(op, op.in[1], c),
              slope = base == 0 ? 0 : op.gain * op.powers[c] / base;
        return store(op.out[0], 0, c, load(op.in[0], 0) * product_of_powers(op, op.in[1]) * slope);
    }
    case OP_TALLY:
        *element<double>(op.out[0], 0, 0) += (double)op.gain * load(op.in[0], 0);
        return;
    default: /* copy, fill, add and scale are all gain * a + b + offset */
        for (int row = 0; row < op.rows; row++)
            store(op.out[0], row, c,
                  op.gain * load(op.in[0], row, c) + load(op.in[1], row, c) + op.offset);
    }
}

} // namespace

/* The whole queue is one kernel argument, of which 4 KB are allowed. */
struct SmallQueue {
    SmallOp ops[14];
    int count;
    int64_t blocks;

    __device__ void operator()(int) const
    {
        for (int n = 0; n < count; n++) {
            const SmallOp &op = ops[n];
            Pair total;
            for (int first = 0; first < op.sums.channels; first += TOTALS_A_BLOCK)
                if (add_parts(op.sums, first, &total))
                    store_total(op, first + (int)threadIdx.x, total);
            for (int c = (int)threadIdx.x; !op.sums.parts && c < op.out[0].channels; c += THREADS)
                run_channel(op, c);
            __syncthreads();
        }
    }
};

static_assert(sizeof(SmallQueue) <= 4096, "too large for a kernel's arguments");

SmallQueue *small_queue_create(void)
{
    return (SmallQueue *)calloc(1, sizeof(SmallQueue));
}

void small_queue_flush(Backend *backend)
{
    SmallQueue *queue = device_of(backend)->small;
    queue->blocks = queue->count > 0;
    launch_now(backend, *queue);
    queue->count = 0;
}

static SmallOp &push(Backend *backend, OpKind kind, const Call *call)
{
    SmallQueue *queue = device_of(backend)->small;
    if (queue->count == sizeof queue->ops / sizeof *queue->ops)
        small_queue_flush(backend);
    const OpAttrs &attrs = call->attrs;
    SmallOp &op = queue->ops[queue->count++] = SmallOp{};
    op.op = kind;
    op.rows = (int)shape_pixels(call->out[0].shape);
    for (int i = 0; i < SMALL_INPUTS; i++)
        op.in[i] = view_of(call->in[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        op.out[i] = view_of(call->out[i]);
    bool plain = kind == OP_COPY || kind == OP_ADD;
    op.gain = plain ? 1 : attrs.gain;
    op.offset = plain ? 0 : attrs.offset;
    op.first = kind == OP_ADAM            ? attrs.beta1
               : kind == OP_TRACK_MOMENTS ? attrs.momentum
                                          : attrs.epsilon;
    op.second = kind == OP_ADAM ? attrs.beta2 : (double)attrs.count;
    for (int i = 0; i < MAX_POWERS; i++)
        op.powers[i] = attrs.powers[i];
    return op;
}

void queue_totals(Backend *backend, OpKind as, const Call *call, const Sums &sums)
{
    SmallOp &op = push(backend, as, call);
    op.sums = sums;
    if (as == OP_NORMALIZE_BACK)
        op.in[0] = view_of(call->in[call->op == as ? 2 : CONV_COEFFS]);
    if (as == OP_NORMALIZE_BACK || call->op == OP_CONV)
        op.out[0] = op.out[1];
}

void queue_adam_factors(Backend *backend, const Call *call, float *factors)
{
    push(backend, OP_ADAM, call).out[0] = {(char *)factors, 1, 1, DTYPE_F32};
}

static void queue(Backend *backend, const Call *call, const Plan *)
{
    push(backend, call->op, call);
}

static bool is_small(const Call *call)
{
    return shape_pixels(call->out[0].shape) <= MAX_SMALL_PIXELS &&
           call->out[0].shape.c <= MAX_SMALL_CHANNELS;
}

const Kernel cuda_small_kernels[] = {
    {"copy_small_cuda", OP_COPY, queue, is_small},
    {"fill_small_cuda", OP_FILL, queue, is_small},
    {"add_small_cuda", OP_ADD, queue, is_small},
    {"scale_small_cuda", OP_SCALE, queue, is_small},
    {"norm_coeffs_cuda", OP_NORM_COEFFS, queue},
    {"norm_coeffs_back_cuda", OP_NORM_COEFFS_BACK, queue},
    {"track_moments_cuda", OP_TRACK_MOMENTS, queue},
    {"power_product_cuda", OP_POWER_PRODUCT, queue},
    {"power_product_back_cuda", OP_POWER_PRODUCT_BACK, queue},
    {"tally_cuda", OP_TALLY, queue},
    {},
};
