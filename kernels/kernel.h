/* The whole contract between the engine and a device: what each operation computes, what a kernel
 * is, and what a back end is. kernels/reference spells out every operation as plain loops. */
#ifndef KERNELS_KERNEL_H
#define KERNELS_KERNEL_H

#include "kernels/tensor.h"

/* Operands are listed as "inputs -> outputs", in slot order. "?" marks an optional one, and "+"
 * an operation that accepts an addend (see IN_ADDEND). Arithmetic is in fp32 or better.
 * Operands are fp32 unless said, but outside the losses any activation, or gradient of one, may be
 * fp16 or bf16: it is widened on load and rounded on store. */
typedef enum {
    OP_NONE,

    /* The engine turns these into views or copies; no back end sees them. */
    OP_CONCAT, /* a, b, ... -> their channels side by side */
    OP_SLICE,  /* x -> channels from attrs.first_channel on */

    OP_COPY,        /* x -> x */
    OP_FILL,        /* -> attrs.offset everywhere */
    OP_ADD,         /* a, b -> a + b */
    OP_SCALE,       /* x -> attrs.gain * x + attrs.offset */
    OP_LEAKY,       /* x -> x if positive, else attrs.slope * x */
    OP_LEAKY_BACK,  /* dy, y -> dx */
    OP_MULTIPLY,    /* a, b -> a * b */
    OP_EXP,         /* x -> exp(attrs.gain * x) */
    OP_TANH,        /* x -> tanh(x) */
    OP_TANH_BACK,   /* dy, y -> dx */
    OP_BIAS,        /* x, a row -> x + the row. With attrs.activate, through a leaky ReLU. */
    OP_CHANNEL_SUM, /* x -> a row: each channel's sum */
    OP_RESHAPE,     /* x -> the same pixels in the same order, in the output's shape */

    /* `keys` is (n, 1, 1, 1, KEY_PARTS). A draw depends only on its sample's key, attrs.key and its
     * place within the sample; kernels/random.h has the generator. */
    OP_DROPOUT, /* x, keys -> 0 with probability attrs.offset, else x / (1 - attrs.offset) */
    OP_UNIFORM, /* keys -> attrs.offset + attrs.gain * U[0, 1) */

    /* Batch norm is statistics, then coefficients, then an affine map. `moments` has the rows of
     * MomentRow and `coeffs` those of CoeffRow, with a column for each channel. */
    OP_MOMENTS,          /* x -> moments */
    OP_MOMENTS_BACK,     /* dmoments, x, moments -> dx +. With attrs.activate, x is a leaky ReLU's
                            output, and the sum goes back through that too. */
    OP_NORM_COEFFS,      /* moments, gamma, beta -> coeffs */
    OP_NORM_COEFFS_BACK, /* dcoeffs, moments, gamma -> dmoments, dgamma, dbeta */
    OP_NORMALIZE,        /* x, coeffs, shortcut? -> (x - center) * scale + shift + shortcut. With
 attrs.activate, through a leaky ReLU. */
    OP_NORMALIZE_BACK,   /* dy, x, coeffs, y? -> dx? +, dcoeffs. With y, dy first goes back
 through the leaky ReLU whose output that is. */
    OP_TRACK_MOMENTS, /* moments of attrs.count values, gate -> updates running ones, i64 count */

    /* Cross-correlation with zero padding. Inputs are in the slots of ConvInput. With `coeffs`,
     * the convolution reads x through OP_NORMALIZE, and pads afterwards. With attrs.multiply_in,
     * what it multiplies is first rounded to that type, and so is dweights, as cuDNN's is. */
    OP_CONV,              /* x, weights, bias?, coeffs? -> y, moments of y?. With attrs.activate,
                             y has been through a leaky ReLU. */
    OP_CONV_BACK_DATA,    /* dy, weights -> dx +; or dy, weights, x, coeffs -> dx? +, dcoeffs */
    OP_CONV_BACK_WEIGHTS, /* dy, x, coeffs? -> dweights, dbias? */
    /* OP_CONV_BACK_DATA, once dy has been completed as OP_MOMENTS_BACK would complete its addend,
     * from y and, optionally, its moments and their gradient. Output 2 is the completed dy. */
    OP_CONV_BACK_FUSED,
    /* OP_CONV_BACK_DATA and OP_CONV_BACK_WEIGHTS in one pass, with the outputs of BothOutput. With
     * y, dy is first completed as above, but is not stored. `held` is laid out as the weights are.
     * Where it is 1, their gradient may be left as zero. */
    OP_CONV_BACK_BOTH,
    /* Two of OP_CONV, with no moments, of which the first's result is not stored. The second has
     * attrs.second, and the slots from PAIR_WEIGHTS on. */
    OP_CONV_PAIR,

    /* These work on each height x width plane. */
    OP_MAX_POOL,      /* x -> y, u8 position of the first maximum within attrs.window */
    OP_MAX_POOL_BACK, /* dy, positions -> dx + */
    OP_HALVE,         /* x -> means of 2x2 blocks; an odd last row or column is dropped */
    OP_HALVE_BACK,    /* dy -> dx + */
    OP_UPSAMPLE,      /* x -> bilinear, with aligned corners, at the output's size */
    OP_UPSAMPLE_BACK, /* dy -> dx */
    OP_REFRAME,       /* x -> cropped or reflected at the bottom and right to the output's size */
    OP_POOL_PICK,     /* x, positions -> x at those positions: the gradient of OP_MAX_POOL_BACK */
    OP_AVG_POOL,      /* x -> means over attrs.window, which has no padding */
    OP_AVG_POOL_BACK, /* dy -> dx + */
    OP_REFLECT,       /* x -> with attrs.window.pad mirrored on every side, the edge not repeated */
    OP_REFLECT_BACK,  /* dy -> dx + */

    /* volume, picks -> for each row of `picks`, laid out as CropColumn says, a crop of the volume's
     * channels from attrs.first_channel on. The volume may have over 2^31 elements. If attrs.count
     * is not 0, the output's channels from there are a vector (d, h, w), which is turned too:
     * it is multiplied by the transpose of the pick's matrix. */
    OP_CROP,

    /* x -> y, each row and column of which blends those of x that attrs.down and attrs.across name.
     * It pads, crops, resizes and pools. */
    OP_RESAMPLE,
    OP_RESAMPLE_BACK, /* dy -> dx + */

    /* large -> small. It puts attrs.window.pad zeros above and to the left of each plane, and as
     * many below and to the right as the output's size needs, or else crops it there. It cuts that
     * into blocks of attrs.window.size, each of which becomes one pixel, as attrs.blocks says. */
    OP_UNSHUFFLE,
    OP_SHUFFLE, /* small -> large: the way back, with zeros where no block lies */

    OP_UNARY,      /* x -> attrs.function of x */
    OP_UNARY_BACK, /* dy, x -> dx + */

    /* a, b?, c? -> attrs.gain times attrs.formula of them. Operands broadcast: one whose size along
     * an axis is 1 is repeated along it. The last two then reduce along each axis on which the
     * output's size is 1. */
    OP_MAP, /* + */
    OP_REDUCE_SUM,
    OP_REDUCE_MAX,

    /* The 2-D convolutions that OP_CONV cannot express, with the same slots and rounding. Their
     * taps are attrs.dilation apart. attrs.window.pad is the padding above and to the left, and the
     * rest follows from y's size. The channels of x and y fall into as many groups as x's are times
     * the weights' c, and each group of y reads only its own of x. The engine turns most of these
     * into OP_CONV, so a back end need be fast only where groups are narrow. */
    OP_GENERAL_CONV,              /* x, weights, bias? -> y */
    OP_GENERAL_CONV_BACK_DATA,    /* dy, weights -> dx + */
    OP_GENERAL_CONV_BACK_WEIGHTS, /* dy, x -> dweights, dbias? */

    /* Gradients are with respect to x alone. */
    OP_MSE,                /* x, target -> mean squared difference */
    OP_MSE_BACK,           /* dmse, x, target -> dx + */
    OP_MAE,                /* x, target -> mean absolute difference; both may be 16-bit */
    OP_MAE_BACK,           /* dmae, x, target -> dx +, which is 0 where they are equal */
    OP_CROSS_ENTROPY,      /* logits, a class's number for each pixel -> mean of -log softmax */
    OP_CROSS_ENTROPY_BACK, /* dloss, logits, classes -> dlogits + */
    OP_ACCURACY,           /* logits, classes -> the share whose first maximum is the class's */
    OP_BCE,                /* logits, targets -> mean of softplus(logit) - target * logit */
    OP_BCE_BACK,           /* dloss, logits, targets -> dlogits + */
    OP_SSIM_RANGE,         /* x -> the dynamic range L that 2dnet guesses from it */
    OP_SSIM,               /* one-channel x, target, L? (else 1) -> the channels of SsimTerm */
    OP_SSIM_BACK,          /* dterms, x, target, L? -> dx + */
    OP_POWER_PRODUCT,      /* t -> product of max(gain * t[i] + offset, 0) ^ attrs.powers[i] */
    OP_POWER_PRODUCT_BACK, /* dproduct, t -> dt */

    /* A gate of 0 skips a step: the operations that take it then change nothing. It is 0 when any
     * element of the gradient reaches MAX_GRADIENT or is NaN, and otherwise 1 / the loss scale.
     * A skipped step halves that scale, and attrs.count clean ones in a row double it. A scale
     * below 1 keeps the gate shut. If attrs.gain is not 0, the gate is lowered until the gradient
     * times it is no longer than that, and a length of MAX_CLIPPED_LENGTH shuts it too. The length
     * is that of (1 - held) * gradient. */
    OP_GATE, /* gradient, held? -> gate; updates an f64 total of skips, loss scale?, i64 clean
                steps? */
    OP_ADAM, /* gradient, rate, gate, held? -> with gate * (1 - held) * gradient, updates weights,
                moments, i64 steps */
    OP_SGD,  /* as OP_ADAM, but updates only weights and their momentum. Both first add attrs.decay
                times the weight to the gradient, as PyTorch's weight_decay does. */
    OP_AVERAGE, /* x, share -> updates a to (1 - share) * a + share * x; both are one packed row */
    OP_TALLY,   /* scalar -> adds attrs.gain * scalar to an f64 total */

    /* Every rank must run these in the same order, and each gets the same bits. A gain of 0 leaves
     * a rank's numbers out even if they are not finite. */
    OP_RANK_MEAN,    /* a few rows -> the mean over the ranks of attrs.gain times them */
    OP_RANK_MOMENTS, /* moments -> those of all the ranks' values, each weighted by its attrs.gain
                      */
    OP_RANK_BEGIN,   /* begins to replace output 0, which is packed, with its mean over the ranks */
    OP_RANK_WAIT,    /* completes all that were begun, within output 0 */

    /* Weights that are computed from coefficients: see kernels/basis.h. */
    OP_BASIS_COMBINE,
    OP_BASIS_PROJECT,
    OP_GATHER_SUM,

    OP_COUNT
} OpKind;

