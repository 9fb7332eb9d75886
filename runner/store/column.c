#include "runner/store/column.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "runner/spec/suggest.h"
#include "runner/store/schema.h"

#define TOTAL(name)         \
    {                       \
        name, "total_" name \
    }
#define LATEST(name)                                                                             \
    {                                                                                            \
        name, "(SELECT " name " FROM epochs WHERE run_id = runs.id ORDER BY epoch DESC LIMIT 1)" \
    }
#define OF_METRIC(name)                                  \
    LATEST("val_" name),                                 \
    {                                                    \
        "gain_" name, "(test_" name " - input_" name ")" \
    }

static const struct {
    const char *name, *sql;
} DERIVED[] = {
    {"epoch_seconds", "(seconds / epochs_done)"},
    {"images_per_second", "mean_images_per_second"},
    {"peak_bytes", "max_peak_bytes"},
    TOTAL("train_seconds"),
    TOTAL("val_seconds"),
    TOTAL("data_wait_seconds"),
    TOTAL("comm_seconds"),
    TOTAL("flops"),
    TOTAL("skipped_steps"),
    LATEST("train_loss"),
    LATEST("val_loss"),
    OF_METRIC("mse"),
    OF_METRIC("psnr"),
    OF_METRIC("ssim"),
    OF_METRIC("ms_ssim"),
    OF_METRIC("ms_ssim_2dnet"),
    OF_METRIC("rmse_hu"),
};

static const Setting *setting_of_column(const char *column)
{
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        char *its = setting_column(setting);
        bool same = strcmp(its, column) == 0;
        free(its);
        if (same)
            return setting;
    }
    return NULL;
}

static bool take_declared(const char *prefix, const char *name, const json_t *declared,
                          Column *column)
{
    int length = snprintf(column->name, sizeof column->name, "%s%s", prefix, name);
    const char *type = json_string_value(json_object_get(declared, column->name));
    if (!type || length >= COLUMN_NAME_SIZE)
        return false;
    sqlite3_snprintf(sizeof column->sql, column->sql, "runs.\"%w\"", column->name);
    column->numeric = strcmp(type, "TEXT") != 0;
    column->setting = setting_of_column(column->name);
    return true;
}

static bool take_derived(const char *name, Column *column)
{
    for (size_t i = 0; i < COUNT_OF(DERIVED); i++) {
        if (strcmp(DERIVED[i].name, name) != 0)
            continue;
        snprintf(column->name, sizeof column->name, "%s", name);
        snprintf(column->sql, sizeof column->sql, "%s", DERIVED[i].sql);
        column->numeric = true;
        return true;
    }
    return false;
}

static bool complain(const char *key, const json_t *declared, DdError *error)
{
    Suggestion suggestion = {.typed = key};
    const char *name;
    json_t *type;
    json_object_foreach ((json_t *)declared, name, type)
        suggest_consider(&suggestion, name);
    for (size_t i = 0; i < COUNT_OF(DERIVED); i++)
        suggest_consider(&suggestion, DERIVED[i].name);
    return error_set(error, DD_BAD_INPUT, "runs have no column '%.200s'%s", key, suggestion.hint);
}

bool column_find(const char *key, const json_t *declared, Column *column, DdError *error)
{
    *column = (Column){0};
    json_t *own = declared ? NULL : schema_columns(SCHEMA_RUNS);
    declared = declared ? declared : own;
    const Setting *setting = setting_find(strcmp(key, "enable_gr") == 0 ? "gr_mode" : key);
    char *name = text_copy(setting ? setting->key : strcmp(key, "tag") == 0 ? "tags" : key);
    for (char *dot = name; (dot = strchr(dot, '.'));)
        *dot = '_';
    bool ok = take_declared("", name, declared, column) || take_derived(name, column) ||
              take_declared("test_", name, declared, column) || complain(key, declared, error);
    free(name);
    json_decref(own);
    return ok;
}
