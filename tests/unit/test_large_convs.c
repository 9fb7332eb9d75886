/* The CPU's own convolutions, on layers of many blocks or tiles. The reference would take too long
 * over these, so the judge is oneDNN, which test_kernels.c holds to the reference. */
#include <string.h>

#include "engine/graph/op.h"
#include "kernels/cpu/onednn.h"
#include "tests/unit/unit.h"

typedef struct {
    Shape x;
    int filters, size, stride, pad;
} Layer;

/* Between them: every method, and each way of sharing out a layer and cutting up a share. */
static const Layer LAYERS[] = {
    {{1, 34, 8, 10, 5}, 40, 4, 2, 1},
    {{1, 8, 8, 8, 40}, 24, 4, 2, 1},
    {{3, 1, 4, 4, 150}, 300, 4, 2, 1},
    {{1, 1, 130, 50, 9}, 20, 4, 2, 0},
    {{2, 1, 12, 12, 140}, 70, 3, 1, 1},
    {{7, 1, 8, 8, 32}, 32, 3, 1, 1},
    {{1, 1, 43, 13, 70}, 3, 4, 1, 0},
    {{40, 1, 12, 12, 3}, 6, 5, 1, 0},
    {{5, 1, 1, 1, 300}, 600, 1, 1, 0},
    {{1, 1, 18, 10, 48}, 112, 4, 2, 1},
    /* Winograd's tiles with no padding, with all there can be, and with some. */
    {{2, 1, 23, 27, 16}, 16, 5, 1, 0},
    {{2, 1, 9, 18, 9}, 20, 5, 1, 4},
    {{1, 1, 70, 65, 15}, 15, 3, 1, 0},
    {{1, 1, 63, 66, 15}, 15, 3, 1, 2},
    {{1, 1, 11, 17, 8}, 8, 5, 1, 1},
    /* And with channels that fill little of a vector. */
    {{1, 1, 66, 70, 6}, 2, 5, 1, 2},
    {{1, 1, 68, 67, 2}, 15, 3, 1, 0},
    /* A single filter. */
    {{2, 1, 9, 70, 15}, 1, 3, 1, 1},
    {{3, 1, 7, 11, 32}, 1, 5, 1, 2},
};

static Tensor random_tensor(Shape shape, Random *random)
{
    return tensor_packed(random_floats(random, shape_elements(shape), -1, 1), DTYPE_F32, shape);
}

static float *result_of(Backend *backend, const Kernel *kernel, Call call)
{
    Plan plan = {0};
    size_t bytes = shape_elements(call.out[0].shape) * sizeof(float);
    call.out[0].data = memset(alloc_zeroed(bytes, 1), 0xFF, bytes);
    assert_true(kernel->prepare(backend, &call, &plan));
    plan.scratch = memset(backend->alloc(backend, plan.scratch_bytes), 0xFF, plan.scratch_bytes);
    kernel->run(backend, &call, &plan);
    backend->free(backend, plan.scratch);
    if (kernel->release)
        kernel->release(&plan);
    return call.out[0].data;
}

static bool check_kernel(const Kernel *kernel, const Call *call, const float *want)
{
    if (kernel->op != call->op || !strstr(kernel->name, "_f32_") || !kernel->accepts(call))
        return false;
    Backend alone = cpu_backend(1, CPU_ISA_BEST), team = cpu_backend(3, CPU_ISA_BEST);
    size_t count = shape_elements(call->out[0].shape);
    float *got[] = {result_of(&alone, kernel, *call), result_of(&team, kernel, *call),
                    result_of(&team, kernel, *call)};
    assert_memory_equal(got[1], got[2], count * sizeof(float));
    for (size_t i = 0; i < COUNT_OF(got); i++) {
        assert_close(kernel->name, got[i], want, count, 2e-5);
        free(got[i]);
    }
    return true;
}

static int check_lists(const Kernel *const *lists, const Call *call, const float *want)
{
    int checked = 0;
    for (; *lists; lists++)
        for (const Kernel *kernel = *lists; kernel->name; kernel++)
            checked += check_kernel(kernel, call, want);
    return checked;
}

static void check_call(const Call *call)
{
    Backend backend = cpu_backend(1, CPU_ISA_BEST);
    float *want = result_of(&backend, &onednn_kernels[call->op - OP_CONV], *call);
    assert_true(check_lists(backend.kernels, call, want) > 0);
#ifdef __x86_64__
    extern const Kernel blocks_kernels_wide[], winograd_blocks_kernels_wide[],
        small_winograd_blocks_kernels_wide[];
    const Kernel *const sixteen_lanes[] = {blocks_kernels_wide, winograd_blocks_kernels_wide,
                                           small_winograd_blocks_kernels_wide, NULL};
    check_lists(sixteen_lanes, call, want);
#endif
    free(want);
}

static void large_convolutions_match_onednn_and_repeat(void **state)
{
    if (!strstr(cpu_backend(1, CPU_ISA_BEST).device_name, "AVX2"))
        skip();
    Random random = random_stream(0, "large", 0);
    for (const Layer *layer = LAYERS; layer < LAYERS + COUNT_OF(LAYERS); layer++) {
        bool deep = layer->x.d > 1;
        int size = layer->size, stride = layer->stride, pad = layer->pad;
        OpAttrs attrs = {{{deep ? size : 1, size, size},
                          {deep ? stride : 1, stride, stride},
                          {deep ? pad : 0, pad, pad}},
                         .weights_are_parameters = true};
        Tensor x = random_tensor(layer->x, &random);
        Tensor y = random_tensor(window_output(attrs.window, x.shape, layer->filters), &random);
        Tensor w = random_tensor(
            (Shape){layer->filters, attrs.window.size.d, size, size, x.shape.c}, &random);
        const Call calls[] = {
            {OP_CONV, attrs, {[CONV_X] = x, [CONV_WEIGHTS] = w}, {y}},
            {OP_CONV_BACK_DATA, attrs, {[CONV_WEIGHTS] = w, [CONV_DY] = y}, {x}},
            {OP_CONV_BACK_WEIGHTS, attrs, {[CONV_X] = x, [CONV_DY] = y}, {w}},
        };
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            check_call(&calls[i]);
        free(x.data);
        free(y.data);
        free(w.data);
    }
}

/* A direct kernel would take longer over them than Winograd's took before they were narrowed. */
static void narrowed_layers_keep_winograds_method(void **state)
{
    Backend backend = cpu_backend(1, CPU_ISA_BEST);
    if (!strstr(backend.device_name, "AVX2"))
        skip();
    for (int size = 3; size <= 5; size += 2)
        for (int64_t inputs = size == 3 ? 12 : 4; inputs <= 24; inputs++)
            for (int64_t outputs = 2; outputs <= 8; outputs++) {
                OpAttrs attrs = {{{1, size, size}, {1, 1, 1}, {0, size / 2, size / 2}}};
                Tensor x = tensor_packed(NULL, DTYPE_F32, (Shape){1, 1, 64, 64, inputs});
                Tensor y = tensor_packed(NULL, DTYPE_F32, (Shape){1, 1, 64, 64, outputs});
                Tensor w = tensor_packed(NULL, DTYPE_F32, (Shape){outputs, 1, size, size, inputs});
                Call call = {OP_CONV, attrs, {[CONV_X] = x, [CONV_WEIGHTS] = w}, {y}};
                assert_non_null(strstr(backend_find_kernel(&backend, &call)->name, "winograd"));
            }
}

SUITE(large_conv_suite, cmocka_unit_test(large_convolutions_match_onednn_and_repeat),
      cmocka_unit_test(narrowed_layers_keep_winograds_method));