typedef enum {
    CONV_X,
    CONV_WEIGHTS,
    CONV_BIAS,
    CONV_COEFFS,
    CONV_DY,
    CONV_Y,
    CONV_MOMENTS,
    CONV_DMOMENTS,
    CONV_HELD = CONV_BIAS, /* no gradient reads the bias */
    PAIR_WEIGHTS = CONV_DY,
    PAIR_BIAS,
    PAIR_COEFFS
} ConvInput;
typedef enum { BOTH_DX, BOTH_DCOEFFS, BOTH_DWEIGHTS, BOTH_DBIAS } BothOutput;
typedef enum { MOMENT_MEAN, MOMENT_VARIANCE, MOMENT_ROWS } MomentRow; /* the variance is biased */
typedef enum { COEFF_CENTER, COEFF_SCALE, COEFF_SHIFT, COEFF_ROWS } CoeffRow;
typedef enum { SSIM_CONTRAST, SSIM_FULL, SSIM_TERMS } SsimTerm;
/* Whole numbers. A crop's voxel v comes from corner + M v, where M is a signed permutation whose
 * row a is the three numbers from CROP_MATRIX + 3 a. Axes are in the order d, h, w. */
typedef enum { CROP_CORNER, CROP_MATRIX = 3, CROP_COLUMNS = 12 } CropColumn;

