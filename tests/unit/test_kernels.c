/* Every kernel of a back end against the reference, on odd sizes and strided views. */
#include <math.h>
#include <string.h>

#include "engine/graph/op.h"
#include "kernels/half.h"
#include "tests/unit/random_calls.h"
#include "tests/unit/random_operands.h"
#include "tests/unit/unit.h"

enum { CALLS_PER_KERNEL = 24 };

/* Runs on copies of the memory, and returns the outputs' in `after`. */
static void run_kernel(Backend *backend, const Kernel *kernel, Call call, const Memory before[],
                       bool in_place, char *after[MAX_OUTPUTS])
{
    Plan plan = {0};
    assert_true(!kernel->prepare || kernel->prepare(backend, &call, &plan));
    void *poison = memset(alloc_zeroed(plan.scratch_bytes, 1), 0xFF, plan.scratch_bytes);
    plan.scratch = backend->alloc(backend, plan.scratch_bytes);
    backend->upload(backend, plan.scratch, poison, plan.scratch_bytes);
    free(poison);

    char *device[OPERANDS] = {0};
    for (int i = 0; i < OPERANDS; i++) {
        Tensor *tensor = operand(&call, i);
        if (!tensor_present(tensor))
            continue;
        device[i] = backend->alloc(backend, before[i].size);
        backend->upload(backend, device[i], before[i].bytes, before[i].size);
        tensor->data = device[i] + before[i].first_channel * dtype_bytes(tensor->dtype);
    }
    if (in_place)
        call.in[IN_ADDEND] = call.out[0];
    kernel->run(backend, &call, &plan);

    for (int i = 0; i < MAX_OUTPUTS; i++) {
        size_t size = before[MAX_INPUTS + i].size;
        after[i] = alloc_zeroed(size, 1);
        assert_true(!size || backend->download(backend, after[i], device[MAX_INPUTS + i], size));
    }
    for (int i = 0; i < OPERANDS; i++)
        backend->free(backend, device[i]);
    backend->free(backend, plan.scratch);
    if (kernel->release)
        kernel->release(&plan);
}

/* Sums that differ in fp32's last bit now and then round to neighbouring 16-bit values. Half a
 * step in the norm allows that; test_precision.c checks the roundings themselves, exactly. */
static double tolerance_for(const Kernel *kernel, DType precision)
{
    /* cuDNN hands over its sums in 16 bits, so what follows them is rounded a second time. */
    int roundings = strstr(kernel->name, "_cudnn") ? 2 : 1;
    return precision == DTYPE_BF16  ? roundings * 0x1p-8
           : precision == DTYPE_F16 ? roundings * 0x1p-11
                                    : 2e-5;
}

/* A norm's gradient is sums of random terms. By chance they can come to far less than is usual,
 * while the rounding of their terms does not shrink. Returns how many times less. */
static double chance_cancellation(const Call *call, const Memory *memory, const char *want)
{
    const Tensor *sums = &call->out[1];
    Shape dy = call->in[CONV_DY].shape, filter = call->in[CONV_WEIGHTS].shape;
    double usual = (double)(shape_pixels(dy) * shape_elements(filter)) / 9, found = 0; /* squares */
    for (int64_t row = 0; row < COEFF_ROWS; row++)
        for (int64_t c = 0; c < sums->shape.c; c++)
            found += pow(
                float_load(want, DTYPE_F32, row * sums->stride.w + memory->first_channel + c), 2);
    return sqrt(fmax(1, usual / found));
}

static void compare_output(const char *name, const Tensor *tensor, const Memory *memory,
                           const char *got, const char *want, double tolerance)
{
    if (!dtype_is_float(tensor->dtype)) {
        assert_memory_equal(got, want, memory->size);
        return;
    }
    size_t width = dtype_bytes(tensor->dtype), count = memory->size / width;
    float *ours = alloc_zeroed(count, sizeof *ours), *theirs = alloc_zeroed(count, sizeof *theirs);
    for (int64_t i = 0; i < count; i++) {
        int64_t channel = i % tensor->stride.w - memory->first_channel;
        if (channel >= 0 && channel < tensor->shape.c) {
            ours[i] = float_load(got, tensor->dtype, i);
            theirs[i] = float_load(want, tensor->dtype, i);
        } else if (memcmp(got + width * i, memory->bytes + width * i, width) != 0) {
            fail_msg("%s wrote outside its view", name);
        }
    }
    assert_close(name, ours, theirs, count, tolerance);
    free(ours);
    free(theirs);
}

static bool declines(Backend *backend, const Kernel *kernel, const Call *call)
{
    Plan plan = {0};
    if (kernel->prepare && !kernel->prepare(backend, call, &plan))
        return !backend->failure;
    if (kernel->release)
        kernel->release(&plan);
    return false;
}

static bool can_skip_zeros(Window window, const Tensor *weights)
{
    return window.size.d == 1 && window.stride.w == 1 && window.size.h <= 5 &&
           shape_elements(weights->shape) >= 4;
}

