#include "runner/store/database.h"

#include <stdio.h>

#include "engine/support/alloc.h"
#include "runner/present/message.h"
#include "runner/store/import.h"
#include "runner/store/lock.h"
#include "runner/store/schema.h"

static const double QUERY_WAIT_SECONDS = 2;

static char *database_path(const char *results)
{
    return text_format("%s/results.db", results);
}

/* In SQLite's default rollback-journal mode, since WAL needs every client on one host. */
static sqlite3 *connect_to(const char *path, int flags, double wait_seconds)
{
    sqlite3 *db = NULL;
    sqlite3_open_v2(path, &db, flags, NULL); /* a failure shows at the first statement */
    sqlite3_busy_timeout(db, (int)(1000 * wait_seconds));
    return db;
}

/* Imports the run `only`, or if that is NULL, every run that needs it. */
static bool import_in_transaction(sqlite3 *db, const char *results, const char *only,
                                  DdError *error)
{
    Listing ids = {0};
    if (only)
        *ARRAY_PUSH(ids.names, ids.count) = text_copy(only);
    bool ok = sql_run(db, "BEGIN IMMEDIATE", error) && schema_update(db, error) &&
              (only || import_find_stale(db, results, &ids, error)) &&
              import_runs(db, results, &ids, error) && sql_run(db, "COMMIT", error);
    listing_free(&ids);
    return ok;
}

/* Closing rolls back what a failure leaves open. */
static bool import_into_file(const char *results, const char *only, double wait_seconds,
                             bool *damaged, DdError *error)
{
    char *path = database_path(results);
    sqlite3 *db = connect_to(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, wait_seconds);
    bool ok = (sqlite3_errcode(db) == SQLITE_OK || sql_fail(db, error)) &&
              import_in_transaction(db, results, only, error);
    *damaged = !ok && sql_found_damage(error);
    sqlite3_close(db);
    if (!ok)
        error_add_context(error, "%s", path);
    free(path);
    return ok;
}

static bool set_aside_damaged(const char *results)
{
    char *path = database_path(results), *aside = text_format("%s.damaged", path);
    bool moved = rename(path, aside) == 0;
    if (moved)
        message_warning("%s is damaged; keeping it as %s and building it again from the journals",
                        path, aside);
    free(aside);
    free(path);
    return moved;
}

static bool update_file(const char *results, const char *only, double wait_seconds, DdError *error)
{
    char *lock = text_format("%s/results.db.lock", results);
    bool ok = lock_acquire(lock, wait_seconds, error), damaged = false;
    if (ok) {
        ok = import_into_file(results, only, wait_seconds, &damaged, error) ||
             (damaged && set_aside_damaged(results) &&
              import_into_file(results, NULL, wait_seconds, &damaged, error));
        lock_release(lock);
    }
    free(lock);
    return ok;
}

bool database_import_run(const char *results, const char *id, double wait_seconds, DdError *error)
{
    return update_file(results, id, wait_seconds, error);
}

static sqlite3 *connect_read_only(const char *results, double wait_seconds)
{
    char *path = database_path(results);
    sqlite3 *db = connect_to(path, SQLITE_OPEN_READONLY, wait_seconds);
    free(path);
    return db;
}

static bool is_up_to_date(sqlite3 *db, const char *results)
{
    DdError ignored; /* whatever is wrong, updating mends it or reports it */
    Listing stale = {0};
    bool current = false;
    current = sqlite3_errcode(db) == SQLITE_OK && schema_is_current(db, &current, &ignored) &&
              current && import_find_stale(db, results, &stale, &ignored) && stale.count == 0;
    listing_free(&stale);
    return current;
}

/* Starts from the file if that can be read, which spares reading every journal. */
static sqlite3 *open_in_memory(const char *results, DdError *error)
{
    sqlite3 *memory = connect_to(":memory:", SQLITE_OPEN_READWRITE, 0),
            *file = connect_read_only(results, 0);
    sqlite3_backup *copy = sqlite3_errcode(file) == SQLITE_OK
                               ? sqlite3_backup_init(memory, "main", file, "main")
                               : NULL;
    if (copy) {
        sqlite3_backup_step(copy, -1);
        sqlite3_backup_finish(copy);
    }
    sqlite3_close(file);
    if (import_in_transaction(memory, results, NULL, error) &&
        sql_run(memory, "PRAGMA query_only = 1", error))
        return memory;
    sqlite3_close(memory);
    return NULL;
}

sqlite3 *database_open(const char *results, DdError *error)
{
    char *path = database_path(results), *runs = text_format("%s/runs", results);
    bool in_use = file_exists(path) || file_exists(runs);
    free(runs);
    free(path);
    if (!in_use) /* asking about runs creates nothing */
        return open_in_memory(results, error);

    sqlite3 *db = connect_read_only(results, QUERY_WAIT_SECONDS);
    if (is_up_to_date(db, results))
        return db;
    sqlite3_close(db);
    DdError obstacle;
    if (update_file(results, NULL, QUERY_WAIT_SECONDS, &obstacle))
        return connect_read_only(results, 5 * QUERY_WAIT_SECONDS);
    if (obstacle.status == DD_BAD_INPUT) {
        *error = obstacle;
        return NULL;
    }
    message_note("%s; answering from the journals", obstacle.message);
    return open_in_memory(results, error);
}