enum {
    /* The last input slot holds a tensor to add to output 0, and may share its memory. Gradients
     * accumulate this way without a pass of their own. */
    IN_ADDEND = 8,
    MAX_INPUTS = 9,
    MAX_OUTPUTS = 4,
    MAX_POWERS = 10,
    FORMULA_OPERANDS = 3,
    KEY_PARTS = 2, /* whole numbers below 2^24, which fp32 holds exactly */
};

/* From here on, a square overflows fp32. */
#define MAX_GRADIENT 0x1p64F
#define MAX_CLIPPED_LENGTH 0x1p60F

typedef struct {
    int d, h, w;
} Extent;

typedef struct {
    Extent size, stride, pad;
} Window;

static inline Shape window_output(Window window, Shape input, int64_t channels)
{
    Extent size = window.size, stride = window.stride, pad = window.pad;
    Shape output = {input.n, (input.d + 2L * pad.d - size.d) / stride.d + 1,
                    (input.h + 2L * pad.h - size.h) / stride.h + 1,
                    (input.w + 2L * pad.w - size.w) / stride.w + 1, channels};
    return output;
}

/* Whether it is 2-D, with stride 1 and "same" padding. */
static inline bool window_is_same_2d(const Window *window)
{
    return window->size.d == 1 && window->pad.d == 0 && window->stride.d == 1 &&
           window->stride.h == 1 && window->stride.w == 1 &&
           window->size.h == 2 * window->pad.h + 1 && window->size.w == 2 * window->pad.w + 1;
}

