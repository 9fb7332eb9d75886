/* Random calls of every operation, in every fused form, for comparing kernels. */
#ifndef TESTS_UNIT_RANDOM_CALLS_H
#define TESTS_UNIT_RANDOM_CALLS_H

#include "kernels/kernel.h"
#include "kernels/random.h"

/* Packed tensors with no data. A regular call has one type of activation and whole groups of eight
 * channels, as fast paths want. */
Call random_call(OpKind op, DType precision, bool regular, Random *random);

#endif
