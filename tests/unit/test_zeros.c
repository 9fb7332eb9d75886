/* A step that skips the zeros of its weights, against the same step that multiplies them. */
#include <math.h>
#include <string.h>

#include "engine/graph/layers.h"
#include "engine/passes/passes.h"
#include "engine/passes/zeros.h"
#include "engine/state/prune.h"
#include "engine/state/sparsity.h"
#include "engine/state/weights.h"
#include "tests/unit/unit.h"

typedef struct {
    Shape x;
    double amount;
    bool hides_zeros; /* from the program */
} Trial;

/* It has every fusion, and every kind of padding. No activation has a kink that rounding could tip.
 */
static void compile_pruned_step(Rig *rig, Backend backend, Trial trial)
{
    rig_open(rig, backend);
    rig->state.holds_weights = true;
    Graph graph = graph_create(&rig->state);
    ValueId x = layer_conv(&graph, "first", graph_input(&graph, "x", trial.x), (ConvLayer){24, 1});
    ValueId normal = layer_batch_norm(&graph, "norm", x, NORM_TRAIN);
    ValueId grown = graph_leaky(&graph, layer_conv(&graph, "same", normal, (ConvLayer){16, 5}), 1);
    x = layer_batch_norm(&graph, "both", graph_concat(&graph, (ValueId[]){x, grown}, 2),
                         NORM_TRAIN);
    x = graph_leaky(&graph, layer_conv(&graph, "mixes", x, (ConvLayer){40, 1}), 1);
    x = layer_conv(&graph, "shrinks", x, (ConvLayer){32, 3, .unpadded = true});
    x = layer_conv(&graph, "grows", x, (ConvLayer){15, 5, true, .unpadded = true});
    graph_output(&graph, "y", x);
    ValueId target = graph_fill(&graph, graph_shape(&graph, x), 0.25F);
    pass_update(&graph, graph_mse(&graph, x, target), DEFAULT_ADAM);
    rig_compile(rig, &graph, (CompileOptions){0});

    DdConfig config = dd_config_default();
    config.prune.type = DD_PRUNE_RANDOM_UNSTRU;
    config.prune.amount = trial.amount;
    DdError error;
    assert_true(prune_weights(&rig->state, &config, &error));
    assert_true(trial.hides_zeros || sparsity_count_kept(&rig->state, BANK_HELD, &error));
    size_t planned = rig->program->workspace_bytes;
    program_skip_zeros(rig->program);
    assert_true(rig->program->workspace_bytes <= planned);
}

static void run_pruned_step(Rig *rig, Backend backend, Trial trial)
{
    compile_pruned_step(rig, backend, trial);
    Random random = random_stream(0, "image", 0);
    float *image = random_floats(&random, rig_port_size(rig, "x"), -1, 1);
    rig_write(rig, "x", image);
    free(image);
    program_run(rig->program);
    float *gradients = (float *)rig->state.memory[BANK_GRADIENTS];
    const float *held = (float *)rig->state.memory[BANK_HELD];
    for (size_t i = 0; i < state_bank_bytes(&rig->state, BANK_HELD) / sizeof *held; i++)
        gradients[i] *= 1 - held[i];
}

static int sparse_calls(const Program *program)
{
    int count = 0;
    for (int n = 0; n < program->graph.node_count; n++)
        count += program->launches[n].kernel->skips_zeros;
    return count;
}

static bool has_avx2(void)
{
    return strstr(cpu_backend(1, CPU_ISA_BEST).device_name, "AVX2");
}

/* One image is tall enough for its rows to slide to the end of their buffer, and threads begin
 * in the middle of a cell. The others share gangs. */
static void skipping_zeros_changes_only_rounding(void **state)
{
    if (!has_avx2())
        skip();
    const Shape SHAPES[] = {{1, 1, 205, 59, 4}, {5, 1, 29, 45, 4}};
    for (int i = 0; i < 4; i++) {
        Backend backend = cpu_backend(i % 2 ? 3 : 1, i / 2 ? CPU_ISA_AVX2 : CPU_ISA_BEST);
        Rig sparse, dense;
        run_pruned_step(&sparse, backend, (Trial){SHAPES[i % 2], 0.96});
        run_pruned_step(&dense, backend, (Trial){SHAPES[i % 2], 0.96, true});
        assert_int_equal(sparse_calls(sparse.program), 8);
        assert_int_equal(sparse_calls(dense.program), 0);
        assert_same_step(&sparse, &dense, 2e-5);
        rig_close(&sparse);
        rig_close(&dense);
    }
}