typedef enum {
    UNARY_SIGMOID = 1,
    UNARY_SILU,         /* x * sigmoid(x) */
    UNARY_GELU,         /* x * (1 + erf(x / sqrt 2)) / 2 */
    UNARY_GELU_TANH,    /* its approximation by tanh */
    UNARY_ERF,          /* to within about 1e-7, however small it is */
    UNARY_ELU,          /* x if positive, else attrs.gain * (exp(x) - 1) */
    UNARY_ABS,          /* its slope at 0 is 0 */
    UNARY_CLAMP,        /* to attrs.offset at least, and attrs.gain at most */
    UNARY_SOFTPLUS,     /* log(1 + exp(x)). From here on, the engine keeps results in fp32. */
    UNARY_LOG,          /* the natural one */
    UNARY_POWER,        /* x ^ attrs.gain */
    UNARY_INVERSE_ROOT, /* 1 / sqrt(x + attrs.offset) */
    UNARY_END
} UnaryFunction;

/* Those from FORMULA_DEVIATION_TIMES on serve only in gradients. */
typedef enum {
    FORMULA_FIRST = 1,         /* a */
    FORMULA_ADD,               /* a + b */
    FORMULA_SUBTRACT,          /* a - b */
    FORMULA_MULTIPLY,          /* a * b */
    FORMULA_DIVIDE,            /* a / b */
    FORMULA_PRELU,             /* a if positive, else a * b */
    FORMULA_SQUARED_DEVIATION, /* (a - b)^2, where b is a's mean and so needs no gradient */
    FORMULA_MULTIPLY_ADD,      /* a * b + c */
    FORMULA_DEVIATION_TIMES,   /* (a - b) * c */
    FORMULA_QUOTIENT_TIMES,    /* a / b * c */
    FORMULA_PRELU_BACK,        /* c if a is positive, else b * c */
    FORMULA_WHERE_EQUAL,       /* c if a equals b, else 0 */
    FORMULA_NEGATIVE_TIMES,    /* 0 if a is positive, else a * b */
    FORMULA_END
} Formula;

typedef enum {
    TAKE_NEAREST = 1, /* the pixel at the position, rounded down */
    TAKE_LINEAR,      /* the two pixels around it, by their nearness */
    TAKE_MEAN         /* the mean of those from it, rounded down, to `width` later, rounded up */
} Take;

