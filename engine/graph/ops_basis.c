/* Weights that are computed from coefficients. These are added after the backward pass, so they
 * need no gradients. */
#include "engine/graph/op.h"

const Op basis_ops[] = {
    {"basis_combine", OP_BASIS_COMBINE, .stops_gradient = true},
    {"basis_project", OP_BASIS_PROJECT, .stops_gradient = true},
    {"gather_sum", OP_GATHER_SUM, .stops_gradient = true},
    {0},
};
