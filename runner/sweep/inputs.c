#include "runner/sweep/inputs.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "kernels/machine.h"
#include "runner/launch/job.h"
#include "runner/present/message.h"

struct OpenData {
    char *key; /* the settings that chose it */
    Dataset dataset;
    OpenData *next;
};

/* These apply to slices once they are read. Any other data setting may change which are. */
static const char *const APPLIED_LATER[] = {"data.normalize",         "data.window",  "data.patch",
                                            "data.patches_per_slice", "data.augment", NULL};

static char *data_key(const Spec *spec)
{
    char *key = text_copy("data");
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        if (strncmp(setting->key, "data.", strlen("data.")) != 0 ||
            words_find(APPLIED_LATER, setting->key) >= 0 || spec_is_idle(spec, setting->key))
            continue;
        char *value = value_to_text(json_object_get(spec->values, setting->key));
        char *longer = text_format("%s\n%s=%s", key, setting->key, value);
        free(value);
        free(key);
        key = longer;
    }
    return key;
}

static void say(void *said, DdSeverity severity, const char *text)
{
    char *line = text_format("%s: %s", severity == DD_WARNING ? "warning" : "note", text);
    if (!json_object_get(said, line))
        message_line("%s", line);
    json_object_set_new_nocheck(said, line, json_true());
    free(line);
}

static const Dataset *read_data(Inputs *inputs, const Spec *spec, DdError *error)
{
    char *key = data_key(spec);
    OpenData *open = inputs->data;
    while (open && strcmp(open->key, key) != 0)
        open = open->next;
    if (open) {
        free(key);
        return &open->dataset;
    }
    open = alloc_zeroed(1, sizeof *open);
    *open = (OpenData){.key = key, .next = inputs->data};
    inputs->data = open;
    DdConfig config = spec_config(spec);
    DdObserver observer = {.context = inputs->said, .message = say};
    return dataset_open(&open->dataset, &config.data, machine_usable_cores(), &observer, error)
               ? &open->dataset
               : NULL;
}

/* The weight files are read as a run reads them, but by the least trainer that has its model. */
static json_t *read_weights(const Spec *spec, DdError *error)
{
    static const char *const KEPT[] = {"model", "residual", "init", "vgg_weights", "loss.vgg"};
    json_t *fingerprints = NULL;
    json_t *kept = json_pack("{s:i, s:i, s:s, s:i, s:s}", "data.phantoms", 1, "data.size", 32,
                             "device", "cpu", "threads", 1, "loader", "doll");
    for (size_t i = 0; i < COUNT_OF(KEPT); i++)
        json_object_set(kept, KEPT[i], json_object_get(spec->values, KEPT[i]));
    Job job = {0};
    bool ok = spec_from_stored(&job.spec, kept, NULL, 0, error);
    for (size_t i = 0; i < COUNT_OF(KEPT); i++)
        if (!spec_is_idle(spec, KEPT[i]))
            json_object_set(job.spec.origins, KEPT[i], json_object_get(spec->origins, KEPT[i]));
    if (ok && job_plan(&job, error) && job_load_init(&job, error))
        fingerprints = json_pack("[s,s]", job.init_fingerprint, job.vgg_fingerprint);
    job_free(&job);
    json_decref(kept);
    return fingerprints;
}

static bool find_weights(Inputs *inputs, const Spec *spec, RunInputs *found, DdError *error)
{
    const char *init = spec_text(spec, "init"), *vgg = spec_text(spec, "vgg_weights");
    bool uses_vgg = !spec_is_idle(spec, "vgg_weights");
    found->init_fingerprint = found->vgg_fingerprint = "";
    if (!init && !uses_vgg)
        return true;
    char *key = text_format("%s\n%s\n%s", init ? init : "",
                            uses_vgg ? spec_text(spec, "model") : "", uses_vgg && vgg ? vgg : "");
    if (!json_object_get(inputs->weights, key))
        json_object_set_new_nocheck(inputs->weights, key, read_weights(spec, error));
    const json_t *fingerprints = json_object_get(inputs->weights, key);
    free(key);
    found->init_fingerprint = json_string_value(json_array_get(fingerprints, 0));
    found->vgg_fingerprint = json_string_value(json_array_get(fingerprints, 1));
    return fingerprints != NULL;
}

bool inputs_read(Inputs *inputs, const Spec *spec, RunInputs *found, DdError *error)
{
    if (!inputs->weights)
        *inputs = (Inputs){.weights = json_object(), .said = json_object()};
    return find_weights(inputs, spec, found, error) &&
           (found->data = read_data(inputs, spec, error)) != NULL;
}

void inputs_free(Inputs *inputs)
{
    for (OpenData *open = inputs->data, *next; open; open = next) {
        next = open->next;
        dataset_close(&open->dataset);
        free(open->key);
        free(open);
    }
    json_decref(inputs->weights);
    json_decref(inputs->said);
    *inputs = (Inputs){0};
}
