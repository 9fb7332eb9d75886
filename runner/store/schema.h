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

/* Totals are kept with each run, as adding up 10,000 runs' epochs is too slow for every query. */
#define SCHEMA_SUM_EPOCHS                                                                          \
    "UPDATE runs SET (total_train_seconds, total_val_seconds, total_data_wait_seconds, "           \
    "total_comm_seconds, total_flops, total_skipped_steps, mean_images_per_second, "               \
    "max_peak_bytes, max_jobs) = (SELECT sum(train_seconds), sum(val_seconds), "                   \
    "sum(data_wait_seconds), "                                                                     \
    "sum(comm_seconds), sum(flops), sum(skipped_steps), sum(images_per_second * train_seconds) / " \
    "sum(train_seconds), max(peak_bytes), max(jobs) FROM epochs WHERE run_id = runs.id)"

const char *schema_table_name(SchemaTable table);

/* An object of each column's declaration by its name, in order. */
json_t *schema_columns(SchemaTable table);

/* Reorders an object by column, so that what version 2 had keeps its place, for scripts that count.
 */
void schema_put_later_settings_last(json_t *columns);

/* Fails, with DD_BAD_INPUT, on a database from a newer ddrun or from another program. */
bool schema_is_current(sqlite3 *db, bool *current, DdError *error);

/* Within a write transaction. Adds any missing table or column, and drops nothing. */
bool schema_update(sqlite3 *db, DdError *error);

#endif
