/* OP_CONV_BACK_FUSED as two calls, for kernels that do not really fuse them. */
#ifndef KERNELS_FUSED_H
#define KERNELS_FUSED_H

#include <string.h>

#include "kernels/kernel.h"

/* An OP_MOMENTS_BACK, whose moments may be absent. */
static inline Call fused_first_half(const Call *fused)
{
    Call call;
    memset(&call, 0, sizeof call);
    call.op = OP_MOMENTS_BACK;
    call.attrs = fused->attrs;
    call.in[0] = fused->in[CONV_DMOMENTS];
    call.in[1] = fused->in[CONV_Y];
    call.in[2] = fused->in[CONV_MOMENTS];
    call.in[IN_ADDEND] = fused->in[CONV_DY];
    call.out[0] = fused->out[2];
    return call;
}

static inline Call fused_second_half(const Call *fused)
{
    Call call = *fused;
    call.op = OP_CONV_BACK_DATA;
    call.attrs.activate = false;
    call.in[CONV_DY] = fused->out[2];
    return call;
}

#endif
