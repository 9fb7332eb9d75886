/* Fusion leaves a step with calls that a library of plain convolutions, such as oneDNN, refuses.
 * These kernels let one compete all the same: they run a fused call as its parts, through scratch.
 */
#ifndef ENGINE_PASSES_UNFUSED_H
#define ENGINE_PASSES_UNFUSED_H

#include "kernels/kernel.h"

/* Each is available only if the back end has a kernel for the plain convolution that refuses the
 * fused one, and uses the best such. */
extern const Kernel unfused_kernels[];

#endif