/* A kernel that skips zeros would decline these calls only because they are too small to gain. */
static bool can_take(const Kernel *kernel, const Call *call)
{
    if (!kernel->skips_zeros)
        return !kernel->accepts || kernel->accepts(call);
    Window window = call->attrs.window;
    if (strstr(kernel->name, "pixels") && (window.size.h * window.size.w > 1 || window.pad.w > 0))
        return false;
    return can_skip_zeros(window, &call->in[CONV_WEIGHTS]) &&
           (call->op != OP_CONV_PAIR ||
            can_skip_zeros(call->attrs.second.window, &call->in[PAIR_WEIGHTS]));
}

/* Keeps up to a quarter of the weights, of which some are zero all the same. Returns how many. */
static int64_t thin_weights(const Call *call, ConvInput slot, Memory memory[], Random *random)
{
    float *weights = (float *)memory[slot].bytes;
    float *held = call->op == OP_CONV_BACK_BOTH ? (float *)memory[CONV_HELD].bytes : NULL;
    int64_t count = shape_elements(call->in[slot].shape), odds = 4 << random_below(random, 4);
    int64_t all_kept = 0;
    for (int64_t i = 0, forced = random_below(random, count); i < count; i++) {
        bool kept = i == forced || (all_kept < count / 4 - 1 && !random_below(random, odds));
        all_kept += kept;
        weights[i] = kept && (i == forced || random_below(random, 8)) ? weights[i] : 0;
        if (held)
            held[i] = kept ? 0 : 1;
    }
    return all_kept;
}

/* False if the kernel does not take the call that was drawn. */
static bool check_random_call(Backend *backend, const Kernel *kernel, DType precision,
                              Random *random)
{
    bool regular = random_below(random, 2);
    Call call = random_call(kernel->op, precision, regular, random);
    if (!can_take(kernel, &call))
        return false;
    if (kernel->skips_zeros && call.op == OP_CONV_BACK_BOTH)
        call.in[CONV_HELD] = call.in[CONV_WEIGHTS];
    Memory memory[OPERANDS] = {0};
    int margin_step = random_below(random, 3) == 0 ? 0 : regular ? 8 : 1;
    for (int i = 0; i < OPERANDS; i++)
        if (tensor_present(operand(&call, i)))
            memory[i] = fill_operand(&call, i, margin_step, random);
    if (kernel->skips_zeros)
        call.attrs.kept_weights = thin_weights(&call, CONV_WEIGHTS, memory, random);
    if (call.op == OP_CONV_PAIR)
        call.attrs.second.kept_weights = thin_weights(&call, PAIR_WEIGHTS, memory, random);
    bool in_place = tensor_present(&call.in[IN_ADDEND]) && random_below(random, 2);
    if (in_place) {
        free(memory[MAX_INPUTS].bytes);
        memory[MAX_INPUTS] = memory[IN_ADDEND];
        memory[MAX_INPUTS].bytes = memcpy(alloc_zeroed(memory[IN_ADDEND].size, 1),
                                          memory[IN_ADDEND].bytes, memory[IN_ADDEND].size);
        call.out[0] = call.in[IN_ADDEND];
    }

    bool accepted = can_take(kernel, &call) && !declines(backend, kernel, &call);
    if (accepted) {
        Backend reference = reference_backend();
        char *got[MAX_OUTPUTS], *want[MAX_OUTPUTS];
        run_kernel(backend, kernel, call, memory, in_place, got);
        run_kernel(&reference, backend_find_kernel(&reference, &call), call, memory, false, want);
        for (int i = 0; i < MAX_OUTPUTS; i++) {
            double tolerance = tolerance_for(kernel, precision);
            if (i == 1 && tensor_present(&call.in[CONV_WEIGHTS]) &&
                tensor_present(&call.in[CONV_DY]) && tensor_present(&call.out[1]) &&
                dtype_is_half(precision) && strstr(kernel->name, "_cudnn"))
                tolerance *= chance_cancellation(&call, &memory[MAX_INPUTS + i], want[i]);
            if (tensor_present(&call.out[i]))
                compare_output(kernel->name, &call.out[i], &memory[MAX_INPUTS + i], got[i], want[i],
                               tolerance);
            free(got[i]);
            free(want[i]);
        }
    }
    for (int i = 0; i < OPERANDS; i++)
        free(memory[i].bytes);
    return accepted;
}

static bool is_only_for_fp32(const Kernel *kernel)
{
    return strstr(kernel->name, "winograd") || strstr(kernel->name, "pixels") ||
           kernel->op == OP_CONV_BACK_BOTH || kernel->skips_zeros || strstr(kernel->name, "avx512");
}

