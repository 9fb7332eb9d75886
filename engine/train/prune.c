#include "engine/train/prune.h"

#include <math.h>

#include "engine/passes/narrow.h"
#include "engine/support/alloc.h"
#include "engine/tasks/task.h"
#include "engine/train/checkpoint.h"
#include "engine/train/weights.h"
#include "kernels/random.h"

/* A weight, by its place in the bank, or an output channel. */
typedef struct {
    double worth;
    size_t index;
} Ranked;

bool prune_narrows(const DdConfig *config)
{
    return config->retrain > 0 && config->prune.type == DD_PRUNE_L1_STRUC;
}

bool prune_holds(const DdConfig *config)
{
    return config->retrain > 0 && config->prune.hold && !prune_narrows(config);
}

static int compare_worth(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    if (a->worth != b->worth)
        return a->worth < b->worth ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Halves round to even, as in torch.nn.utils.prune. */
static size_t share_of(size_t count, double amount)
{
    return (size_t)nearbyint(amount * (double)count);
}

/* Adam leaves a weight alone for as long as its gradient and its moments are zero. */
static void zero_least(const Snapshot *snapshot, Ranked *weights, size_t count, size_t doomed)
{
    float *held = snapshot->banks[BANK_HELD];
    qsort(weights, count, sizeof *weights, compare_worth);
    for (const Ranked *weight = weights; weight < weights + doomed; weight++) {
        ((float *)snapshot->banks[BANK_PARAMETERS])[weight->index] = 0;
        if (!held)
            continue;
        held[weight->index] = 1;
        ((float *)snapshot->banks[BANK_FIRST_MOMENTS])[weight->index] = 0;
        ((float *)snapshot->banks[BANK_SECOND_MOMENTS])[weight->index] = 0;
    }
}

static void rank_weights(const Snapshot *snapshot, const StateEntry *filter, const DdConfig *config,
                         Ranked *weights)
{
    const float *bank = snapshot->banks[BANK_PARAMETERS];
    Random random = random_stream((uint64_t)config->seed, filter->name, 1); /* 0 drew the weights */
    bool at_random = config->prune.type == DD_PRUNE_RANDOM_UNSTRU;
    size_t first = filter->place.offset_bytes / sizeof *bank;
    for (size_t i = 0; i < (size_t)shape_elements(filter->shape); i++)
        weights[i] = (Ranked){at_random ? random_unit(&random) : fabsf(bank[first + i]), first + i};
}

static void zero_weights(const Snapshot *snapshot, const DdConfig *config)
{
    const State *state = snapshot->state;
    DdPruneType type = config->prune.type;
    Ranked *all = alloc_zeroed((size_t)state_parameter_count(state), sizeof *all);
    size_t total = 0;
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++) {
        if (!state_is_trained_filter(entry))
            continue;
        Ranked *layer = all + total;
        size_t count = (size_t)shape_elements(entry->shape);
        total += count;
        rank_weights(snapshot, entry, config, layer);
        if (type == DD_PRUNE_RANDOM_UNSTRU || type == DD_PRUNE_MAG)
            zero_least(snapshot, layer, count, share_of(count, config->prune.amount));
        else if (type == DD_PRUNE_2_OF_4 && entry->shape.c % 4 == 0)
            for (size_t i = 0; i < count; i += 4) /* input channels are adjacent */
                zero_least(snapshot, layer + i, 4, 2);
    }
    if (type == DD_PRUNE_MAG_GLOBAL)
        zero_least(snapshot, all, total, share_of(total, config->prune.amount));
    free(all);
}

/* With no `bank` of weights, any channels will do. */
static void choose_channels(const State *state, const float *bank, double amount, TensorSet *kept)
{
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++) {
        if (!state_is_trained_filter(entry))
            continue;
        size_t count = (size_t)entry->shape.n, each = (size_t)shape_elements(entry->shape) / count;
        size_t first = entry->place.offset_bytes / sizeof *bank;
        Ranked *channels = alloc_zeroed(count, sizeof *channels);
        for (size_t c = 0; c < count; c++) {
            channels[c].index = c;
            for (size_t i = 0; bank && i < each; i++)
                channels[c].worth += fabsf(bank[first + c * each + i]);
        }
        qsort(channels, count, sizeof *channels, compare_worth);
        uint8_t *flags =
            tensor_set_add(kept, KEPT_PREFIX, entry->name, DTYPE_U8, (Dims){1, {entry->shape.n}});
        size_t doomed = share_of(count, amount);
        for (size_t c = doomed < count ? doomed : count - 1; c < count; c++)
            flags[channels[c].index] = 1;
        free(channels);
    }
}

void prune_narrow_to(State *state, const DdConfig *config, const TensorSet *kept)
{
    Graph network = task_kind(config->model)->traced(state, config);
    pass_narrow(&network, kept);
    graph_free(&network);
}

void prune_declare_narrow(State *state, const DdConfig *config)
{
    Graph network = task_kind(config->model)->traced(state, config);
    TensorSet kept = {0};
    choose_channels(state, NULL, config->prune.amount, &kept);
    pass_narrow(&network, &kept);
    tensor_set_free(&kept);
    graph_free(&network);
}

/* A narrow state loads its own share of dense tensors, which carries everything across. */
static bool remove_channels(State *state, const Snapshot *dense, const DdConfig *config,
                            DdError *error)
{
    TensorSet set = {0};
    checkpoint_add_state(dense, &set);
    choose_channels(state, dense->banks[BANK_PARAMETERS], config->prune.amount, &set);
    prune_narrow_to(state, config, &set);
    /* No step writes the padding between gradients, which has moved. */
    weights_load_bank(state, BANK_GRADIENTS, "", &(TensorSet){0});
    bool ok = checkpoint_load_state(&set, state, error);
    tensor_set_free(&set);
    return ok;
}

bool prune_state(State *state, const DdConfig *config, DdError *error)
{
    Snapshot snapshot;
    bool ok = snapshot_take(&snapshot, state, error);
    if (ok && prune_narrows(config)) {
        ok = remove_channels(state, &snapshot, config, error);
    } else if (ok) {
        zero_weights(&snapshot, config);
        snapshot_put_back(&snapshot);
    }
    snapshot_free(&snapshot);
    return ok;
}
