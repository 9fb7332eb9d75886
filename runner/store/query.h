/* Choosing runs: one by what a user calls it, or many by filters. */
#ifndef RUNNER_STORE_QUERY_H
#define RUNNER_STORE_QUERY_H

#include "runner/store/sql.h"

/* The id that `word` stands for, or NULL. In order, it may be an id, `last`, a unique name, or a
 * unique prefix of an id. */
char *query_run_id(sqlite3 *db, const char *word, DdError *error);

/* The same, opening the database only for this. */
char *query_run_id_in(const char *results, const char *word, DdError *error);

/* The runs that pass every filter, such as "test_psnr>40", oldest first. `columns` is SQL. `rows`
 * must be freed even on failure. */
bool query_runs(sqlite3 *db, const char *columns, char *const filters[], int count, Table *rows,
                DdError *error);

#endif
