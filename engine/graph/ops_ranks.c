/* Operations across ranks. They are added after the backward pass, so they need no gradients. */
#include "engine/graph/op.h"

const Op rank_ops[] = {
    {"rank_mean", OP_RANK_MEAN, .stops_gradient = true},
    {"rank_moments", OP_RANK_MOMENTS, .stops_gradient = true},
    {"rank_begin", OP_RANK_BEGIN, .stops_gradient = true},
    {"rank_wait", OP_RANK_WAIT, .stops_gradient = true},
    {0},
};
