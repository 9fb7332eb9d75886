/* What each operation means to the passes, and the functions that add it to a graph.
 * kernels/kernel.h says what each one computes. */
#ifndef ENGINE_GRAPH_OP_H
#define ENGINE_GRAPH_OP_H

#include "engine/graph/graph.h"

/* What the precision pass may do to a forward operation. */
typedef enum {
    PRECISION_FULL,       /* fp32 in and out */
    PRECISION_FOLLOWS,    /* its output has the type of input 0 */
    PRECISION_WIDENS,     /* as that, where its output must be fp32; but the output always is */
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

/* The builders assert what their comments ask of their arguments, so a caller that reads those from
 * a file checks them first. Those that name a `_shape` function have it for that: a side below 1
 * means that there is no result. A narrowed state has fewer channels than the dense model, so take
 * each count of channels from graph_shape. */

/* Pixels on each side of an image, in ONNX's order. */
typedef struct {
    int top, left, bottom, right;
} Margins;

/* ops_view.c */
extern const Op view_ops[];
/* Of any number of parts. */
ValueId graph_concat(Graph *graph, const ValueId parts[], int count);
ValueId graph_slice(Graph *graph, ValueId x, int64_t first_channel, int64_t channels);
/* a + b. Where they are the gradients of different slices of a value, it only concatenates those.
 */
ValueId graph_add_gradients(Graph *graph, ValueId a, ValueId b);

/* ops_pointwise.c */
extern const Op pointwise_ops[];
ValueId graph_copy(Graph *graph, ValueId x);
ValueId graph_fill(Graph *graph, Shape shape, float value);
ValueId graph_add(Graph *graph, ValueId a, ValueId b);
ValueId graph_scale(Graph *graph, ValueId x, float gain, float offset);
ValueId graph_leaky(Graph *graph, ValueId x, float slope);
ValueId graph_relu(Graph *graph, ValueId x);
/* x where `condition` is positive, and 0 elsewhere. It has no gradient. */
ValueId graph_where_positive(Graph *graph, ValueId x, ValueId condition);
ValueId graph_multiply(Graph *graph, ValueId a, ValueId b);
ValueId graph_exp(Graph *graph, ValueId x, float gain); /* always in fp32 */
ValueId graph_tanh(Graph *graph, ValueId x);
ValueId graph_bias(Graph *graph, ValueId x, ValueId bias);
ValueId graph_channel_sum(Graph *graph, ValueId x);
ValueId graph_reshape(Graph *graph, ValueId x, Shape shape);
/* Calls with the same keys and `purpose` draw the same numbers. */
ValueId graph_dropout(Graph *graph, ValueId x, ValueId keys, const char *purpose, float rate);
ValueId graph_uniform(Graph *graph, Shape shape, ValueId keys, const char *purpose, float low,
                      float high);

/* ops_formula.c */
extern const Op formula_ops[];
/* For the functions that read neither attrs.gain nor attrs.offset. */
ValueId graph_unary(Graph *graph, UnaryFunction function, ValueId x);
ValueId graph_elu(Graph *graph, ValueId x, float alpha);
ValueId graph_clamp(Graph *graph, ValueId x, float low, float high); /* which may be infinite */
ValueId graph_power(Graph *graph, ValueId x, float exponent);        /* 0.5 for a square root */
ValueId graph_inverse_root(Graph *graph, ValueId x, float epsilon);  /* 1 / sqrt(x + epsilon) */
/* Whether, along each axis, the sizes are equal or one of them is 1. */
bool shapes_broadcast(Shape a, Shape b);
/* FORMULA_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE or _PRELU, of values whose shapes broadcast. For a
 * constant, graph_scale is faster, and graph_fill makes one of shape_rows(1, 1). */
ValueId graph_binary(Graph *graph, Formula formula, ValueId a, ValueId b);
ValueId graph_multiply_add(Graph *graph, ValueId a, ValueId b, ValueId c);
/* Repeats x along its axes of size 1. */
ValueId graph_expand(Graph *graph, ValueId x, Shape shape);
/* A reduction takes a set of these, leaves each with size 1, and notes them in attrs.count. Global
 * pooling is one over AXIS_H | AXIS_W. */
enum { AXIS_N = 1, AXIS_D = 2, AXIS_H = 4, AXIS_W = 8, AXIS_C = 16 };
ValueId graph_sum(Graph *graph, ValueId x, unsigned axes);
ValueId graph_mean(Graph *graph, ValueId x, unsigned axes);
ValueId graph_max(Graph *graph, ValueId x, unsigned axes); /* ties share the gradient equally */
/* The mean of (x - mean)^2. `mean` must be x's over all that the result will be averaged over. */
ValueId graph_variance(Graph *graph, ValueId x, ValueId mean, unsigned axes);

/* ops_norm.c */
extern const Op norm_ops[];
ValueId graph_moments(Graph *graph, ValueId x);
ValueId graph_norm_coeffs(Graph *graph, ValueId moments, ValueId gamma, ValueId beta,
                          double epsilon);
ValueId graph_normalize(Graph *graph, ValueId x, ValueId coeffs);
/* Normalises each sample over each of `groups` ranges of its channels, which must divide them. With
 * as many groups as channels, or more, it is instance norm; with one, layer norm. `gamma` and
 * `beta` are rows, and either may be 0. */
ValueId graph_group_norm(Graph *graph, ValueId x, int64_t groups, ValueId gamma, ValueId beta,
                         double epsilon);

/* ops_conv.c; `bias` may be 0 */
extern const Op conv_ops[];
ValueId graph_conv(Graph *graph, ValueId x, ValueId weights, ValueId bias, Extent stride,
                   Extent pad);
/* The weights are those of the convolution that goes the other way. */
ValueId graph_conv_transposed(Graph *graph, ValueId x, ValueId weights, Extent stride, Extent pad);

/* PyTorch's Conv2d or ConvTranspose2d, with all their options. A stride, a dilation or a number of
 * groups that is 0 stands for 1, and nothing is negative. */
typedef struct {
    Extent stride, dilation;
    Margins pad;
    /* It divides the channels of both sides. If it is more than x has, as in a depthwise layer that
     * has been narrowed, each channel is a group. */
    int64_t groups;
    bool transposed;
    Extent output_padding; /* of a transposed one */
} Convolution;

/* The weights are (outputs, 1, h, w, inputs / groups), or if transposed (inputs, 1, h, w, outputs /
 * groups): FORM_CONV either way. They may be computed. The node is an OP_CONV, or an
 * OP_CONV_BACK_DATA, wherever those can express it. */
ValueId graph_convolution(Graph *graph, ValueId x, ValueId weights, ValueId bias, Convolution conv);
Shape convolution_shape(Shape x, Shape weights, Convolution conv);
/* Whether OP_CONV, with this padding on both sides, takes an axis of x pixels to one of y. */
bool conv_axis_is_plain(int64_t x, int64_t y, int size, int stride, int pad);

/* ops_spatial.c */
extern const Op spatial_ops[];
/* OP_RESAMPLE itself, for whatever the next four do not cover. */
ValueId graph_resample(Graph *graph, ValueId x, AxisMap down, AxisMap across, int64_t height,
                       int64_t width);
/* A negative margin crops. */
ValueId graph_pad(Graph *graph, ValueId x, Margins margins, Border border);

/* `count` pixels, `step` apart, all within the image. The step may be negative. */
typedef struct {
    int64_t first, count, step;
} Stretch;

ValueId graph_slice_space(Graph *graph, ValueId x, Stretch rows, Stretch columns);

typedef enum {
    ALIGN_ORIGINS, /* ONNX's "asymmetric", and with TAKE_NEAREST PyTorch's "nearest" */
    ALIGN_CENTERS, /* "half_pixel", align_corners=False, and with TAKE_NEAREST "nearest-exact" */
    ALIGN_CORNERS
} Alignment;

/* TAKE_NEAREST rounds down under ALIGN_ORIGINS, and otherwise to the nearest, with ties going up.
 * TAKE_MEAN, under ALIGN_ORIGINS, is adaptive average pooling. */
typedef struct {
    Take take;
    Alignment alignment;
    int64_t height, width;
    double scale_down, scale_across; /* that were asked for, or 0 for the ratio of the sizes */
} Resizing;

ValueId graph_resize(Graph *graph, ValueId x, Resizing resizing);

/* Each margin is less than the window's side, and that of a maximum is at most MAX_POOL_SIDE. */
enum { MAX_POOL_SIDE = UINT8_MAX };
typedef struct {
    bool takes_max; /* or else the mean */
    Extent size, stride;
    Margins pad;
    bool rounds_up, counts_padding; /* PyTorch's ceil_mode and count_include_pad */
} Pooling;

ValueId graph_pool(Graph *graph, ValueId x, Pooling pooling);
Shape pooling_shape(Shape x, Pooling pooling);

/* The block's pixels divide x's channels. `layout` is BLOCKS_BY_CHANNEL or BLOCKS_BY_PIXEL. */
ValueId graph_pixel_shuffle(Graph *graph, ValueId x, Extent block, BlockLayout layout);
/* The block's sides divide x's. */
ValueId graph_pixel_unshuffle(Graph *graph, ValueId x, Extent block, BlockLayout layout);

/* ops_resample.c */
extern const Op resample_ops[];
ValueId graph_max_pool(Graph *graph, ValueId x, int size, int stride, int pad);
ValueId graph_halve(Graph *graph, ValueId x);
ValueId graph_upsample(Graph *graph, ValueId x, int factor);
ValueId graph_reframe(Graph *graph, ValueId x, int64_t height, int64_t width);
/* Puts each of x's values where the maximum of `pooled`, from graph_max_pool, was. */
ValueId graph_max_unpool(Graph *graph, ValueId x, ValueId pooled);
/* With a size of 1, it takes every stride-th pixel. */
ValueId graph_avg_pool(Graph *graph, ValueId x, int size, int stride);
ValueId graph_global_avg_pool(Graph *graph, ValueId x);
/* The mean of the size x size pixels around each one, mirrored at the edges. The size is odd. */
ValueId graph_box_mean(Graph *graph, ValueId x, int size);
ValueId graph_reflect(Graph *graph, ValueId x, int pad);
/* A `vector_channel` of 0 turns no channels. */
ValueId graph_crop(Graph *graph, ValueId volume, ValueId picks, Shape crops, int64_t first_channel,
                   int64_t vector_channel);

/* ops_loss.c; `range` may be 0 */
extern const Op loss_ops[];
ValueId graph_mse(Graph *graph, ValueId x, ValueId target);
ValueId graph_mae(Graph *graph, ValueId x, ValueId target);
ValueId graph_cross_entropy(Graph *graph, ValueId logits, ValueId classes);
ValueId graph_accuracy(Graph *graph, ValueId logits, ValueId classes);
ValueId graph_bce(Graph *graph, ValueId logits, ValueId targets);
ValueId graph_ssim_range(Graph *graph, ValueId x);
ValueId graph_ssim(Graph *graph, ValueId x, ValueId target, ValueId range);
ValueId graph_power_product(Graph *graph, ValueId terms, float gain, float offset,
                            const float powers[]);

/* ops_update.c */
extern const Op update_ops[];
/* A scalar in BANK_CONTROL. */
ValueId graph_control(Graph *graph, const char *name, DType dtype, double initial);
/* The same, but a checkpoint may lack it. */
ValueId graph_optional_control(Graph *graph, const char *name, DType dtype, double initial);
#define TALLY_PREFIX "tally."
/* Adds weight * scalar to the control entry TALLY_PREFIX + name at every step. */
void graph_tally(Graph *graph, const char *name, ValueId scalar, int64_t weight);

/* ops_basis.c; pass_derive adds them */
extern const Op basis_ops[];

/* ops_ranks.c; pass_allreduce adds them */
extern const Op rank_ops[];

#endif
