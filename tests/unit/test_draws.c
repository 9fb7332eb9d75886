/* What is drawn at random has the distribution that it should, and depends only on its keys. */
#include <math.h>

#include "engine/graph/layers.h"
#include "tests/unit/unit.h"

typedef struct {
    double mean, deviation, lowest, highest;
} Spread;

static Spread spread_of(const float *values, size_t count)
{
    Spread spread = {0, 0, INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++) {
        spread.mean += values[i] / (double)count;
        spread.deviation += pow(values[i], 2) / (double)count;
        spread.lowest = fmin(spread.lowest, values[i]);
        spread.highest = fmax(spread.highest, values[i]);
    }
    spread.deviation = sqrt(spread.deviation - spread.mean * spread.mean);
    return spread;
}

static void dropout_and_noise_follow_each_samples_key(void **state)
{
    enum { SAMPLES = 3, EACH = 2 * 20 * 25 * 10 };
    Rig rig;
    rig_open(&rig, reference_backend());
    Graph graph = graph_create(&rig.state);
    Shape shape = {SAMPLES, 2, 20, 25, 10};
    ValueId keys = graph_input(&graph, "keys", (Shape){SAMPLES, 1, 1, 1, KEY_PARTS});
    graph_output(&graph, "kept",
                 graph_dropout(&graph, graph_fill(&graph, shape, 3), keys, "a", 0.25F));
    graph_output(&graph, "noise", graph_uniform(&graph, shape, keys, "a", 0.75F, 1.25F));
    graph_output(&graph, "other", graph_uniform(&graph, shape, keys, "b", 0.75F, 1.25F));
    rig_compile(&rig, &graph, (CompileOptions){0});
    rig_write(&rig, "keys", (float[]){1, 2, 2, 1, 1, 2});
    program_run(rig.program);

    float *kept = rig_read(&rig, "kept"), *noise = rig_read(&rig, "noise"),
          *other = rig_read(&rig, "other");
    for (int i = 0; i < SAMPLES * EACH; i++)
        assert_true(kept[i] == (noise[i] < 0.875F ? 0 : 4));
    Spread spread = spread_of(noise, EACH);
    assert_true(fabs(spread.mean - 1) < 0.005 && fabs(spread.deviation - 0.5 / sqrt(12)) < 0.003);
    assert_true(spread.lowest >= 0.75 && spread.highest <= 1.25);
    assert_memory_equal(noise, noise + 2L * EACH, EACH * sizeof *noise);
    assert_true(relative_error(noise, noise + EACH, EACH) > 0.19); /* 0.202 if independent */
    assert_true(relative_error(noise, other, EACH) > 0.19);
    free(kept);
    free(noise);
    free(other);
    rig_close(&rig);
}

static TensorSet first_weights(int threads)
{
    Rig rig;
    rig_open(&rig, reference_backend());
    rig.backend.threads = threads;
    Graph graph = graph_create(&rig.state);
    ValueId x = graph_input(&graph, "x", (Shape){1, 1, 1, 1, 48});
    StridedLayer layer = {100, 4, 2, 1, .transposed = true, .volumetric = true, .deviation = 0.02};
    graph_output(&graph, "y", layer_strided(&graph, "up", x, layer));
    rig_compile(&rig, &graph, (CompileOptions){0});
    TensorSet set = rig_bank(&rig, BANK_PARAMETERS);
    rig_close(&rig);
    return set;
}

static void first_weights_are_pytorchs_on_any_number_of_threads(void **state)
{
    TensorSet one = first_weights(1), three = first_weights(3);
    assert_true(set_error(&three, &one, "") == 0);
    const NamedTensor *filter = tensor_set_find(&one, "", "up.weight");
    assert_memory_equal(filter->dims.size, ((int64_t[]){48, 100, 4, 4, 4}), 5 * sizeof(int64_t));
    Spread weights = spread_of(filter->data, dims_elements(&filter->dims));
    assert_true(fabs(weights.mean) < 2e-4 && fabs(weights.deviation - 0.02) < 2e-4);
    assert_true(weights.highest > 4 * 0.02);
    Spread bias = spread_of(tensor_set_find(&one, "", "up.bias")->data, 100);
    double bound = 1 / sqrt(100 * 64); /* a transposed layer's fan-in counts its outputs */
    assert_true(bias.highest <= bound && bias.highest > 0.9 * bound && bias.lowest >= -bound);
    tensor_set_free(&one);
    tensor_set_free(&three);
}

SUITE(draw_suite, cmocka_unit_test(dropout_and_noise_follow_each_samples_key),
      cmocka_unit_test(first_weights_are_pytorchs_on_any_number_of_threads));
