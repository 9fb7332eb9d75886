/* Convolutions through cuDNN, between two kernels of ours. cuDNN is fast only on packed tensors of
 * one type whose channels divide by 8, so the first kernel stages whatever is not, applying the
 * norm as it goes; the second, if there is need, does what conv_finish.cuh says. */
#include "kernels/cuda/conv_finish.cuh"
#include "kernels/cuda/cudnn_conv.h"
#include "kernels/fused.h"

namespace
{

struct Layout {
    ConvProblem problem;
    Operand result;
    const Tensor *ours[OPERANDS];
    Tensor theirs[OPERANDS]; /* in scratch, unless cuDNN can use ours where it is */
    bool staged[OPERANDS];
    size_t workspace_at; /* the sums come first in scratch, and cuDNN's workspace last */
};

/* A window that covers the whole of x makes a plain product of matrices. */
void flatten_linear(ConvProblem *problem)
{
    Shape &x = problem->shapes[OPERAND_X], &weights = problem->shapes[OPERAND_WEIGHTS];
    Extent pad = problem->window.pad;
    if (x.d != weights.d || x.h != weights.h || x.w != weights.w || pad.d || pad.h || pad.w)
        return;
    x = {x.n, 1, 1, 1, x.d * x.h * x.w * x.c};
    weights = {weights.n, 1, 1, 1, x.c};
    problem->window = {{1, 1, 1}, {1, 1, 1}, {}};
}

Layout layout_of(const Call *call, void *scratch)
{
    Layout layout = {};
    DType dtype = dtype_is_half(call->attrs.multiply_in) ? call->attrs.multiply_in : DTYPE_F32;
    layout.problem = {call->op, dtype, call->attrs.window, {}};
    layout.result = call->op == OP_CONV             ? OPERAND_Y
                    : call->op == OP_CONV_BACK_DATA ? OPERAND_X
                                                    : OPERAND_WEIGHTS;
    layout.ours[OPERAND_X] = &conv_x(call);
    layout.ours[OPERAND_WEIGHTS] = &conv_weights(call);
    layout.ours[OPERAND_Y] = &conv_y(call);
    size_t offset = sums_bytes(conv_sums(call, nullptr));
    for (int i = 0; i < OPERANDS; i++) {
        const Tensor &ours = *layout.ours[i];
        Shape padded = ours.shape;
        padded.c = round_up(padded.c, GROUP);
        padded.n = i == OPERAND_WEIGHTS ? round_up(padded.n, GROUP) : padded.n;
        bool fused = (i == layout.result && tensor_present(&call->in[IN_ADDEND])) ||
                     (i == OPERAND_X && tensor_present(&call->in[CONV_COEFFS]));
        layout.staged[i] = fused || ours.dtype != dtype || !tensor_is_packed(&ours) ||
                           !shape_equal(padded, ours.shape);
        layout.problem.shapes[i] = padded;
        layout.theirs[i] = tensor_packed(
            layout.staged[i] && scratch ? (char *)scratch + offset : ours.data, dtype, padded);
        if (layout.staged[i])
            offset += (size_t)round_up(shape_elements(padded) * (int64_t)dtype_bytes(dtype), 256);
    }
    layout.workspace_at = offset;
    flatten_linear(&layout.problem);
    return layout;
}

template <int RANK> bool prepare(Backend *backend, const Call *call, Plan *plan)
{
    Layout layout = layout_of(call, nullptr);
    layout.problem.rank = RANK;
    const CudnnConv *conv = cudnn_conv_plan(backend, &layout.problem);
    plan->state = (void *)conv;
    plan->scratch_bytes = layout.workspace_at + (conv ? cudnn_conv_workspace_bytes(conv) : 0);
    return conv != nullptr;
}

Each<Copy> stage(const Call *call, const Layout &layout, Operand i)
{
    const Tensor &ours = *layout.ours[i], &theirs = layout.theirs[i];
    Normalized source = {view_of(ours), i == OPERAND_X ? view_of(call->in[CONV_COEFFS]) : View{}};
    return each(layout.staged[i] ? shape_pixels(theirs.shape) : 0, theirs.shape.c,
                Copy{source, (int)shape_pixels(ours.shape), view_of(theirs)});
}

void convolve(Backend *backend, const Layout &layout, const Plan *plan)
{
    void *operands[] = {layout.theirs[OPERAND_X].data, layout.theirs[OPERAND_WEIGHTS].data,
                        layout.theirs[OPERAND_Y].data};
    cudnn_conv_run(backend, (const CudnnConv *)plan->state, operands,
                   (char *)plan->scratch + layout.workspace_at);
}

void conv(Backend *backend, const Call *call, const Plan *plan)
{
    Layout layout = layout_of(call, plan->scratch);
    Operand source = call->op == OP_CONV ? OPERAND_X : OPERAND_Y;
    launch(backend, both(stage(call, layout, source), stage(call, layout, OPERAND_WEIGHTS)));
    convolve(backend, layout, plan);
    if (layout.staged[layout.result] || tensor_present(&call->in[CONV_BIAS]) ||
        call->attrs.activate || tensor_present(&call->out[1]))
        launch_finish(backend, call, Normalized{view_of(layout.theirs[layout.result]), {}},
                      plan->scratch);
}

void conv_back_weights(Backend *backend, const Call *call, const Plan *plan)
{
    Layout layout = layout_of(call, plan->scratch);
    launch(backend, both(sum_bias(call, plan->scratch),
                         both(stage(call, layout, OPERAND_X), stage(call, layout, OPERAND_Y))));
    convolve(backend, layout, plan);
    const Tensor &dweights = call->out[0];
    int64_t pixels = layout.staged[OPERAND_WEIGHTS] ? shape_pixels(dweights.shape) : 0;
    Copy widen = {{view_of(layout.theirs[OPERAND_WEIGHTS]), {}}, (int)pixels, view_of(dweights)};
    launch(backend, both(store_bias(call, plan->scratch), each(pixels, dweights.shape.c, widen)));
}

template <int RANK> bool prepare_fused(Backend *backend, const Call *call, Plan *plan)
{
    Call second = fused_second_half(call);
    return prepare<RANK>(backend, &second, plan);
}

void conv_back_fused(Backend *backend, const Call *call, const Plan *plan)
{
    Call second = complete_gradient(backend, call);
    conv(backend, &second, plan);
}

} // namespace

#define ENGINE(suffix, rank)                                                                \
    {"conv_cudnn" suffix, OP_CONV, conv, nullptr, prepare<rank>},                           \
        {"conv_back_data_cudnn" suffix, OP_CONV_BACK_DATA, conv, nullptr, prepare<rank>},   \
        {"conv_back_fused_cudnn" suffix, OP_CONV_BACK_FUSED, conv_back_fused, nullptr,      \
         prepare_fused<rank>},                                                              \
    {                                                                                       \
        "conv_back_weights_cudnn" suffix, OP_CONV_BACK_WEIGHTS, conv_back_weights, nullptr, \
            prepare<rank>                                                                   \
    }

/* Only tuning reaches cuDNN's second choice. Its third is left out: on an H200, its fp32 weight
 * gradient was off by 1e-4, with no note to warn of that. */
const Kernel cuda_cudnn_kernels[] = {
    ENGINE("", 0),
    ENGINE("_2", 1),

    {},
};
