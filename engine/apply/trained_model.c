#include "engine/apply/trained_model.h"

#include <string.h>

#include "engine/formats/state_dict.h"
#include "engine/models/ddnet.h"
#include "engine/support/error.h"
#include "engine/support/fingerprint.h"
#include "engine/train/checkpoint.h"
#include "engine/train/weights.h"

static const char *stated(const TrainedModel *model, const char *key)
{
    const char *text = json_string_value(json_object_get(model->weights.metadata, key));
    return text ? text : "";
}

static bool read_either(const TrainedModel *model, const char *key, const char *first,
                        const char *second, bool *is_second, DdError *error)
{
    *is_second = strcmp(stated(model, key), second) == 0;
    return *is_second || strcmp(stated(model, key), first) == 0 ||
           error_set(error, DD_BAD_INPUT, "%s in its metadata must be %s or %s", key, first,
                     second);
}

static bool read_window(const TrainedModel *model, double window[2], DdError *error)
{
    json_t *ends = json_loads(stated(model, "data.window"), 0, NULL);
    bool ok = json_unpack(ends, "[FF!]", &window[0], &window[1]) == 0 && window[0] < window[1];
    json_decref(ends);
    return ok ||
           error_set(error, DD_BAD_INPUT, "data.window in its metadata must be two rising numbers");
}

static bool read_settings(TrainedModel *model, DdError *error)
{
    model->has_settings = json_object_get(model->weights.metadata, "ddrun_export") != NULL;
    if (!model->has_settings)
        return true;
    if (strcmp(stated(model, "ddrun_export"), EXPORT_VERSION) != 0 ||
        strcmp(stated(model, "network"), "ddnet") != 0)
        return error_set(error, DD_BAD_INPUT, "this export needs a newer ddrun");
    DdConfig *config = &model->config;
    bool running, windowed;
    if (!read_either(model, "residual", "false", "true", &config->residual, error) ||
        !read_either(model, "eval_stats", "slice", "running", &running, error) ||
        !read_either(model, "data.normalize", "slice", "window", &windowed, error))
        return false;
    config->eval_stats = running ? DD_STATS_RUNNING : DD_STATS_SLICE;
    config->data.normalize = windowed ? DD_NORMALIZE_WINDOW : DD_NORMALIZE_SLICE;
    return !windowed || read_window(model, config->data.window, error);
}

static bool check_weights(TrainedModel *model, DdError *error)
{
    State layers = {0};
    Graph graph = graph_create(&layers);
    Shape image = {1, 1, DDNET_MIN_SIDE, DDNET_MIN_SIDE, 1};
    ddnet(&graph, graph_value(&graph, DTYPE_F32, image), NORM_RUNNING, model->config.residual);
    bool ok = weights_fit(&layers, &model->weights, error);
    graph_free(&graph);
    state_free(&layers);
    return ok;
}

static bool read_run(TrainedModel *model, const char *dir, DdWeights which, DdError *error)
{
    if (!checkpoint_read_model(dir, which, &model->weights, error))
        return false;
    Bytes exported = safetensors_encode(&model->weights, 0);
    fingerprint_of(exported.data, exported.size, model->fingerprint);
    free(exported.data);
    return true;
}

bool trained_model_read(TrainedModel *model, const char *path, DdWeights which, DdError *error)
{
    *model = (TrainedModel){.config = dd_config_default()};
    if (folder_exists(path) ? !read_run(model, path, which, error)
                            : !state_dict_read(path, &model->weights, model->fingerprint, error))
        return false;
    return (read_settings(model, error) && check_weights(model, error)) ||
           error_prefix(error, "%s", path);
}

void trained_model_free(TrainedModel *model)
{
    tensor_set_free(&model->weights);
}
