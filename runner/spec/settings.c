#include "runner/spec/settings.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "runner/spec/suggest.h"

static bool is(const json_t *values, const char *key, const char *word)
{
    return value_is_word(json_object_get(values, key), word);
}

static double number(const json_t *values, const char *key)
{
    return json_number_value(json_object_get(values, key));
}

static const char *unless_expo(const json_t *values)
{
    return is(values, "schedule", "expo") ? NULL : "schedule is not expo";
}

static const char *unless_retraining(const json_t *values)
{
    return number(values, "retrain") > 0 ? NULL : "retrain is 0";
}

static const char *unless_amount_is_free(const json_t *values)
{
    return is(values, "prune.type", "2:4") ? "prune.type 2:4 always removes two weights of four"
                                           : unless_retraining(values);
}

static const char *unless_many_ranks(const json_t *values)
{
    return number(values, "ranks") > 1 ? NULL : "there is one rank";
}

static const char *unless_gpu(const json_t *values)
{
    bool idle = is(values, "device", "cpu") && !is(values, "gr_mode", "max-autotune");
    return idle ? "the CPU captures no graphs" : NULL;
}

static const char *unless_rounded(const json_t *values)
{
    return is(values, "device", "cpu") && is(values, "mp", "tf32") ? "the CPU has no tf32" : NULL;
}

static const char *unless_vgg(const json_t *values)
{
    return is(values, "model", "ddnet") ? "the model ddnet has no VGG loss" : NULL;
}

static const char *unless_vgg_counts(const json_t *values)
{
    return is(values, "model", "ddnet") || number(values, "loss.vgg") > 0 ? unless_vgg(values)
                                                                          : "loss.vgg is 0";
}

/* A folder's split is already in the data's fingerprint. */
static bool has_phantoms(const json_t *values)
{
    return number(values, "data.phantoms") > 0;
}

static const char *unless_phantoms(const json_t *values)
{
    return has_phantoms(values) ? NULL : "the data is not phantoms";
}

static const char *unless_windowed(const json_t *values)
{
    return is(values, "data.normalize", "window") ? NULL : "data.normalize is not window";
}

static const char *unless_patches(const json_t *values)
{
    return number(values, "data.patch") > 0 ? NULL : "data.patch is 0";
}

static const char *unless_submitted(const json_t *values)
{
    (void)values;
    return "the run is not submitted to Slurm";
}

static const char *no_compiler(const json_t *values)
{
    (void)values;
    return "ddrun has no PyTorch compiler to choose";
}

#define FIELD(name) .field = (1 + offsetof(DdConfig, name))
#define SLURM .outside_identity = true, .idle_because = unless_submitted
#define MAX_SEED 9007199254740991.0 /* the largest integer that every JSON reader keeps exact */

