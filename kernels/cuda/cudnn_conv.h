/* One bare convolution, or one of its gradients, through cuDNN's graph API. */
#ifndef KERNELS_CUDA_CUDNN_CONV_H
#define KERNELS_CUDA_CUDNN_CONV_H

#include "kernels/cuda/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { OPERAND_X, OPERAND_WEIGHTS, OPERAND_Y, OPERANDS } Operand;

/* The operands are packed, 16-byte aligned, and all of one type. */
typedef struct {
    OpKind op;
    DType dtype;
    Window window;
    Shape shapes[OPERANDS];
    int rank; /* which of the suitable engines to take, from 0 */
} ConvProblem;

typedef struct CudnnConv CudnnConv;

/* Takes a deterministic engine by its place in cuDNN's own ranking, so that the choice repeats: on
 * tensor cores in 16 bits or with tf32 if it can, and never in strict fp32. Equal problems share a
 * plan, which lives as long as the back end. NULL if there is none, which at rank 0 is a failure.
 */
const CudnnConv *cudnn_conv_plan(Backend *backend, const ConvProblem *problem);

size_t cudnn_conv_workspace_bytes(const CudnnConv *conv);
void cudnn_conv_run(Backend *backend, const CudnnConv *conv, void *const operands[OPERANDS],
                    void *workspace);

#ifdef __cplusplus
}
#endif

#endif
