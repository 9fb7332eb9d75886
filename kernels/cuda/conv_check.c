/* Checks our tensor-core convolutions against cuDNN's before they are used.
 *
 * A trial is a call that a program makes, on a small image of small whole numbers. Every product
 * and sum is then exact, and fits in bf16, so neither the order of the sums nor cuDNN's second
 * rounding can part the two answers, and a single wrong product shows. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/device.h"
#include "kernels/half.h"
#include "kernels/random.h"

enum { OPERANDS = MAX_INPUTS + MAX_OUTPUTS, ALIGNMENT = 256 };

/* Whole and partial tiles of every size, and enough for a weight gradient to have several parts. */
enum { IMAGES = 3, HEIGHT = 18, WIDTH = 34, PIXELS = IMAGES * HEIGHT * WIDTH };

/* Tiles are chosen by the number of multiprocessors. With the first of these, that image gets small
 * ones; with the second it gets large ones, and a block takes several. */
enum { MANY_MULTIPROCESSORS = 64, FEW_MULTIPROCESSORS = 4 };

/* The weights in a sum that are not zero. It then spreads by about 30, and bf16 counts to 256. */
enum { TERMS_A_SUM = 256 };

/* For the means, and for a last rounding of a large sum. */
static const float RELATIVE_TOLERANCE = 0x1p-7F, ABSOLUTE_TOLERANCE = 0x1p-4F;

/* Stands for all the calls that run the same code, since each shape costs a cuDNN plan. */
struct Trial {
    Trial *next;
    Call call; /* the one with the most weights */
    bool has_large_tiles, is_done;
};

/* One block of the device's memory: the inputs, the outputs, and then the scratch. */
typedef struct {
    Backend *backend;
    Call call;
    size_t offsets[OPERANDS + 1];
    char *device;
    char *initial, *ours, *theirs; /* the host's copies, without the scratch */
    char *finding;
    size_t finding_size;
} Bench;

static Tensor *operand(Call *call, int i)
{
    return i < MAX_INPUTS ? &call->in[i] : &call->out[i - MAX_INPUTS];
}

static Shape filter_of(const Call *call)
{
    return (call->op == OP_CONV_BACK_WEIGHTS ? call->out[0] : call->in[CONV_WEIGHTS]).shape;
}

/* The kernels have separate paths for channels in sixteens, in eights, and in any number. */
static bool are_alike(const Tensor *a, const Tensor *b)
{
    return a->dtype == b->dtype && !(a->shape.c % 16) == !(b->shape.c % 16) &&
           !(a->shape.c % 8) == !(b->shape.c % 8) && !(a->stride.w % 8) == !(b->stride.w % 8);
}

