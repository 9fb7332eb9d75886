/* A configuration's defaults, and what is refused in one before any device is opened. */
#include "engine/models/ddnet.h"
#include "engine/support/error.h"
#include "engine/train/prune.h"
#include "engine/train/trainer.h"

DdConfig dd_config_default(void)
{
    return (DdConfig){
        .epochs = 50,
        .batch_size = 1,
        .ranks = 1,
        .lr = 1e-4,
        .decay = 0.95,
        .loss_ms_ssim = 0.1,
        .gr_mode = DD_GRAPHS_REPLAY,
        .checkpoint_minutes = 10,
        .data = {.size = 256, .window = {-1024, 3071}, .patches_per_slice = 1},
        .prune = {.amount = 0.5, .hold = true},
        .beta1 = 0.9,
        .beta2 = 0.999,
        .momentum = 0.9,
        .decay_epochs = 50,
        .decay_steps = 40000,
    };
}

DdConfig dd_config_for(DdModel model)
{
    DdConfig config = dd_config_default();
    config.model = model;
    if (model != DD_MODEL_DDNET) {
        config.loss_ms_ssim = model == DD_MODEL_VGG16 ? 0.03 : 0.04;
        config.loss_vgg = model == DD_MODEL_VGG16 ? 0.05 : 0.04;
    }
    return config;
}

bool trainer_check_config(const DdConfig *config, DdError *error)
{
    const DdDataConfig *data = &config->data;
    if (!data->dir == !data->phantoms)
        return error_set(error, DD_BAD_INPUT,
                         "set either data.dir, to a folder of pairs, or data.phantoms, to a number "
                         "of phantoms to simulate");
    if (config->batch_size < 1 || data->patches_per_slice < 1 ||
        !(data->window[0] < data->window[1]))
        return error_set(error, DD_BAD_INPUT,
                         "batch_size and data.patches_per_slice must be positive, and data.window "
                         "must rise");
    if (data->patch && (data->patch < DDNET_MIN_SIDE || data->patch % DDNET_SIDE_MULTIPLE))
        return error_set(error, DD_BAD_INPUT,
                         "data.patch is %ld, but DDNet trains on sides that are multiples of %d, "
                         "from %d up",
                         data->patch, DDNET_SIDE_MULTIPLE, DDNET_MIN_SIDE);
    if (!(config->prune.amount >= 0 && config->prune.amount < 1))
        return error_set(error, DD_BAD_INPUT, "prune.amount must be from 0 to below 1");
    if (prune_narrows(config) && !config->prune.hold)
        return error_set(error, DD_BAD_INPUT,
                         "prune.hold cannot be false with prune.type l1_struc, as the channels "
                         "that it removes are gone and cannot grow back");
    return true;
}

static const char *slice_label(const Slice *slice)
{
    return slice->scans[DOSE_LOW].path ? slice->scans[DOSE_LOW].path : "each phantom (data.size)";
}

static bool check_size(const Dataset *dataset, const Slice *slice, DdError *error)
{
    const Slice *first = dataset->splits[SPLIT_TRAIN].slices;
    int64_t patch = dataset->config.patch, side = min64(slice->rows, slice->cols);
    bool trained_whole = slice->split == SPLIT_TRAIN && !patch;
    if (side < DDNET_MIN_SIDE)
        error_format(error, DD_BAD_INPUT, "DDNet needs sides of at least %d", DDNET_MIN_SIDE);
    else if (slice->split == SPLIT_TRAIN && side < patch)
        error_format(error, DD_BAD_INPUT, "too small for data.patch = %ld", patch);
    else if (trained_whole &&
             (slice->rows % DDNET_SIDE_MULTIPLE || slice->cols % DDNET_SIDE_MULTIPLE))
        error_format(error, DD_BAD_INPUT,
                     "DDNet trains on whole slices only if their sides are multiples of %d; set "
                     "data.patch to train on crops",
                     DDNET_SIDE_MULTIPLE);
    else if (trained_whole && (slice->rows != first->rows || slice->cols != first->cols))
        error_format(error, DD_BAD_INPUT,
                     "whole training slices must be of one size, and %s is %ld x %ld; set "
                     "data.patch to train on crops",
                     slice_label(first), first->rows, first->cols);
    else
        return true;
    return error_prefix(error, "%s is %ld x %ld", slice_label(slice), slice->rows, slice->cols);
}

bool trainer_check_data(const DdDataConfig *config, const Dataset *data, DdError *error)
{
    enum { MAX_EPOCH_SAMPLES = 100 * 1000 * 1000 };
    Dataset as_configured = *data, *dataset = &as_configured;
    dataset->config = *config;
    for (size_t i = 0; i < dataset->count; i++)
        if (!check_size(dataset, &dataset->slices[i], error))
            return false;
    return sampler_epoch_size(dataset) <= MAX_EPOCH_SAMPLES ||
           error_set(error, DD_BAD_INPUT,
                     "an epoch would have %zu samples, over the limit of %d; lower "
                     "data.patches_per_slice",
                     sampler_epoch_size(dataset), MAX_EPOCH_SAMPLES);
}
