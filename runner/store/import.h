/* Copying runs from their journals into the database. Importing twice changes nothing. */
#ifndef RUNNER_STORE_IMPORT_H
#define RUNNER_STORE_IMPORT_H

#include "engine/support/file.h"
#include "runner/store/sql.h"

/* Within a write transaction. A run whose journals cannot be read is left as it was, with a
 * warning. */
bool import_runs(sqlite3 *db, const char *results, const Listing *ids, DdError *error);

/* Within a write transaction. Deletes a run's rows from all of ddrun's tables. */
bool import_forget(sqlite3 *db, const char *id, DdError *error);

#endif