static bool run_the_same_code(const Call *a, const Call *b)
{
    bool same = a->op == b->op && a->attrs.multiply_in == b->attrs.multiply_in &&
                a->attrs.window.size.h == b->attrs.window.size.h &&
                a->attrs.activate == b->attrs.activate &&
                a->attrs.weights_are_parameters == b->attrs.weights_are_parameters;
    for (int i = 0; i < MAX_INPUTS; i++)
        same &= are_alike(&a->in[i], &b->in[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++)
        same &= are_alike(&a->out[i], &b->out[i]);
    return same;
}

bool conv_check_expect(Backend *backend, const Call *call, bool has_large_tiles)
{
    Trial **place = &device_of(backend)->trials;
    while (*place && !((*place)->has_large_tiles == has_large_tiles &&
                       run_the_same_code(&(*place)->call, call)))
        place = &(*place)->next;
    if (!*place && !(*place = calloc(1, sizeof **place))) {
        device_fail(backend, "CUDA", "the host is out of memory");
        return false;
    }
    Trial *trial = *place;
    if (shape_elements(filter_of(call)) > shape_elements(filter_of(&trial->call)))
        *trial = (Trial){trial->next, *call, has_large_tiles, false};
    return true;
}

void conv_check_close(Device *device)
{
    while (device->trials) {
        Trial *trial = device->trials;
        device->trials = trial->next;
        free(trial);
    }
}

static bool is_image(const Call *call, int i)
{
    return i == CONV_X || i == CONV_DY || i == CONV_Y || i == IN_ADDEND || i == MAX_INPUTS + 2 ||
           (i == MAX_INPUTS && call->op != OP_CONV_BACK_WEIGHTS);
}

static void lay_out(Bench *bench)
{
    bench->call.attrs.slope = -1; /* which keeps numbers whole */
    for (int i = 0; i < OPERANDS; i++) {
        Tensor *tensor = operand(&bench->call, i);
        if (tensor_present(tensor) && is_image(&bench->call, i)) {
            Shape whole = {IMAGES, 1, HEIGHT, WIDTH, tensor->stride.w};
            *tensor =
                tensor_channels(tensor_packed(NULL, tensor->dtype, whole), 0, tensor->shape.c);
        }
        int64_t bytes =
            shape_pixels(tensor->shape) * tensor->stride.w * (int64_t)dtype_bytes(tensor->dtype);
        bench->offsets[i + 1] = bench->offsets[i] + (size_t)round_up(bytes, ALIGNMENT);
    }
}

/* The share of an input's values that are not zero. */
static double density_of(const Call *call, int i)
{
    Shape filter = filter_of(call);
    int64_t terms = filter.h * filter.w * (call->op == OP_CONV ? filter.c : filter.n);
    return is_image(call, i) ? 2.0 / 3 : i == CONV_WEIGHTS ? TERMS_A_SUM / (double)terms : 1;
}

static void fill_input(Bench *bench, int i)
{
    const Tensor *tensor = &bench->call.in[i];
    Random random = random_stream(0, "conv_check", (uint64_t)i);
    double density = density_of(&bench->call, i);
    for (int64_t pixel = 0; pixel < shape_pixels(tensor->shape); pixel++) {
        /* The moments' gradient is shared among the pixels, and the variance's is doubled. */
        float size = i != CONV_DMOMENTS ? 1 : pixel == MOMENT_MEAN ? PIXELS : PIXELS / 2.0F;
        for (int64_t c = 0; c < tensor->shape.c; c++) {
            double draw = random_between(&random, -1, 1);
            float_store(bench->initial + bench->offsets[i], tensor->dtype,
                        pixel * tensor->stride.w + c,
                        fabs(draw) > density ? 0 : copysignf(size, (float)draw));
        }
    }
}

/* The outputs, and whatever lies between an input's pixels, start as NaN. */
static void fill(Bench *bench)
{
    memset(bench->initial, 0xFF, bench->offsets[OPERANDS]);
    for (int i = 0; i < OPERANDS; i++) {
        Tensor *tensor = operand(&bench->call, i);
        tensor->data = tensor_present(tensor) ? bench->device + bench->offsets[i] : NULL;
        if (tensor->data && i < MAX_INPUTS)
            fill_input(bench, i);
    }
}

static bool answer(const Bench *bench, const Kernel *kernel, Plan plan, char *copy)
{
    Backend *backend = bench->backend;
    size_t outputs = bench->offsets[MAX_INPUTS], end = bench->offsets[OPERANDS];
    plan.scratch = bench->device + end;
    backend->upload(backend, bench->device, bench->initial, end);
    backend->wait(backend); /* a kernel may read its weights before the work ahead of it ends */
    kernel->run(backend, &bench->call, &plan);
    return backend->download(backend, copy + outputs, bench->device + outputs, end - outputs);
}

static bool output_agrees(const Bench *bench, const Kernel *kernel, int output)
{
    const Tensor *tensor = &bench->call.out[output];
    size_t offset = bench->offsets[MAX_INPUTS + output];
    for (int64_t pixel = 0; tensor->data && pixel < shape_pixels(tensor->shape); pixel++)
        for (int64_t c = 0; c < tensor->stride.w; c++) {
            int64_t at = pixel * tensor->stride.w + c;
            float ours = float_load(bench->ours + offset, tensor->dtype, at),
                  theirs = float_load(bench->theirs + offset, tensor->dtype, at);
            float allowed = RELATIVE_TOLERANCE * fabsf(theirs) + ABSOLUTE_TOLERANCE;
            if (c < tensor->shape.c ? fabsf(ours - theirs) <= allowed : isnan(ours))
                continue;
            Shape filter = filter_of(&bench->call);
            snprintf(bench->finding, bench->finding_size,
                     "%s %ldx%ld, from %ld channels to %ld in %s, gives %g where cuDNN gives %g "
                     "(output %d, element %ld)",
                     kernel->name, filter.h, filter.w, filter.c, filter.n,
                     bench->call.attrs.multiply_in == DTYPE_BF16 ? "bf16" : "fp16", ours, theirs,
                     output, at);
            return false;
        }
    return true;
}

static KernelVerdict compare(const Bench *bench, const Kernel *kernel, Plan plan,
                             int multiprocessors)
{
    Device *device = device_of(bench->backend);
    int real = device->multiprocessors;
    device->multiprocessors = multiprocessors;
    bool answered = answer(bench, kernel, plan, bench->ours);
    device->multiprocessors = real;
    if (!answered)
        return KERNELS_UNCHECKED;
    for (int i = 0; i < MAX_OUTPUTS; i++)
        if (!output_agrees(bench, kernel, i))
            return KERNELS_WRONG;
    return KERNELS_SOUND;
}

static const Kernel *first_for(OpKind op, const Kernel *list)
{
    while (list->op != op)
        list++;
    return list;
}

static KernelVerdict judge(Bench *bench, bool has_large_tiles)
{
    Backend *backend = bench->backend;
    OpKind op = bench->call.op;
    const Kernel *theirs = first_for(op, cuda_cudnn_kernels);
    const Kernel *ours = first_for(op, op == OP_CONV_BACK_WEIGHTS ? cuda_mma_weights_kernels
                                                                  : cuda_mma_conv_kernels);
    Plan our_plan = {0}, their_plan = {0};
    if (!ours->prepare(backend, &bench->call, &our_plan) ||
        !theirs->prepare(backend, &bench->call, &their_plan)) {
        snprintf(bench->finding, bench->finding_size, "%s",
                 backend->failure ? backend->failure : "the host is out of memory");
        backend->failure = NULL; /* nothing has run, and the program may need no such engine */
        return KERNELS_UNCHECKED;
    }
    size_t bytes = bench->offsets[OPERANDS];
    size_t scratch_bytes =
        (size_t)max64((int64_t)our_plan.scratch_bytes, (int64_t)their_plan.scratch_bytes);
    bench->initial = malloc(3 * bytes);
    bench->device = backend->alloc(backend, bytes + scratch_bytes);
    KernelVerdict verdict = KERNELS_UNCHECKED;
    if (bench->initial && bench->device) {
        bench->ours = bench->initial + bytes;
        bench->theirs = bench->ours + bytes;
        fill(bench);
        if (answer(bench, theirs, their_plan, bench->theirs))
            verdict = compare(bench, ours, our_plan, MANY_MULTIPROCESSORS);
        if (verdict == KERNELS_SOUND && has_large_tiles)
            verdict = compare(bench, ours, our_plan, FEW_MULTIPROCESSORS);
    }
    if (verdict == KERNELS_UNCHECKED)
        snprintf(bench->finding, bench->finding_size, "%s",
                 backend->failure ? backend->failure : "there is too little memory");
    backend->free(backend, bench->device);
    free(bench->initial);
    return verdict;
}

KernelVerdict conv_check_run(Backend *backend, char *finding, size_t finding_size)
{
    Device *device = device_of(backend);
    size_t peak_bytes = device->peak_bytes; /* which counts only what is kept */
    KernelVerdict worst = KERNELS_SOUND;
    for (Trial *trial = device->trials; trial && worst != KERNELS_WRONG && !backend->failure;
         trial = trial->next) {
        if (trial->is_done)
            continue;
        Bench bench = {backend, trial->call, .finding = finding, .finding_size = finding_size};
        lay_out(&bench);
        KernelVerdict verdict = judge(&bench, trial->has_large_tiles);
        worst = verdict > worst ? verdict : worst;
        trial->is_done = true;
    }
    device->peak_bytes = peak_bytes;
    return worst;
}
