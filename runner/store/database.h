/* results.db, kept up to date from the journals. Nothing is lost if it is locked, damaged or
 * deleted. */
#ifndef RUNNER_STORE_DATABASE_H
#define RUNNER_STORE_DATABASE_H

#include "runner/store/sql.h"

/* A read-only connection with every run in it, or NULL. If the file cannot be brought up to date,
 * this is a copy in memory that has been. Close it with sqlite3_close. */
sqlite3 *database_open(const char *results, DdError *error);

/* The same with only this run, in memory. It never touches the file, so Slurm jobs may use it. */
sqlite3 *database_of_run(const char *results, const char *id, DdError *error);

/* Imports one run, giving up if others keep the database for longer than `wait_seconds`. */
bool database_import_run(const char *results, const char *id, double wait_seconds, DdError *error);

/* Deletes a run's rows. They come back if its folder is still there. */
bool database_forget_run(const char *results, const char *id, DdError *error);

#endif
