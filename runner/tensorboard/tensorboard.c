#include "runner/tensorboard/tensorboard.h"

#include <ctype.h>
#include <string.h>

#include "engine/support/alloc.h"
#include "engine/support/text.h"
#include "runner/spec/settings.h"
#include "runner/spec/words.h"
#include "runner/tensorboard/events.h"

/* Columns of `runs` that hold final scores. */
static const char *const SCORE_PREFIXES[] = {"test_", "input_", "pruned_"};

static double number_at(const Table *table, size_t row, const char *column)
{
    return json_number_value(table_get(table, row, column));
}

/* TensorBoard groups charts by what comes before a slash, so val_psnr becomes val/psnr. */
static void add_scalar(Bytes *log, double time, int64_t step, const char *column,
                       const json_t *value)
{
    static const char *const GROUPS[] = {"train", "val", "test", "input", "pruned", NULL};
    char *tag = text_copy(column), *bar = strchr(tag, '_');
    if (bar) {
        *bar = '\0';
        *bar = words_find(GROUPS, tag) >= 0 ? '/' : '_';
    }
    if (json_is_number(value))
        events_add_scalar(log, time, step, tag, json_number_value(value));
    free(tag);
}

static json_t *settings_of(const Table *run)
{
    json_t *settings = json_object();
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        char *column = setting_column(setting);
        json_t *value = table_get(run, 0, column);
        if (json_is_integer(value) && setting->type == TYPE_BOOL)
            json_object_set_new(settings, setting->key, json_boolean(json_integer_value(value)));
        else if (json_is_number(value) || json_is_string(value))
            json_object_set(settings, setting->key, value);
        free(column);
    }
    return settings;
}

static SessionStatus status_of(const Table *run)
{
    const json_t *status = table_get(run, 0, "status");
    if (value_is_word(status, "running") || value_is_word(status, "queued"))
        return SESSION_RUNNING;
    return value_is_word(status, "finished") ? SESSION_SUCCESS : SESSION_FAILURE;
}

/* The clock runs only while the run trains and validates, so that TensorBoard's relative time
 * compares runs fairly, however long they were queued or stopped. */
static Bytes make_log(const Table *run, const Table *epochs)
{
    Bytes log = {0};
    double time = number_at(run, 0, "unix_start");
    int64_t step = 0;
    json_t *settings = settings_of(run), *name;
    size_t column;
    events_begin(&log, time);
    events_add_hyperparameters(&log, time, settings);
    json_decref(settings);
    for (size_t row = 0; row < json_array_size(epochs->rows); row++) {
        step = (int64_t)number_at(epochs, row, "epoch");
        time += number_at(epochs, row, "train_seconds") + number_at(epochs, row, "val_seconds");
        json_array_foreach (epochs->columns, column, name)
            if (!value_is_word(name, "epoch"))
                add_scalar(&log, time, step, json_string_value(name),
                           json_array_get(json_array_get(epochs->rows, row), column));
    }
    json_array_foreach (run->columns, column, name)
        for (size_t i = 0; i < COUNT_OF(SCORE_PREFIXES); i++) {
            const char *text = json_string_value(name);
            if (text_starts_with(text, SCORE_PREFIXES[i]))
                add_scalar(&log, time, *text == 'p' ? (int64_t)number_at(run, 0, "epochs") : step,
                           text, table_get(run, 0, text));
        }
    events_add_status(&log, time, status_of(run));
    return log;
}

/* A name is any text, and this must be one plain folder. */
static char *folder_of(const Table *run, const char *id, const char *logdir)
{
    char *name = value_to_text(table_get(run, 0, "name")),
         *label = text_format("%.80s-%s", name, id);
    for (char *c = label; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == label || !strchr("-.=,", *c)))
            *c = '_';
    char *folder = text_format("%s/%s", logdir, label);
    free(label);
    free(name);
    return folder;
}

char *tensorboard_export(sqlite3 *db, const char *id, const char *logdir, DdError *error)
{
    static const char RUN[] = "SELECT *, round((julianday(started_at) - 2440587.5) * 86400, 3) AS "
                              "unix_start FROM runs WHERE id = ?";
    Table run = {0}, epochs = {0};
    bool ok = sql_query(db, RUN, json_pack("[s]", id), &run, error) &&
              sql_query(db, "SELECT * FROM epochs WHERE run_id = ? ORDER BY epoch",
                        json_pack("[s]", id), &epochs, error);
    char *folder = ok ? folder_of(&run, id, logdir) : NULL;
    if (ok) {
        /* W&B reads the time and the host from a name of this form. */
        char *path = text_format("%s/events.out.tfevents.%.0f.ddrun", folder,
                                 number_at(&run, 0, "unix_start"));
        Bytes log = make_log(&run, &epochs);
        ok = folder_create(folder, error) && file_replace(path, NULL, &log, error);
        free(log.data);
        free(path);
    }
    table_free(&run);
    table_free(&epochs);
    if (!ok)
        free(folder);
    return ok ? folder : NULL;
}
