/* The tables of results.db. docs/results.md describes them. */
#ifndef RUNNER_STORE_SCHEMA_H
#define RUNNER_STORE_SCHEMA_H

#include "runner/store/sql.h"

typedef enum {
    SCHEMA_RUNS,
    SCHEMA_EPOCHS,
    SCHEMA_SCORES,
    SCHEMA_ATTEMPTS,
    SCHEMA_TIMINGS,
    SCHEMA_LAYERS,
    SCHEMA_TAGS,
    SCHEMA_NOTES,
    SCHEMA_EVALS,
    SCHEMA_EVAL_SCORES,
    SCHEMA_IMPORTS,
    SCHEMA_TABLE_COUNT
} SchemaTable;

const char *schema_table_name(SchemaTable table);

/* An object of each column's declaration by its name, in order. */
json_t *schema_columns(SchemaTable table);

/* Fails, with DD_BAD_INPUT, on a database from a newer ddrun or from another program. */
bool schema_is_current(sqlite3 *db, bool *current, DdError *error);

/* Within a write transaction. Adds any missing table or column, and drops nothing. */
bool schema_update(sqlite3 *db, DdError *error);

#endif
