#include "engine/models/ms_ssim.h"

enum { SCALES = 5 };

static const float WEIGHTS[SCALES] = {0.0448F, 0.2856F, 0.3001F, 0.2363F, 0.1333F};

static ValueId multi_scale(Graph *graph, ValueId x, ValueId target, bool as_2dnet)
{
    ValueId terms[SCALES];
    float powers[SCALES * SSIM_TERMS] = {0};
    for (int scale = 0; scale < SCALES; scale++) {
        if (scale > 0) {
            x = graph_halve(graph, x);
            target = graph_halve(graph, target);
        }
        terms[scale] = graph_ssim(graph, x, target, as_2dnet ? graph_ssim_range(graph, x) : 0);
        if (scale < SCALES - 1)
            powers[scale * SSIM_TERMS + SSIM_CONTRAST] = WEIGHTS[scale];
        else
            powers[scale * SSIM_TERMS + SSIM_FULL] = (as_2dnet ? 4.0F : 1.0F) * WEIGHTS[scale];
    }
    return graph_power_product(graph, graph_concat(graph, terms, SCALES), as_2dnet ? 0.5F : 1,
                               as_2dnet ? 0.5F : 0, powers);
}

ValueId ms_ssim(Graph *graph, ValueId x, ValueId target)
{
    return multi_scale(graph, x, target, false);
}

ValueId ms_ssim_2dnet(Graph *graph, ValueId x, ValueId target)
{
    return multi_scale(graph, x, target, true);
}
