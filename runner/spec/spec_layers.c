/* Building a spec from its layers. */
#include <libgen.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"
#include "runner/spec/spec.h"
#include "runner/spec/yaml.h"

enum { MAX_BASES = 16 };

/* What one file, or the command line, sets. */
typedef Spec Layer;

static Layer layer_create(void)
{
    return (Layer){json_object(), json_object()};
}

void spec_free(Spec *spec)
{
    json_decref(spec->values);
    json_decref(spec->origins);
    *spec = (Spec){0};
}

static bool refuse_sweep(DdError *error)
{
    return error_set(error, DD_BAD_INPUT,
                     "sweeps are not available in this release; start each run by itself");
}

static bool is_section(const char *key)
{
    for (const Setting *setting = SETTINGS; setting->key; setting++)
        if (strncmp(setting->key, key, strlen(key)) == 0 && setting->key[strlen(key)] == '.')
            return true;
    return false;
}

static bool set_in_layer(Layer *layer, const char *key, const json_t *raw, const char *folder,
                         const char *origin, DdError *error)
{
    if (strcmp(key, "sweep") == 0 || strncmp(key, "sweep.", 6) == 0)
        return refuse_sweep(error);
    if (json_is_null(raw) && is_section(key)) /* all its keys are commented out */
        return true;
    const Setting *setting = setting_require(key, error);
    if (!setting)
        return false;
    const char *earlier = spec_origin(layer, setting->key);
    if (earlier)
        return error_set(error, DD_BAD_INPUT, "'%s' is given twice; it is also set at %s",
                         setting->key, earlier);
    json_t *value = setting_parse(setting, raw, folder, error);
    if (!value)
        return false;
    json_object_set_new(layer->values, setting->key, value);
    json_object_set_new(layer->origins, setting->key, value_of_text(origin));
    return true;
}

static bool has_value(const Layer *layer, const char *key)
{
    const json_t *value = json_object_get(layer->values, key);
    return value && !json_is_null(value);
}

/* Naming one source of data sets aside the other, if a lower layer named that. */
static bool choose_data(Spec *spec, const Layer *layer, DdError *error)
{
    bool dir = has_value(layer, "data.dir"), phantoms = has_value(layer, "data.phantoms");
    if (dir && phantoms)
        return error_set(error, DD_BAD_INPUT,
                         "%s: data.phantoms and data.dir (%s) cannot both be set",
                         spec_origin(layer, "data.phantoms"), spec_origin(layer, "data.dir"));
    if (dir || phantoms) {
        json_object_set_new(spec->values, dir ? "data.phantoms" : "data.dir", json_null());
        json_object_del(spec->origins, dir ? "data.phantoms" : "data.dir");
    }
    return true;
}

/* 2dnet's files give both a switch and a mode, and the switch decides. */
static void apply_graph_switch(const Spec *spec, Layer *layer)
{
    const json_t *enabled = json_object_get(layer->values, "enable_gr");
    bool was_off = value_is_word(json_object_get(spec->values, "gr_mode"), "none");
    if (!json_is_false(enabled) &&
        !(json_is_true(enabled) && was_off && !has_value(layer, "gr_mode")))
        return;
    json_object_set_new(layer->values, "gr_mode",
                        json_string(json_is_true(enabled) ? "reduce-overhead" : "none"));
    json_object_set(layer->origins, "gr_mode", json_object_get(layer->origins, "enable_gr"));
}

static bool apply_layer(Spec *spec, Layer *layer, DdError *error)
{
    if (!choose_data(spec, layer, error))
        return false;
    apply_graph_switch(spec, layer);
    json_object_update(spec->values, layer->values);
    json_object_update(spec->origins, layer->origins);
    return true;
}

static bool read_layer(Layer *layer, const char *path, DdError *error)
{
    YamlFile file;
    if (!yaml_read_file(path, &file, error))
        return false;
    char *copy = text_copy(path), *folder = realpath(dirname(copy), NULL);
    bool ok = true;
    for (const YamlEntry *entry = file.entries; ok && entry < file.entries + file.count; entry++) {
        char *origin = text_format("%s:%zu", path, entry->line);
        ok = set_in_layer(layer, entry->key, entry->raw, folder, origin, error) ||
             error_prefix(error, "%s", origin);
        free(origin);
    }
    free(folder);
    free(copy);
    yaml_file_free(&file);
    return ok;
}

