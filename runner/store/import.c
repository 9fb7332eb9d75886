#include "runner/store/import.h"

#include <string.h>

#include "engine/support/alloc.h"
#include "runner/present/message.h"
#include "runner/spec/settings.h"
#include "runner/store/history.h"
#include "runner/store/results.h"

enum { RUNS, EPOCHS, SCORES, ATTEMPTS, TIMINGS, LAYERS, IMPORTS, TABLE_COUNT };

static const char *const TABLE_NAMES[TABLE_COUNT] = {"runs",    "epochs", "scores", "attempts",
                                                     "timings", "layers", "imports"};

typedef struct {
    Table layout; /* only its columns */
    sqlite3_stmt *erase, *insert;
} Writer;

bool import_find_stale(sqlite3 *db, const char *results, Listing *stale, DdError *error)
{
    *stale = (Listing){0};
    char *runs = results_run_dir(results, "");
    Listing ids = {0};
    Table imported = {0};
    bool ok = (!file_exists(runs) || folder_list(runs, &ids, error)) &&
              sql_query(db, "SELECT run_id, signature FROM imports", NULL, &imported, error);
    json_t *signatures = json_object();
    for (size_t i = 0; i < json_array_size(imported.rows); i++)
        json_object_set(signatures, json_string_value(table_get(&imported, i, "run_id")),
                        table_get(&imported, i, "signature"));
    for (size_t i = 0; ok && i < ids.count; i++) {
        char *dir = results_run_dir(results, ids.names[i]), signature[DD_FINGERPRINT_SIZE];
        history_signature(dir, signature);
        if (folder_exists(dir) && strcmp(field_text(signatures, ids.names[i]), signature) != 0)
            *ARRAY_PUSH(stale->names, stale->count) = text_copy(ids.names[i]);
        free(dir);
    }
    json_decref(signatures);
    table_free(&imported);
    listing_free(&ids);
    free(runs);
    return ok;
}

static bool writer_open(sqlite3 *db, int table, Writer *writer, DdError *error)
{
    const char *name = TABLE_NAMES[table];
    char *select = text_format("SELECT * FROM %s LIMIT 0", name);
    bool ok = sql_query(db, select, NULL, &writer->layout, error);
    size_t columns = json_array_size(writer->layout.columns);
    char *marks = alloc_zeroed(2 * columns + 1, 1);
    for (size_t i = 0; i + 1 < 2 * columns; i++)
        marks[i] = i % 2 ? ',' : '?';
    char *erase = text_format("DELETE FROM %s WHERE %s = ?", name, table == RUNS ? "id" : "run_id");
    char *insert = text_format("INSERT OR REPLACE INTO %s VALUES (%s)", name, marks);
    ok = ok && ((sqlite3_prepare_v2(db, erase, -1, &writer->erase, NULL) == SQLITE_OK &&
                 sqlite3_prepare_v2(db, insert, -1, &writer->insert, NULL) == SQLITE_OK) ||
                sql_fail(db, error));
    free(select);
    free(marks);
    free(erase);
    free(insert);
    return ok;
}

static bool execute(sqlite3_stmt *statement, DdError *error)
{
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK || sql_fail(sqlite3_db_handle(statement), error);
}

/* Replaces the run's rows. Each column takes the row's field of its name. */
static bool writer_replace(const Writer *writer, const json_t *id, const json_t *rows,
                           DdError *error)
{
    sql_bind(writer->erase, 1, id);
    bool ok = execute(writer->erase, error);
    for (size_t r = 0; ok && r < json_array_size(rows); r++) {
        for (size_t i = 0; i < json_array_size(writer->layout.columns); i++) {
            const char *column = json_string_value(json_array_get(writer->layout.columns, i));
            sql_bind(writer->insert, (int)i + 1,
                     strcmp(column, "run_id") == 0
                         ? id
                         : json_object_get(json_array_get(rows, r), column));
        }
        ok = execute(writer->insert, error);
    }
    return ok;
}

static json_t *run_row(const History *history, json_t *id, const char *dir)
{
    json_t *row = json_object(), *settings = json_object_get(history->start, "settings");
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        json_t *stored = json_object_get(settings, setting->key);
        char *column = setting_column(setting);
        json_object_set_new(row, column, stored ? json_incref(stored) : setting_default(setting));
        free(column);
    }
    json_object_update(row,
                       json_array_get(history->attempts, json_array_size(history->attempts) - 1));
    json_object_update(row, json_object_get(history->result, "values"));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(history->pruned, "values"), name, value) {
        char *column = text_format("pruned_%s", name);
        json_object_set(row, column, value);
        free(column);
    }
    if (history_is(history, "finished"))
        json_object_update_new(row, json_pack("{s:s, s:n}", "status", "finished", "reason"));
    json_object_set(row, "started_at",
                    json_object_get(json_array_get(history->attempts, 0), "started_at"));

    double seconds = 0;
    for (size_t i = 0; i < json_array_size(history->epochs); i++) {
        const json_t *epoch = json_array_get(history->epochs, i);
        seconds += json_number_value(json_object_get(epoch, "train_seconds")) +
                   json_number_value(json_object_get(epoch, "val_seconds"));
    }
    json_object_update_new(row, json_pack("{s:O, s:o, s:f, s:I}", "id", id, "dir",
                                          value_of_text(dir), "seconds", seconds, "epochs_done",
                                          (json_int_t)json_array_size(history->epochs)));
    return row;
}

static bool import_run(const Writer writers[], const char *results, const char *name,
                       DdError *error)
{
    char *dir = results_run_dir(results, name), signature[DD_FINGERPRINT_SIZE];
    history_signature(dir, signature); /* first, so that a record added meanwhile is not missed */
    History history;
    DdError unreadable;
    json_t *id = value_of_text(name);
    bool ok = true;
    if (!history_read(dir, &history, &unreadable)) {
        message_warning("%s", unreadable.message);
    } else {
        if (history.latest_attempt && !history.start)
            message_warning("%s: left out, as its journal's first record is damaged; repeating its "
                            "command restores it",
                            dir);
        /* A live run can die without its journal changing, so it is looked at every time. */
        json_t *seen =
            json_pack("[{s:s?}]", "signature", history_is(&history, "running") ? NULL : signature);
        json_t *run = history.start ? json_pack("[o]", run_row(&history, id, dir)) : NULL;
        const json_t *rows[TABLE_COUNT] = {run,
                                           history.epochs,
                                           json_object_get(history.result, "scores"),
                                           history.attempts,
                                           history.timings,
                                           history.layers,
                                           seen};
        for (int table = run ? RUNS : IMPORTS; ok && table < TABLE_COUNT; table++)
            ok = writer_replace(&writers[table], id, rows[table], error);
        json_decref(run);
        json_decref(seen);
    }
    json_decref(id);
    history_free(&history);
    free(dir);
    return ok;
}

bool import_runs(sqlite3 *db, const char *results, const Listing *ids, DdError *error)
{
    Writer writers[TABLE_COUNT] = {0};
    bool ok = true;
    for (int table = 0; ok && table < TABLE_COUNT; table++)
        ok = writer_open(db, table, &writers[table], error);
    for (size_t i = 0; ok && i < ids->count; i++)
        ok = import_run(writers, results, ids->names[i], error);
    for (int table = 0; table < TABLE_COUNT; table++) {
        table_free(&writers[table].layout);
        sqlite3_finalize(writers[table].erase);
        sqlite3_finalize(writers[table].insert);
    }
    return ok;
}
