/* Copying runs from their journals into the database. Importing twice changes nothing. */
#ifndef RUNNER_STORE_IMPORT_H
#define RUNNER_STORE_IMPORT_H

#include "engine/support/file.h"
#include "runner/store/sql.h"

/* The ids of the runs that have changed since they were imported, or that are live. */
bool import_find_stale(sqlite3 *db, const char *results, Listing *stale, DdError *error);

/* Within a write transaction. A run whose journals cannot be read is left as it was, with a
 * warning. */
bool import_runs(sqlite3 *db, const char *results, const Listing *ids, DdError *error);

#endif
