/* Reference kernels for weights that are computed from coefficients. */
#include "kernels/reference/reference.h"

const Kernel reference_basis_kernels[] = {
    {0},
};