/* Returns how many. */
static int check_kernels(Backend backend, DType precision)
{
    int kernels = 0;
    for (const Kernel *const *list = backend.kernels; *list; list++)
        for (const Kernel *kernel = *list; kernel->name; kernel++) {
            /* No call here is large enough for these, whose code is that of small_winograd. */
            bool needs_large = strncmp(kernel->name, "winograd", strlen("winograd")) == 0;
            if (needs_large || strstr(kernel->name, "_reference") ||
                (dtype_is_half(precision) ? is_only_for_fp32(kernel)
                                          : strstr(kernel->name, "_mma") != NULL))
                continue;
            Random random = random_stream(backend.threads, kernel->name, 0);
            int checked = 0;
            for (int tries = 0; checked < CALLS_PER_KERNEL && tries < 10000; tries++)
                checked += check_random_call(&backend, kernel, precision, &random);
            assert_int_equal(checked, CALLS_PER_KERNEL);
            kernels++;
        }
    return kernels;
}

static void check_every_kernel(Backend backend, DType precision)
{
    assert_true(check_kernels(backend, precision) >= 24);
}

static void cpu_kernels_match_the_reference_on_one_thread(void **state)
{
    check_every_kernel(cpu_backend(1, CPU_ISA_AVX2), DTYPE_F32);
}

static void cpu_kernels_match_the_reference_on_three_threads(void **state)
{
    check_every_kernel(cpu_backend(3, CPU_ISA_BEST), DTYPE_F32);
}

static void sixteen_lane_convolutions_match_the_reference(void **state)
{
#ifdef __x86_64__
    extern const Kernel small_winograd_kernels_wide[], conv_1x1_kernels_wide[],
        conv_first_kernels_wide[], sparse_kernels_wide[], sparse_1x1_kernels_wide[],
        conv_kernels_wide[], conv_weights_kernels_wide[], blocks_kernels_wide[],
        small_winograd_blocks_kernels_wide[];
    const Kernel *const lists[] = {small_winograd_kernels_wide,
                                   conv_1x1_kernels_wide,
                                   conv_first_kernels_wide,
                                   sparse_kernels_wide,
                                   sparse_1x1_kernels_wide,
                                   conv_kernels_wide,
                                   conv_weights_kernels_wide,
                                   blocks_kernels_wide,
                                   small_winograd_blocks_kernels_wide,
                                   NULL};
    Backend backend = cpu_backend(2, CPU_ISA_BEST);
    if (strstr(backend.device_name, "AVX2")) {
        backend.kernels = lists;
        assert_int_equal(check_kernels(backend, DTYPE_F32), 23);
        return;
    }
#endif
    skip();
}

static void baseline_kernels_match_the_reference(void **state)
{
    check_every_kernel(cpu_backend(2, CPU_ISA_BASELINE), DTYPE_F32);
}

static void cpu_kernels_match_the_reference_in_bf16(void **state)
{
    check_every_kernel(cpu_backend(2, CPU_ISA_BEST), DTYPE_BF16);
    check_every_kernel(cpu_backend(2, CPU_ISA_BASELINE), DTYPE_BF16);
}

static void cpu_kernels_match_the_reference_in_fp16(void **state)
{
    check_every_kernel(cpu_backend(2, CPU_ISA_BEST), DTYPE_F16);
    check_every_kernel(cpu_backend(2, CPU_ISA_BASELINE), DTYPE_F16);
}

static void cuda_kernels_match_the_reference_in_fp32(void **state)
{
    check_every_kernel(cuda_or_skip(), DTYPE_F32);
}

static void cuda_kernels_match_the_reference_in_bf16(void **state)
{
    check_every_kernel(cuda_or_skip(), DTYPE_BF16);
}

static void cuda_kernels_match_the_reference_in_fp16(void **state)
{
    check_every_kernel(cuda_or_skip(), DTYPE_F16);
}

static void the_reference_has_a_kernel_for_every_operation(void **state)
{
    Backend reference = reference_backend();
    Random random = random_stream(0, "coverage", 0);
    for (OpKind op = OP_COPY; op < OP_COUNT; op++) {
        Call call = random_call(op, DTYPE_F32, false, &random);
        assert_non_null(backend_find_kernel(&reference, &call));
    }
}

static void nan_never_passes_a_comparison(void **state)
{
    const float sound[] = {1, 2}, broken[] = {1, NAN};
    assert_true(isinf(relative_error(broken, sound, 2)));
    assert_true(isinf(relative_error(sound, broken, 2)));
}

SUITE(kernel_suite, cmocka_unit_test(cpu_kernels_match_the_reference_on_one_thread),
      cmocka_unit_test(cpu_kernels_match_the_reference_on_three_threads),
      cmocka_unit_test(sixteen_lane_convolutions_match_the_reference),
      cmocka_unit_test(baseline_kernels_match_the_reference),
      cmocka_unit_test(cpu_kernels_match_the_reference_in_bf16),
      cmocka_unit_test(cpu_kernels_match_the_reference_in_fp16),
      cmocka_unit_test(cuda_kernels_match_the_reference_in_fp32),
      cmocka_unit_test(cuda_kernels_match_the_reference_in_bf16),
      cmocka_unit_test(cuda_kernels_match_the_reference_in_fp16),
      cmocka_unit_test(the_reference_has_a_kernel_for_every_operation),
      cmocka_unit_test(nan_never_passes_a_comparison));
