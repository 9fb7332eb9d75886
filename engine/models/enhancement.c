#include "engine/models/enhancement.h"

#include "engine/models/ddnet.h"
#include "engine/models/ms_ssim.h"
#include "engine/passes/passes.h"

static DType activation_type(const DdConfig *config)
{
    return config->mp == DD_MP_BF16 ? DTYPE_BF16 : config->mp == DD_MP_FP16 ? DTYPE_F16 : DTYPE_F32;
}

LossTerms enhancement_loss(Graph *graph, const DdConfig *config, ValueId output, ValueId target)
{
    float gamma = (float)config->loss_ms_ssim;
    LossTerms terms = {.mse = graph_mse(graph, output, target)};
    terms.ms_ssim_2dnet = ms_ssim_2dnet(graph, output, target);
    terms.total = terms.mse;
    if (gamma != 0)
        terms.total =
            graph_add(graph, terms.mse, graph_scale(graph, terms.ms_ssim_2dnet, -gamma, gamma));
    return terms;
}

Graph enhancement_step(State *state, const DdConfig *config, Shape batch)
{
    Graph graph = graph_create(state);
    ValueId input = graph_input(&graph, PORT_INPUT, batch);
    ValueId target = graph_input(&graph, PORT_TARGET, batch);
    ValueId output = ddnet(&graph, input, NORM_TRAIN, config->residual);
    LossTerms terms = enhancement_loss(&graph, config, output, target);
    graph_output(&graph, PORT_OUTPUT, output);
    graph_tally(&graph, PORT_LOSS, terms.total, batch.n);
    graph_tally(&graph, PORT_MSE, terms.mse, batch.n);
    graph_tally(&graph, PORT_MS_SSIM_2DNET, terms.ms_ssim_2dnet, batch.n);
    pass_precision(&graph, activation_type(config));
    pass_update(&graph, terms.total);
    return graph;
}

static ValueId enhance_any_size(Graph *graph, const DdConfig *config, ValueId input)
{
    Shape image = graph_shape(graph, input);
    ValueId padded = graph_reframe(graph, input, round_up(image.h, DDNET_SIDE_MULTIPLE),
                                   round_up(image.w, DDNET_SIDE_MULTIPLE));
    NormMode mode = config->eval_stats == DD_STATS_RUNNING ? NORM_RUNNING : NORM_BATCH;
    return graph_reframe(graph, ddnet(graph, padded, mode, config->residual), image.h, image.w);
}

static ValueId in_hounsfield_units(Graph *graph, ValueId image, const char *port)
{
    return graph_normalize(graph, image, graph_input(graph, port, shape_rows(COEFF_ROWS, 1)));
}

Graph enhancement_scores(State *state, const DdConfig *config, Shape image, Scored scored)
{
    Graph graph = graph_create(state);
    ValueId input = graph_input(&graph, PORT_INPUT, image);
    ValueId target = graph_input(&graph, PORT_TARGET, image);
    ValueId output = scored == SCORE_MODEL ? enhance_any_size(&graph, config, input) : input;
    graph_output(&graph, PORT_OUTPUT, output);

    LossTerms terms = enhancement_loss(&graph, config, output, target);
    graph_output(&graph, PORT_LOSS, terms.total);
    graph_output(&graph, PORT_MSE, terms.mse);
    graph_output(&graph, PORT_MS_SSIM_2DNET, terms.ms_ssim_2dnet);
    graph_output(&graph, PORT_SSIM,
                 graph_slice(&graph, graph_ssim(&graph, output, target, 0), SSIM_FULL, 1));
    if (min64(image.h, image.w) >= MS_SSIM_MIN_SIDE)
        graph_output(&graph, PORT_MS_SSIM, ms_ssim(&graph, output, target));
    ValueId output_hu = in_hounsfield_units(&graph, output, PORT_INPUT_TO_HU);
    ValueId target_hu = in_hounsfield_units(&graph, target, PORT_TARGET_TO_HU);
    graph_output(&graph, PORT_MSE_HU, graph_mse(&graph, output_hu, target_hu));
    pass_precision(&graph, activation_type(config));
    return graph;
}