// clang-format off
const Setting SETTINGS[] = {
    {"name", TYPE_TEXT, "none", "A label for the run. By default, the spec file's name without its extension.",
     .outside_identity = true},
    {"base", TYPE_PATH, "none", "Another spec, or a list of them, whose settings this one inherits and may override.",
     .outside_identity = true},
    {"model", TYPE_CHOICE, "ddnet", "DDNet alone, or with a perceptual loss from that VGG.",
     .choices = {"ddnet", "vgg16", "vgg19"}, FIELD(model)},
    {"residual", TYPE_BOOL, "false",
     "Predict a correction to the input, starting from none. Short runs score far higher with it.",
     FIELD(residual)},
    {"init", TYPE_PATH, "none", "A state dict to start from, in place of random weights: safetensors, .pt or .pth.",
     .outside_identity = true},
    {"seed", TYPE_INTEGER, "0", "Decides the random weights, the order of samples, crops and flips.",
     0, MAX_SEED, FIELD(seed)},

    {"epochs", TYPE_INTEGER, "50", "Dense epochs. With 0, the starting weights are pruned at once, or only tested.",
     0, 1e6, FIELD(epochs)},
    {"batch_size", TYPE_INTEGER, "1", "Samples in a step, on each rank. An epoch's last batch may be smaller.",
     1, 65536, .alias = "batch", FIELD(batch_size)},
    {"lr", TYPE_REAL, "0.0001", "Adam's learning rate in the first epoch.",
     0, 1e38, FIELD(lr)},
    {"schedule", TYPE_CHOICE, "expo", "How the learning rate changes from epoch to epoch.",
     .choices = {"expo", "cos", "plateau", "constant"}, .synonyms = {{"platu", "plateau"}},
     .alias = "schedtype", FIELD(schedule)},
    {"decay", TYPE_REAL, "0.95", "The expo schedule multiplies the rate by this after each epoch.",
     0, 1, .alias = "dr", FIELD(decay), .idle_because = unless_expo},
    {"warmup_epochs", TYPE_INTEGER, "0", "Epoch e of the first W runs at e/(W+1) of its scheduled rate.",
     0, 1e6, FIELD(warmup_epochs)},
    {"lr_scaling", TYPE_CHOICE, "none", "Multiplies the rate by the number of ranks, or by its square root.",
     .choices = {"none", "linear", "sqrt"}, FIELD(lr_scaling), .idle_because = unless_many_ranks},
    {"loss.ms_ssim", TYPE_REAL, "0.1", "The weight of 1 - ms_ssim_2dnet in the loss, beside the MSE. By default 0.03 with vgg16, and 0.04 with vgg19.",
     0, 1e6, FIELD(loss_ms_ssim)},
    {"loss.vgg", TYPE_REAL, "0", "The weight of the VGG term in the loss. By default 0.05 with vgg16, and 0.04 with vgg19.",
     0, 1e6, FIELD(loss_vgg), .idle_because = unless_vgg},
    {"vgg_weights", TYPE_PATH, "none", "VGG's weights, as safetensors or .pth with torchvision's names. By default, those from ddrun fetch.",
     .outside_identity = true, .idle_because = unless_vgg_counts},
    {"eval_stats", TYPE_CHOICE, "slice",
     "What the norms use when scoring: each image's own statistics, or the running ones.",
     .choices = {"slice", "running"}, FIELD(eval_stats)},

    {"retrain", TYPE_INTEGER, "0", "Sparse epochs after pruning. With 0, nothing is pruned.",
     0, 1e6, FIELD(retrain)},
    {"prune.type", TYPE_CHOICE, "random_unstru", "Which weights pruning removes. Only l1_struc, which removes whole channels, saves work.",
     .choices = {"random_unstru", "mag", "mag_global", "l1_struc", "2:4"}, .alias = "prune_t",
     FIELD(prune.type), .idle_because = unless_retraining},
    {"prune.amount", TYPE_REAL, "0.5", "The share of weights that pruning removes; for l1_struc, of each layer's output channels.",
     0, 0.999999, .alias = "prune_amt", FIELD(prune.amount), .idle_because = unless_amount_is_free},
    {"prune.hold", TYPE_BOOL, "true", "Keep pruned weights at zero. With false they grow back, which l1_struc cannot do.",
     FIELD(prune.hold), .idle_because = unless_retraining},

    {"data.dir", TYPE_PATH, "none", "A folder of pairs in TIFF, PNG, DICOM or NIfTI: train, val and optionally test, each with LQ and HQ; or only LQ and HQ.",
     FIELD(data.dir), .outside_identity = true},
    {"data.phantoms", TYPE_INTEGER, "none",
     "Simulate this many training phantoms, and a quarter as many each for val and test.",
     1, 1e6, FIELD(data.phantoms)},
    {"data.size", TYPE_INTEGER, "256", "The side of a phantom, in pixels.",
     32, 2048, FIELD(data.size), .idle_because = unless_phantoms},
    {"data.seed", TYPE_INTEGER, "0", "Decides the phantoms, and how a folder with only LQ and HQ is split, so that seed never changes the data.",
     0, MAX_SEED, FIELD(data.seed), .identity_if = has_phantoms},
    {"data.normalize", TYPE_CHOICE, "slice",
     "Scale each image to 0..1 by its own minimum and maximum, or all by data.window.",
     .choices = {"slice", "window"}, FIELD(data.normalize)},
    {"data.window", TYPE_RANGE, "[-1024, 3071]", "The HU that become 0 and 1. Values outside are not clipped.",
     -1e9, 1e9, FIELD(data.window), .idle_because = unless_windowed},
    {"data.patch", TYPE_INTEGER, "0",
     "Train on random crops of this side, a multiple of 16 from 32 up. With 0, on whole slices.",
     0, 8192, FIELD(data.patch)},
    {"data.patches_per_slice", TYPE_INTEGER, "1", "Crops of each slice in an epoch.",
     1, 1e6, FIELD(data.patches_per_slice), .idle_because = unless_patches},
    {"data.augment", TYPE_BOOL, "false", "Flip training samples and turn them by right angles, at random.",
     FIELD(data.augment)},
    {"data.limit", TYPE_INTEGER, "none", "Use only the first N slices of each split.",
     1, 1e9, FIELD(data.limit), .outside_identity = true}, /* the data's fingerprint covers it */

    {"device", TYPE_CHOICE, "auto", "Where to compute. auto says which it chose and why.",
     .choices = {"auto", "cpu", "cuda"}, FIELD(device)},
    {"threads", TYPE_INTEGER, "auto", "CPU threads of each rank. auto is OMP_NUM_THREADS, or its share of the cores that it may use.",
     1, 1024, FIELD(threads)},
    {"ranks", TYPE_INTEGER, "1", "Processes that train together, each on its own GPU. Under a launcher or submit, the job's size.",
     1, 65536, FIELD(ranks)},
    {"sync_bn", TYPE_BOOL, "false", "The norms take their statistics from all the ranks' samples, and not each rank's from its own.",
     FIELD(sync_bn), .idle_because = unless_many_ranks},
    {"rank_timeout", TYPE_INTEGER, "600", "Seconds that a rank waits for the others before it ends the job.",
     2, 1e6, .outside_identity = true, .idle_because = unless_many_ranks},
    {"mp", TYPE_CHOICE, "false", "Mixed precision. false is strict fp32. On the CPU, bf16 and fp16 round as a GPU would, and are slower.",
     .choices = {"false", "tf32", "bf16", "fp16"}, .synonyms = {{"true", "fp16"}, {"fp32", "false"}},
     .alias = "amp", FIELD(mp), .idle_because = unless_rounded},
    {"gr_mode", TYPE_CHOICE, "reduce-overhead",
     "reduce-overhead replays a captured step on a GPU. max-autotune also times the kernels, on the CPU too, and keeps its choices. 2dnet's enable_gr: false means none.",
     .choices = {"none", "reduce-overhead", "max-autotune"}, .synonyms = {{"default", "reduce-overhead"}},
     FIELD(gr_mode), .idle_because = unless_gpu},
    {"loader", TYPE_CHOICE, "auto",
     "doll keeps all the data in the device's memory; stream reads ahead from disk; auto is doll if it fits.",
     .choices = {"auto", "doll", "stream"}, .synonyms = {{"true", "doll"}, {"false", "stream"}},
     .alias = "new_load", FIELD(loader)},
    {"workers", TYPE_INTEGER, "auto", "Threads of the stream loader. auto is half of threads, up to 8.",
     1, 256, .synonyms = {{"0", "auto"}}, .alias = "num_data_w", FIELD(workers), .outside_identity = true},
    {"checkpoint_minutes", TYPE_REAL, "10", "Within a long epoch, save a checkpoint this often.",
     0, 1e6, FIELD(checkpoint_minutes), .outside_identity = true},
    {"profile", TYPE_BOOL, "false", "Record the time by phase and by kernel, and a Chrome trace of the first steps.",
     .alias = "enable_profile", FIELD(profile), .outside_identity = true},

    {"slurm.partition", TYPE_TEXT, "none", "The Slurm partition.", SLURM},
    {"slurm.account", TYPE_TEXT, "none", "The Slurm account.", SLURM},
    {"slurm.time", TYPE_TEXT, "none", "The job's time limit.", SLURM},
    {"slurm.nodes", TYPE_INTEGER, "none", "Nodes for each run.", 1, 65536, SLURM},
    {"slurm.gpus_per_node", TYPE_INTEGER, "none", "GPUs on each node.", 0, 1024, SLURM},
    {"slurm.cpus_per_rank", TYPE_INTEGER, "none", "Cores for each rank. By default, threads if that is set.", 1, 1024, SLURM},
    {"slurm.memory", TYPE_TEXT, "none", "Memory on each node, as sbatch's --mem takes it.", SLURM},
    {"slurm.warning_seconds", TYPE_INTEGER, "120", "How long before its time limit a job saves a checkpoint and queues again.", 1, 65535, SLURM},
    {"slurm.container", TYPE_PATH, "none", "A container image to run inside.", SLURM},
    {"slurm.setup", TYPE_TEXT, "none", "Shell commands to run first.", SLURM},
    {"slurm.max_parallel", TYPE_INTEGER, "none", "The most runs at a time.", 1, 1e6, SLURM},
    {"slurm.extra", TYPE_TEXT, "none", "More options for sbatch.", SLURM},

    {"enable_gr", TYPE_BOOL, "true", "2dnet's switch: false means gr_mode: none.",
     .outside_identity = true, .legacy = true},
    {"gr_back", TYPE_TEXT, "none", "2dnet's choice of compiler. It has no effect.",
     .outside_identity = true, .legacy = true, .idle_because = no_compiler},
    {0},
};
// clang-format on

const Setting *setting_find(const char *key)
{
    for (const Setting *setting = SETTINGS; setting->key; setting++)
        if (strcmp(setting->key, key) == 0 || (setting->alias && strcmp(setting->alias, key) == 0))
            return setting;
    return NULL;
}

const Setting *setting_require(const char *key, DdError *error)
{
    const Setting *found = setting_find(key);
    if (found)
        return found;
    Suggestion suggestion = {.typed = key};
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        suggest_consider(&suggestion, setting->key);
        if (setting->alias)
            suggest_consider(&suggestion, setting->alias);
    }
    error_format(error, DD_BAD_INPUT, "unknown key '%s'%s", key,
                 suggestion.hint[0] ? suggestion.hint : " ('ddrun help settings' lists them)");
    return NULL;
}

char *setting_column(const Setting *setting)
{
    char *column = text_copy(setting->key);
    for (char *dot = column; (dot = strchr(dot, '.'));)
        *dot = '_';
    return column;
}