static void only_the_work_that_is_done_is_counted(void **state)
{
    if (!has_avx2())
        skip();
    Shape x = {2, 1, 64, 64, 4};
    Rig half, sparse;
    compile_pruned_step(&half, cpu_backend(1, CPU_ISA_BEST), (Trial){x, 0.5});
    compile_pruned_step(&sparse, cpu_backend(1, CPU_ISA_BEST), (Trial){x, 0.95});
    assert_int_equal(sparse_calls(half.program), 0);

    /* Three directions of the four sparse layers, each with a multiply and an add. */
    double products =
        (24.0 * 16 * 25 + 40 * 40) * 64 * 64 + 40.0 * 32 * 9 * 62 * 62 + 32.0 * 15 * 25 * 66 * 66;
    double skipped = 0.95 * 3 * 2 * products * (double)x.n;
    assert_true(fabs(half.program->flops - sparse.program->flops - skipped) < 1);
    assert_true(fabs(zeros_foreseen_flops(half.program, 0.05) - sparse.program->flops) < 1);
    rig_close(&half);
    rig_close(&sparse);
}

/* A 1x1 layer before a larger one, another after one, and one whose result has a second reader. */
static Graph chain_of_layers(State *state, Shape shape)
{
    Graph graph = graph_create(state);
    ValueId x = layer_conv(&graph, "a", graph_input(&graph, "x", shape), (ConvLayer){40, 1});
    x = layer_batch_norm(&graph, "norm", graph_leaky(&graph, x, 0.1F), NORM_RUNNING);
    x = graph_relu(&graph, layer_conv(&graph, "b", x, (ConvLayer){24, 5}));
    x = graph_leaky(&graph, layer_conv(&graph, "c", x, (ConvLayer){32, 3, .unpadded = true}), 0.2F);
    x = layer_conv(&graph, "d", x, (ConvLayer){17, 1});
    x = layer_conv(&graph, "e", x, (ConvLayer){16, 1});
    x = graph_add(&graph, x, layer_conv(&graph, "f", x, (ConvLayer){16, 5}));
    graph_output(&graph, "y", x);
    return graph;
}

/* Returns the output, and counts the pairs that made it. */
static float *apply_pruned(Backend backend, Shape shape, bool is_final, int *pairs, size_t *size)
{
    Rig rig;
    rig_open(&rig, backend);
    rig.state.holds_weights = true;
    Graph graph = chain_of_layers(&rig.state, shape);
    graph_free(&graph);
    assert_true(state_allocate(&rig.state));
    weights_start(&rig.state, 1, NULL);
    DdConfig config = dd_config_default();
    config.prune.type = DD_PRUNE_RANDOM_UNSTRU;
    config.prune.amount = 0.95;
    DdError error;
    assert_true(prune_weights(&rig.state, &config, &error));
    assert_true(!is_final || sparsity_count_kept(&rig.state, BANK_PARAMETERS, &error));
    rig.state.is_final = is_final;
    graph = chain_of_layers(&rig.state, shape);
    rig.program = program_compile(&graph, (CompileOptions){0}, &error);
    rig.workspace = rig.backend.alloc(&rig.backend, rig.program->workspace_bytes);
    program_bind(rig.program, rig.workspace);

    Random random = random_stream(0, "image", 0);
    float *image = random_floats(&random, rig_port_size(&rig, "x"), -30, 30);
    rig_write(&rig, "x", image);
    free(image);
    program_run(rig.program);
    *pairs = 0;
    for (int n = 0; n < rig.program->graph.node_count; n++)
        *pairs += rig.program->launches[n].call.op == OP_CONV_PAIR;
    *size = rig_port_size(&rig, "y");
    float *output = rig_read(&rig, "y");
    rig_close(&rig);
    return output;
}

static void a_finished_model_runs_layers_in_pairs(void **state)
{
    if (!has_avx2())
        skip();
    for (int i = 0; i < 2; i++) {
        Backend backend = cpu_backend(1 + 2 * i, i ? CPU_ISA_AVX2 : CPU_ISA_BEST);
        Shape shape = {1, 1, 205, 123, 12};
        int pairs;
        size_t size;
        float *dense = apply_pruned(backend, shape, false, &pairs, &size);
        assert_int_equal(pairs, 0);
        float *paired = apply_pruned(backend, shape, true, &pairs, &size);
        assert_int_equal(pairs, 2);
        assert_close("the output", paired, dense, size, 2e-5);
        free(dense);
        free(paired);
    }
}

SUITE(zero_suite, cmocka_unit_test(skipping_zeros_changes_only_rounding),
      cmocka_unit_test(a_finished_model_runs_layers_in_pairs),
      cmocka_unit_test(only_the_work_that_is_done_is_counted));