/* What lies beyond an edge. A reflection does not repeat the edge itself. */
typedef enum { BORDER_ZERO, BORDER_EDGE, BORDER_REFLECT, BORDER_WRAP } Border;

/* One axis of OP_RESAMPLE: the output's pixel i is taken at the position offset + i * step. */
typedef struct {
    Take take;
    Border border;
    double offset, step, width;
    /* How many pixels beyond each edge count in the divisor of a mean. */
    int counted_before, counted_after;
} AxisMap;

/* Where channel c of a block's pixel p goes. The block has P pixels, numbered row by row, of C
 * channels each, and is in sample n. */
typedef enum {
    BLOCKS_BY_CHANNEL = 1, /* to channel c * P + p, as in PyTorch's pixel shuffle and ONNX's CRD */
    BLOCKS_BY_PIXEL,       /* to channel p * C + c, as in ONNX's DCR and SpaceToDepth */
    BLOCKS_AS_SAMPLES      /* to channel c of sample n * P + p */
} BlockLayout;

/* What the second half of an OP_CONV_PAIR has of its own. */
typedef struct {
    Window window;
    int64_t kept_weights;
    bool activate;
    float slope;
} SecondConv;

/* Fixed when a program is compiled. Whatever changes between steps is a tensor. */
typedef struct {
    Window window;
    DType multiply_in;           /* a 16-bit type, or DTYPE_NONE */
    bool weights_are_parameters; /* and so are written by no operation but an optimiser */
    /* If not 0, at most this many of a convolution's weights are anything but zero, or are not
     * held. A kernel may then do no work for the others. */
    int64_t kept_weights;
    bool activate;
    float slope;
    SecondConv second;
    float gain, offset;
    double epsilon, momentum, beta1, beta2, decay;
    int64_t count;
    uint64_t key; /* of a stream of random numbers */
    int64_t first_channel;
    float powers[MAX_POWERS];
    Extent dilation;
    UnaryFunction function;
    Formula formula;
    AxisMap down, across;
    BlockLayout blocks;
} OpAttrs;

typedef struct {
    OpKind op;
    OpAttrs attrs;
    Tensor in[MAX_INPUTS];
    Tensor out[MAX_OUTPUTS];
} Call;

/* The shape to which the operands of OP_MAP, or of a reduction, are broadcast. */
static inline Shape call_broadcast_shape(const Call *call)
{
    Shape shape = call->out[0].shape;
    for (int i = 0; i < FORMULA_OPERANDS; i++)
        shape = shape_broadcast(shape, call->in[i].shape);
    return shape;
}

typedef struct Backend Backend;

/* What a kernel works out once for a call. */
typedef struct {
    size_t scratch_bytes;
    void *scratch; /* set by the engine: 64-byte aligned, and overwritten between runs */
    void *state;   /* the kernel's own */
} Plan;

/* One way to run an operation. `accepts` and `prepare` see shapes and attributes but no data.
 * `run` allocates nothing, and sums in an order that depends only on the call and on the back
 * end's thread count, so that a run repeats bit for bit. A kernel that is not the first choice
 * may decline in `prepare`, by returning false without a failure. */
typedef struct {
    const char *name; /* NULL ends a list */
    OpKind op;
    void (*run)(Backend *backend, const Call *call, const Plan *plan);
    bool (*accepts)(const Call *call);                               /* NULL: every call */
    bool (*prepare)(Backend *backend, const Call *call, Plan *plan); /* NULL: nothing to do */
    void (*release)(Plan *plan);                                     /* NULL: nothing to free */
    /* Neighbouring calls may run at the same time, so each needs scratch of its own. */
    bool batches;
    bool skips_zeros; /* its work is in proportion to attrs.kept_weights */
} Kernel;

/* One image of a sample, within a data set in the device's memory. Its pixel (row, col) is
 * (corner[row * down + col * across] - offset) / range, in fp32. */
