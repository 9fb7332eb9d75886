#include "engine/train/budget.h"

#include "engine/support/error.h"

/* cuDNN loads its kernels, and the driver builds graphs, after the free memory is measured. */
static const size_t GPU_HEADROOM_BYTES = 1000000000;

static double megabytes(size_t bytes)
{
    return (double)bytes / 1e6;
}

static bool check_fits(const char *memory, size_t needed, size_t available, const char *advice,
                       DdError *error)
{
    return needed <= available ||
           error_set(error, DD_BAD_INPUT,
                     "the run needs %zu bytes (%.0f MB) of %s, and %.0f MB is free; %s", needed,
                     megabytes(needed), memory, megabytes(available), advice);
}

size_t budget_model_bytes(const DdTrainer *trainer)
{
    return state_bytes(&trainer->state) + trainer->workspace_bytes + SCORECARD_BYTES +
           target_features_bytes(&trainer->features, trainer->features.slices);
}

/* They are only a saving, so they come last. `spare` may be negative. */
static void keep_features_if_room(DdTrainer *trainer, const char *memory, double spare)
{
    TargetFeatures *features = &trainer->features;
    size_t slices = trainer->dataset.splits[SPLIT_TRAIN].count;
    if (!features->program || trainer->config.epochs + trainer->config.retrain < 2)
        return;
    size_t bytes = target_features_bytes(features, slices) - target_features_bytes(features, 0);
    bool fit = (double)bytes <= spare;
    features->slices = fit ? slices : 0;
    trainer->plan.memory_bytes += fit ? bytes : 0;
    observer_say(&trainer->observer, DD_NOTE, "model: the targets' VGG features (%.1f MB) %s %s",
                 megabytes(bytes),
                 fit ? "are kept in" : "are made in every epoch, as they do not fit easily in",
                 memory);
}

bool budget_memory(DdTrainer *trainer, DdError *error)
{
    Backend *backend = &trainer->backend;
    bool on_gpu = backend->cut_samples != NULL;
    const char *memory = on_gpu                                    ? "GPU memory"
                         : trainer->team.member.sharing_memory > 1 ? "each rank's share of memory"
                                                                   : "memory";
    size_t sharers = on_gpu ? 1 : (size_t)trainer->team.member.sharing_memory;
    size_t available = backend->available_bytes(backend) / sharers,
           model = budget_model_bytes(trainer);
    size_t data = on_gpu ? device_feed_bytes(&trainer->dataset, (size_t)trainer->batch)
                         : dataset_resident_bytes(&trainer->dataset);
    /* The host's memory is shared with whatever else the machine is doing. */
    size_t headroom = on_gpu ? GPU_HEADROOM_BYTES : available / 2;
    bool fits = model + data + headroom <= available;

    DdLoader loader = trainer->config.loader;
    bool resident = loader == DD_LOADER_DOLL || (loader == DD_LOADER_AUTO && fits);
    trainer->data_home = !resident ? DATA_ON_DISK : on_gpu ? DATA_ON_DEVICE : DATA_ON_HOST;
    trainer->plan.memory_bytes = model + (resident ? data : 0);
    const char *advice =
        model <= available ? "set loader to stream" : "lower batch_size, or set data.patch";
    if (!check_fits(memory, trainer->plan.memory_bytes, available, advice, error))
        return false;

    if (loader == DD_LOADER_AUTO)
        observer_say(&trainer->observer, DD_NOTE,
                     "loader: using %s, as the data (%.1f MB) %s in %s", fits ? "doll" : "stream",
                     megabytes(data), fits ? "fits" : "does not fit easily", memory);
    keep_features_if_room(trainer, memory,
                          (double)available - (double)(headroom + trainer->plan.memory_bytes));
    if (resident && trainer->config.workers)
        observer_say(&trainer->observer, DD_NOTE, "workers has no effect with the doll loader");
    trainer->workers = (int)(trainer->config.workers ? trainer->config.workers
                                                     : min64(8, divide_up(trainer->threads, 2)));
    return true;
}
