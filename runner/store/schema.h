/* The tables of results.db. docs/results.md describes them. */
#ifndef RUNNER_STORE_SCHEMA_H
#define RUNNER_STORE_SCHEMA_H

#include "runner/store/sql.h"

/* Fails, with DD_BAD_INPUT, on a database from a newer ddrun or from another program. */
bool schema_is_current(sqlite3 *db, bool *current, DdError *error);

/* Within a write transaction. Adds any missing table or setting's column. */
bool schema_update(sqlite3 *db, DdError *error);

#endif
