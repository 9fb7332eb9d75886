/* What each operation means to the passes, and the functions that add it to a graph.
 * kernels/kernel.h says what each one computes. */
#ifndef ENGINE_GRAPH_OP_H
#define ENGINE_GRAPH_OP_H

#include "engine/graph/graph.h"

/* What the precision pass may do to a forward operation. */
typedef enum {
    PRECISION_FULL,       /* fp32 in and out */
    PRECISION_FOLLOWS,    /* its output has the type of input 0 */
    PRECISION_REDUCES,    /* any type in, fp32 out */
    PRECISION_MULTIPLIES, /* multiplies, and stores, in 16 bits */
} PrecisionClass;

typedef struct {
    const char *name; /* NULL ends a list */
    OpKind kind;

    /* Adds the nodes that take the gradient of output 0 back to each input's slot of `din`. A
     * gradient that nothing needs is removed later. */
    void (*gradient)(Graph *graph, const Node *node, ValueId dout, ValueId din[MAX_INPUTS]);
    bool stops_gradient; /* its outputs count as constants */

    PrecisionClass precision;
    bool takes_addend;
    unsigned may_overwrite;    /* a bit for each input whose memory output 0 may reuse */
    unsigned optional_outputs; /* a bit for each output that is dropped when nothing reads it */
    double (*flops)(const Call *call);
} Op;

#define SLOT(index) (1U << (index))

const Op *op_of(OpKind kind);

/* ops_view.c */
extern const Op view_ops[];
ValueId graph_concat(Graph *graph, const ValueId parts[], int count);
ValueId graph_slice(Graph *graph, ValueId x, int64_t first_channel, int64_t channels);

/* ops_pointwise.c */
extern const Op pointwise_ops[];
ValueId graph_copy(Graph *graph, ValueId x);
ValueId graph_fill(Graph *graph, Shape shape, float value);
ValueId graph_add(Graph *graph, ValueId a, ValueId b);
ValueId graph_scale(Graph *graph, ValueId x, float gain, float offset);
ValueId graph_leaky(Graph *graph, ValueId x, float slope);

/* ops_norm.c */
extern const Op norm_ops[];
ValueId graph_moments(Graph *graph, ValueId x);
ValueId graph_norm_coeffs(Graph *graph, ValueId moments, ValueId gamma, ValueId beta,
                          double epsilon);
ValueId graph_normalize(Graph *graph, ValueId x, ValueId coeffs);

/* ops_conv.c; `bias` may be 0 */
extern const Op conv_ops[];
ValueId graph_conv(Graph *graph, ValueId x, ValueId weights, ValueId bias, Extent stride,
                   Extent pad);

/* ops_resample.c */
extern const Op resample_ops[];
Shape window_output(Window window, Shape input, int64_t channels);
ValueId graph_max_pool(Graph *graph, ValueId x, int size, int stride, int pad);
ValueId graph_halve(Graph *graph, ValueId x);
ValueId graph_upsample(Graph *graph, ValueId x, int factor);
ValueId graph_reframe(Graph *graph, ValueId x, int64_t height, int64_t width);

/* ops_loss.c; `range` may be 0 */
extern const Op loss_ops[];
ValueId graph_mse(Graph *graph, ValueId x, ValueId target);
ValueId graph_mae(Graph *graph, ValueId x, ValueId target);
ValueId graph_ssim_range(Graph *graph, ValueId x);
ValueId graph_ssim(Graph *graph, ValueId x, ValueId target, ValueId range);
ValueId graph_power_product(Graph *graph, ValueId terms, float gain, float offset,
                            const float powers[]);

/* ops_update.c */
extern const Op update_ops[];
/* A scalar in BANK_CONTROL. */
ValueId graph_control(Graph *graph, const char *name, DType dtype, double initial);
#define TALLY_PREFIX "tally."
/* Adds weight * scalar to the control entry TALLY_PREFIX + name at every step. */
void graph_tally(Graph *graph, const char *name, ValueId scalar, int64_t weight);

/* ops_ranks.c; pass_allreduce adds them */
extern const Op rank_ops[];

#endif
