/* Weights that are computed from coefficients. */
#include "engine/graph/op.h"

const Op basis_ops[] = {
    {0},
};
