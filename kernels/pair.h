/* The two convolutions of an OP_CONV_PAIR. */
#ifndef KERNELS_PAIR_H
#define KERNELS_PAIR_H

#include "kernels/kernel.h"

/* The tensor between them is packed, and has no data. */
static inline void pair_split(const Call *pair, Call halves[2])
{
    const Tensor *in = pair->in;
    Tensor between = tensor_packed(
        NULL, DTYPE_F32,
        window_output(pair->attrs.window, in[CONV_X].shape, in[CONV_WEIGHTS].shape.n));
    halves[0] = (Call){OP_CONV,
                       pair->attrs,
                       {in[CONV_X], in[CONV_WEIGHTS], in[CONV_BIAS], in[CONV_COEFFS]},
                       {between}};
    halves[1] = (Call){OP_CONV,
                       pair->attrs,
                       {between, in[PAIR_WEIGHTS], in[PAIR_BIAS], in[PAIR_COEFFS]},
                       {pair->out[0]}};
    halves[1].attrs.window = pair->attrs.second.window;
    halves[1].attrs.kept_weights = pair->attrs.second.kept_weights;
    halves[1].attrs.activate = pair->attrs.second.activate;
    halves[1].attrs.slope = pair->attrs.second.slope;
}

#endif
