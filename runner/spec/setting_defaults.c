/* Telling of each model's defaults, which are the engine's. */
#include <string.h>
#include <strings.h>

#include "engine/support/alloc.h"
#include "runner/spec/settings.h"

/* That of the first of the models. */
static char *default_text(const Setting *setting, ModelSet models)
{
    if (!setting->field || !models || strcmp(setting->key, "model") == 0)
        return text_copy(setting->fallback);
    DdConfig recipe = dd_config_for((DdModel)(ffs((int)models) - 1));
    json_t *value = setting_load(setting, &recipe);
    char *text = value_to_text(value);
    json_decref(value);
    return text;
}

/* The VGG models are told by how they differ from DDNet. */
bool setting_is_unusual(const Setting *setting, const json_t *value, ModelSet model)
{
    char *text = value_to_text(value),
         *usual = default_text(setting, model & FOR_DDNET ? FOR_DDNET : model);
    bool unusual = !json_is_null(value) && strcmp(text, usual) != 0;
    free(usual);
    free(text);
    return unusual;
}

/* Those of the models that have this default. */
static ModelSet models_with(const Setting *setting, const char *text, ModelSet models)
{
    ModelSet alike = 0;
    for (ModelSet model = 1; model <= models; model <<= 1) {
        char *its = model & models ? default_text(setting, model) : NULL;
        alike |= its && strcmp(its, text) == 0 ? model : 0;
        free(its);
    }
    return alike;
}

/* DDNet's default, or the only one, stands first and needs no names. */
char *setting_describe_default(const Setting *setting)
{
    ModelSet all = setting->models ? setting->models : FOR_ALL;
    char *description = text_copy("");
    for (ModelSet rest = all, alike; rest; rest &= ~alike) {
        char *text = default_text(setting, rest);
        alike = models_with(setting, text, rest);
        char *names = models_join(alike == all || alike & 1u << DD_MODEL_DDNET ? 0 : alike);
        char *longer = text_format("%s%s%s%s%s", description, *description ? "; " : "", names,
                                   *names ? ": " : "", text);
        free(names);
        free(text);
        free(description);
        description = longer;
    }
    return description;
}
