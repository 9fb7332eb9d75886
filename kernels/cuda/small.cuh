/* Operations on a handful of numbers. A launch each would cost far more than their work, so they
 * queue up, and one block runs them in order before the next large kernel. */
#ifndef KERNELS_CUDA_SMALL_CUH
#define KERNELS_CUDA_SMALL_CUH

#include "kernels/cuda/jobs.cuh"

/* Queues the second step of the call's sum: from the parts in scratch to its statistics, its
 * coefficients' gradient, its loss or its gate, according to `as`. */
void queue_totals(Backend *backend, OpKind as, const Call *call, const Sums &sums);

/* Counts a step, and leaves the rate and the second moment's correction in `factors`. */
void queue_adam_factors(Backend *backend, const Call *call, float *factors);

#endif