static bool apply_file(Spec *spec, const char *path, int depth, DdError *error)
{
    Layer layer = layer_create();
    bool ok = read_layer(&layer, path, error);
    const char *base = spec_text(&layer, "base");
    if (ok && base && depth == MAX_BASES)
        ok = error_set(error, DD_BAD_INPUT,
                       "%s: base leads back to this file, or through more than %d others",
                       spec_origin(&layer, "base"), MAX_BASES);
    else if (ok && base && !file_exists(base))
        ok = error_set(error, DD_BAD_INPUT, "%s: base: %s: no such file",
                       spec_origin(&layer, "base"), base);
    else if (ok && base)
        ok = apply_file(spec, base, depth + 1, error);
    if (depth > 0) { /* a base's name is its own */
        json_object_del(layer.values, "name");
        json_object_del(layer.origins, "name");
    }
    ok = ok && apply_layer(spec, &layer, error);
    spec_free(&layer);
    return ok;
}

static bool set_override(Layer *layer, const char *override, DdError *error)
{
    const char *equals = strchr(override, '=');
    if (!equals)
        return error_set(error, DD_BAD_INPUT, "expected key=value");
    const char *text = equals + 1;
    if (strchr(text, ',') && !strchr("[\"'", *text))
        return error_set(error, DD_BAD_INPUT,
                         "commas make a sweep, and sweeps are not available in this release; write "
                         "a list as [a,b], and text with a comma as '\"a,b\"'");
    char *key = text_format("%.*s", (int)(equals - override), override);
    json_t *raw = yaml_read_value(text, error);
    bool ok = strcmp(key, "base") == 0
                  ? error_set(error, DD_BAD_INPUT, "base can be set only in a spec file")
                  : raw && set_in_layer(layer, key, raw, NULL, "command line", error);
    json_decref(raw);
    free(key);
    return ok;
}

static bool apply_overrides(Spec *spec, char *const overrides[], int count, DdError *error)
{
    Layer layer = layer_create();
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = set_override(&layer, overrides[i], error) ||
             error_prefix(error, "argument '%.200s'", overrides[i]);
    ok = ok && apply_layer(spec, &layer, error);
    spec_free(&layer);
    return ok;
}

static bool check_supported(const Spec *spec, DdError *error)
{
    bool ok = true;
    for (const Setting *setting = SETTINGS; ok && setting->key; setting++) {
        char *value = value_to_text(json_object_get(spec->values, setting->key));
        char *supported = words_join(setting->supported);
        const char *origin = spec_origin(spec, setting->key);
        if (*supported && words_find(setting->supported, value) < 0)
            ok = error_set(error, DD_BAD_INPUT,
                           "%s: %s: %s is not available in this release, only %s",
                           origin ? origin : "the stored run", setting->key, value, supported);
        free(supported);
        free(value);
    }
    return ok;
}

static Spec spec_of_defaults(void)
{
    Spec spec = layer_create();
    for (const Setting *setting = SETTINGS; setting->key; setting++)
        json_object_set_new(spec.values, setting->key, setting_default(setting));
    return spec;
}

static json_t *file_stem(const char *path)
{
    const char *slash = strrchr(path, '/');
    char *stem = text_copy(slash ? slash + 1 : path), *dot = strrchr(stem, '.');
    if (dot && dot > stem)
        *dot = '\0';
    json_t *value = value_of_text(stem);
    free(stem);
    return value;
}

static void default_by_model(Spec *spec)
{
    DdConfig usual = dd_config_for(spec_config(spec).model);
    if (!spec_origin(spec, "loss.ms_ssim"))
        json_object_set_new(spec->values, "loss.ms_ssim", json_real(usual.loss_ms_ssim));
    if (!spec_origin(spec, "loss.vgg"))
        json_object_set_new(spec->values, "loss.vgg", json_real(usual.loss_vgg));
}

bool spec_from_file(Spec *spec, const char *path, char *const overrides[], int count,
                    DdError *error)
{
    *spec = spec_of_defaults();
    if (!apply_file(spec, path, 0, error) || !apply_overrides(spec, overrides, count, error))
        return false;
    default_by_model(spec);
    if (!has_value(spec, "name"))
        json_object_set_new(spec->values, "name", file_stem(path));
    if (!check_supported(spec, error))
        return false;
    return has_value(spec, "data.dir") || has_value(spec, "data.phantoms") ||
           error_set(error, DD_BAD_INPUT,
                     "%s: has no data; add data.dir=FOLDER for your own pairs, or data.phantoms=32 "
                     "for simulated ones",
                     path);
}

bool spec_from_stored(Spec *spec, json_t *stored, char *const overrides[], int count,
                      DdError *error)
{
    *spec = spec_of_defaults();
    const char *key;
    json_t *value;
    json_object_foreach (stored, key, value)
        if (!setting_find(key))
            return error_set(error, DD_FAILED,
                             "the run has the setting '%s', which needs a newer ddrun", key);
    json_object_update(spec->values, stored);
    return apply_overrides(spec, overrides, count, error) && check_supported(spec, error);
}
