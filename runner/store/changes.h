/* Which runs have changed since they were imported. */
#ifndef RUNNER_STORE_CHANGES_H
#define RUNNER_STORE_CHANGES_H

#include "engine/support/file.h"
#include "runner/store/sql.h"

typedef struct {
    Listing stale;   /* the ids of the runs that have changed, or that are live */
    json_t *settled; /* [stamp, id, signature] of unchanged runs that were costly to check */
} Changes;

/* They must be freed even on failure. */
bool changes_find(sqlite3 *db, const char *results, Changes *changes, DdError *error);
void changes_free(Changes *changes);

/* Whether enough runs have settled to be worth a write. */
bool changes_are_worth_stamping(const Changes *changes);

/* Within a write transaction. From then on, a settled run costs one stat() of its folder, where it
 * cost a listing and a stat() of each journal. */
bool changes_stamp(sqlite3 *db, const Changes *changes, DdError *error);

#endif