typedef struct {
    const void *corner;
    int32_t down, across;
    float offset, range;
    bool is_int16; /* else fp32 */
} Cut;

typedef struct {
    int count;
    const char *const *names; /* for a profiler to show */
    void (*run)(const void *context, int index);
    const void *context;
} TimedCalls;

/* The processes that train together. */
typedef struct {
    int rank, count;
    void *context;
    void (*broadcast)(void *context, void *data, size_t bytes); /* from rank 0; it may be slow */
} Peers;

typedef enum { KERNELS_SOUND, KERNELS_UNCHECKED, KERNELS_WRONG } KernelVerdict;

struct Backend {
    char device_name[128];
    char libraries[512]; /* with their versions */
    int threads;
    bool multiplies_in_tf32;      /* its fp32 convolutions */
    const Kernel *const *kernels; /* lists of kernels, best first, ending with NULL */
    /* Kernels may run late, so the first to fail leaves its reason here; `download` reports it. */
    const char *failure;
    void *context; /* the back end's own */

    void *(*alloc)(Backend *backend, size_t bytes); /* zeroed and 64-byte aligned, or NULL */
    void (*free)(Backend *backend, void *memory);
    void (*upload)(Backend *backend, void *device, const void *host, size_t bytes);
    /* Waits for every kernel before it. False if one has failed. */
    bool (*download)(Backend *backend, void *host, const void *device, size_t bytes);
    /* Within the device, in order with the kernels, and without waiting for them. */
    void (*copy)(Backend *backend, void *to, const void *from, size_t bytes);
    size_t (*available_bytes)(Backend *backend);
    size_t (*peak_bytes)(Backend *backend);

    /* Until `connect` sets `linked`, and whenever that is cleared, the operations across ranks take
     * this one to be alone. Every rank must make the same calls, but for `waited_seconds`. */
    bool linked;
    bool overlaps_means; /* whether kernels run between OP_RANK_BEGIN and OP_RANK_WAIT at no cost */
    bool (*connect)(Backend *backend, const Peers *peers);
    /* Every byte becomes whatever the ranks bring that is not zero, in which they must not differ.
     */
    bool (*merge)(Backend *backend, void *host, size_t bytes);
    void (*average)(Backend *backend, void *numbers, size_t count, DType dtype); /* for kernels */
    double (*waited_seconds)(Backend *backend); /* by kernels, for other ranks, so far */

    /* The rest are NULL on a back end whose kernels finish before they return. */
    bool (*wait)(Backend *backend);
    /* Fills a batch of inputs, and one of targets with a single channel. A sample has a cut for
     * each channel of its input, and then its target's. All three pointers are the device's. */
    void (*cut_samples)(Backend *backend, const Cut *cuts, Shape batch, float *input,
                        float *target);
    /* Runs the calls, waits, and adds the time that the device gave to each. */
    void (*time_calls)(Backend *backend, const TimedCalls *calls, double seconds[]);
    /* Kernels that are run between these two are recorded instead, with their arguments frozen.
     * NULL on failure. */
    void (*capture_begin)(Backend *backend);
    void *(*capture_end)(Backend *backend);
    void (*replay)(Backend *backend, void *capture);
    void (*capture_free)(Backend *backend, void *capture);
    /* Tests the back end's own kernels against its library's, for each kind of call that has been
     * prepared and not yet tested. It waits, so no capture may be open. Any verdict but the first
     * comes with a finding; after KERNELS_WRONG, `kernels` lacks them all. May be NULL anywhere. */
    KernelVerdict (*check_kernels)(Backend *backend, char *finding, size_t finding_size);
    void (*close)(Backend *backend);
};

/* The best kernel that accepts the call, or NULL. */
const Kernel *backend_find_kernel(const Backend *backend, const Call *call);

typedef enum { CPU_ISA_BEST, CPU_ISA_BASELINE, CPU_ISA_AVX2 } CpuIsa;

/* `threads` of 0 takes every core that this process may use. */
Backend cpu_backend(int threads, CpuIsa isa);

/* Slow and obvious: the oracle that tests compare every other back end with. */
Backend reference_backend(void);

#endif
