#include "runner/store/schema.h"

#include "engine/support/alloc.h"
#include "runner/spec/settings.h"

/* The application id spells "DDRN". */
#define APPLICATION_ID 1145328206
#define SCHEMA_VERSION 1
#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)

#define METRICS(prefix)                                                                          \
    prefix "mse REAL, " prefix "psnr REAL, " prefix "ssim REAL, " prefix "ms_ssim REAL, " prefix \
           "ms_ssim_2dnet REAL, " prefix "rmse_hu REAL"

#define ENVIRONMENT                                                                           \
    "host TEXT, device_name TEXT, device_used TEXT, threads_used INTEGER, loader_used TEXT, " \
    "precision_used TEXT, "                                                                   \
    "version TEXT, git_commit TEXT, libraries TEXT"

// clang-format off
static const char TABLES[] =
    "CREATE TABLE IF NOT EXISTS runs ("
    "id TEXT PRIMARY KEY, name TEXT, status TEXT, reason TEXT, dir TEXT, started_at TEXT, "
    "ended_at TEXT, seconds REAL, epochs_done INTEGER, parameters INTEGER, sparsity REAL, "
    METRICS("test_") ", " METRICS("input_") ", " ENVIRONMENT ", "
    "pruned_sparsity REAL, pruned_val_loss REAL, " METRICS("pruned_val_") ", "
    "identity TEXT, data_fingerprint TEXT, init_fingerprint TEXT, vgg_fingerprint TEXT);"

    "CREATE TABLE IF NOT EXISTS epochs ("
    "run_id TEXT NOT NULL, epoch INTEGER NOT NULL, phase TEXT, lr REAL, train_loss REAL, "
    "train_mse REAL, train_ms_ssim_2dnet REAL, train_vgg REAL, val_loss REAL, " METRICS("val_") ", "
    "val_images INTEGER, sparsity REAL, flops REAL, train_seconds REAL, val_seconds REAL, "
    "data_wait_seconds REAL, images_per_second REAL, peak_bytes INTEGER, loss_scale REAL, "
    "skipped_steps INTEGER, PRIMARY KEY (run_id, epoch));"

    "CREATE TABLE IF NOT EXISTS scores ("
    "run_id TEXT NOT NULL, file TEXT NOT NULL, " METRICS("") ", " METRICS("input_") ");"
    "CREATE INDEX IF NOT EXISTS scores_by_run ON scores (run_id);"

    "CREATE TABLE IF NOT EXISTS attempts ("
    "run_id TEXT NOT NULL, attempt INTEGER NOT NULL, status TEXT, reason TEXT, started_at TEXT, "
    "ended_at TEXT, from_epoch INTEGER, from_step INTEGER, " ENVIRONMENT ", "
    "PRIMARY KEY (run_id, attempt));"

    "CREATE TABLE IF NOT EXISTS timings ("
    "run_id TEXT NOT NULL, phase TEXT NOT NULL, kernel TEXT NOT NULL, calls INTEGER, "
    "seconds REAL, flops REAL, PRIMARY KEY (run_id, phase, kernel));"

    "CREATE TABLE IF NOT EXISTS layers ("
    "run_id TEXT NOT NULL, layer TEXT NOT NULL, inputs INTEGER, outputs INTEGER, "
    "dense_inputs INTEGER, dense_outputs INTEGER, weights INTEGER, nonzero INTEGER, "
    "sparsity REAL, PRIMARY KEY (run_id, layer));"

    "CREATE TABLE IF NOT EXISTS imports (run_id TEXT PRIMARY KEY, signature TEXT);"

    "PRAGMA application_id = " TEXT_OF(APPLICATION_ID) ";"
    "PRAGMA user_version = " TEXT_OF(SCHEMA_VERSION) ";";
// clang-format on

/* Finds the settings that have no column, and adds those if `add` is set. */
static bool visit_missing_settings(sqlite3 *db, bool add, bool *none_missing, DdError *error)
{
    static const char *const TYPES[] = {
        [TYPE_TEXT] = "TEXT", [TYPE_PATH] = "TEXT",    [TYPE_INTEGER] = "INTEGER",
        [TYPE_REAL] = "REAL", [TYPE_BOOL] = "INTEGER", [TYPE_CHOICE] = "TEXT",
        [TYPE_RANGE] = "TEXT"};
    Table existing;
    bool ok = sql_query(db, "SELECT * FROM runs LIMIT 0", NULL, &existing, error);
    *none_missing = true;
    for (const Setting *setting = SETTINGS; ok && setting->key; setting++) {
        char *column = setting_column(setting);
        bool missing = !setting->legacy && table_column(&existing, column) < 0;
        *none_missing &= !missing;
        char *sql =
            text_format("ALTER TABLE runs ADD COLUMN \"%s\" %s", column, TYPES[setting->type]);
        ok = !(missing && add) || sql_run(db, sql, error);
        free(sql);
        free(column);
    }
    table_free(&existing);
    return ok;
}

bool schema_is_current(sqlite3 *db, bool *current, DdError *error)
{
    Table facts;
    bool ok = sql_query(
        db,
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) AS objects "
        "FROM pragma_user_version, pragma_application_id",
        NULL, &facts, error);
    json_int_t version = json_integer_value(table_get(&facts, 0, "user_version"));
    bool ours = json_integer_value(table_get(&facts, 0, "application_id")) == APPLICATION_ID;
    bool empty = json_integer_value(table_get(&facts, 0, "objects")) == 0;
    table_free(&facts);
    *current = false;
    if (ok && !ours && !empty)
        return error_set(error, DD_BAD_INPUT,
                         "it is another program's database; choose another --results folder");
    if (ok && version > SCHEMA_VERSION)
        return error_set(error, DD_BAD_INPUT, "database format %lld needs a newer ddrun", version);
    return ok && (version < SCHEMA_VERSION || visit_missing_settings(db, false, current, error));
}

bool schema_update(sqlite3 *db, DdError *error)
{
    bool current;
    if (!schema_is_current(db, &current, error))
        return false;
    /* Importing every run again fills the new columns. */
    return current ||
           (sql_run(db, TABLES, error) && visit_missing_settings(db, true, &current, error) &&
            sql_run(db, "DELETE FROM imports", error));
}
