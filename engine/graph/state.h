/* Everything that outlives a step: weights, optimiser moments, running statistics, counters.
 * Graphs declare entries by name, so training and evaluation programs share them. */
#ifndef ENGINE_GRAPH_STATE_H
#define ENGINE_GRAPH_STATE_H

#include "kernels/kernel.h"

/* A bank is one block of device memory. Those up to BANK_AVERAGE_PARAMETERS have the same layout,
 * so one kernel can update, or one collective reduce, every parameter at once. */
typedef enum {
    BANK_NONE,
    BANK_PARAMETERS,
    BANK_GRADIENTS,
    BANK_FIRST_MOMENTS,
    BANK_SECOND_MOMENTS,
    BANK_HELD, /* 1 for a weight that pruning holds at zero; empty without `holds_weights` */
    BANK_AVERAGE_PARAMETERS, /* empty without `averages` */
    BANK_BUFFERS,            /* part of the model, but not trained */
    BANK_AVERAGE_BUFFERS,    /* likewise, and laid out as they are; its counts mean nothing */
    BANK_CONTROL,            /* part of the run: rate, step count, loss totals */
    BANK_FROZEN,             /* part of the loss: read from a file, and never changed or saved */
    BANK_COUNT
} Bank;

typedef struct {
    Bank bank;
    size_t offset_bytes;
} Place;

/* How PyTorch stores the entry. Files always use that form. */
typedef enum {
    FORM_VECTOR,
    FORM_SCALAR,
    FORM_TENSOR,       /* the last `rank` of (n, c, h, w), such as a gain for each channel */
    FORM_CONV,         /* (n, c, h, w); the forms from here on are filters */
    FORM_CONV_3D,      /* (n, c, d, h, w) */
    FORM_CONV_FLIPPED, /* (c, n, h, w), with the kernel flipped */
    FORM_LINEAR        /* (n, d * c * h * w) */
} StoredForm;

/* Initial values are uniform in center +- spread, or normal if `deviation` is not 0. */
typedef struct {
    double center, spread, deviation;
    double most_deviations; /* if not 0, a normal value further out than this is drawn again */
} Initial;

/* The channels of the dense model that an entry still has along one dimension. */
typedef struct {
    int64_t dense_count; /* 0 unless the state has been narrowed */
    int64_t count, *indices;
} Selection;

enum { STATE_NAME_SIZE = 224 };

typedef struct {
    char name[STATE_NAME_SIZE];
    DType dtype;
    Shape shape;
    int rank;       /* of FORM_TENSOR */
    int64_t groups; /* of a filter, if it has several; pruning keeps them equal */
    StoredForm form;
    bool transposed; /* of a filter: its n is the layer's input channels, and its c the outputs */
    /* Of a filter: its outputs are the same channels as those of the filter declared before it, so
     * they are pruned together. */
    bool shares_outputs;
    int64_t output_period; /* if not 0, outputs that are this far apart are pruned together */
    bool spared;           /* of a filter: pruning takes none of its weights or outputs */
    Initial initial;
    bool optional;         /* a file may lack it, and it then has its initial value */
    Place place;           /* the declarer gives the bank; the offset is assigned */
    const float *constant; /* of BANK_FROZEN: values in its stored form, that outlive the state */
    Selection kept_n, kept_c;
    int64_t kept_weights; /* of a filter, if not 0: all but this many are zero, and will stay so */
} StateEntry;

typedef struct {
    Backend *backend;
    bool holds_weights; /* set before any graph is built */
    bool may_be_sparse; /* likewise, if `kept_weights` may change after compiling without that */
    bool is_final;      /* no weight will change, and `kept_weights` are counted */
    bool one_moment;    /* BANK_SECOND_MOMENTS is empty, as SGD has no use for it */
    bool averages;
    /* A network from a file brings these. The first are the values that it starts from. The second
     * are the tensors of its state dict that no entry holds, since they never change; in their
     * metadata, a further name has that of the tensor that it shares, or null if nothing uses it.
     */
    const struct TensorSet *first_weights, *companions;
    StateEntry *entries;
    size_t count;
    size_t used_bytes[BANK_COUNT];
    char *memory[BANK_COUNT];
} State;

/* Finds the entry of that name in its bank, or adds it straight after the last one there. */
Place state_declare(State *state, const StateEntry *entry);
const StateEntry *state_find(const State *state, const char *name);

/* Cuts each entry's shape down to its selections, and closes the gaps. The banks keep their
 * memory, but those that changed must be loaded again. */
void state_shrink(State *state);
/* As it was before that, and still is in files. */
Shape state_dense_shape(const StateEntry *entry);

/* The weights of a convolution, transposed or not, or of a linear layer. */
bool state_is_trained_filter(const StateEntry *entry);

/* Of a filter, given its shape or its dense shape. */
static inline int64_t filter_inputs(const StateEntry *filter, Shape shape)
{
    return filter->transposed ? shape.n : shape.c;
}

static inline int64_t filter_outputs(const StateEntry *filter, Shape shape)
{
    return filter->transposed ? shape.c : shape.n;
}

/* Pruning chooses among this many of a dense filter's first outputs, and the others follow them. */
static inline int64_t filter_choices(const StateEntry *filter)
{
    return filter->output_period ? filter->output_period : filter_outputs(filter, filter->shape);
}

static inline const Selection *filter_kept_outputs(const StateEntry *filter)
{
    return filter->transposed ? &filter->kept_c : &filter->kept_n;
}

/* The bank whose entries say what this one holds. */
static inline Bank state_layout_of(Bank bank)
{
    return bank <= BANK_AVERAGE_PARAMETERS ? BANK_PARAMETERS
           : bank == BANK_AVERAGE_BUFFERS  ? BANK_BUFFERS
                                           : bank;
}

size_t state_entry_bytes(const StateEntry *entry);
size_t state_bank_bytes(const State *state, Bank bank);
size_t state_bytes(const State *state);
int64_t state_parameter_count(const State *state);

/* After this, nothing new can be declared. */
bool state_allocate(State *state);
void *state_address(const State *state, Place place);
/* Of an entry that exists. It is the latest of that name, as a user's network comes first. */
void *state_address_of(const State *state, const char *name);
void state_free(State *state);

#endif
