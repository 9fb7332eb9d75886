/* Taking runs from another results folder. Nothing here is ever overwritten, and taking a run twice
 * changes nothing. */
#ifndef RUNNER_STORE_MERGE_H
#define RUNNER_STORE_MERGE_H

#include "runner/store/sql.h"

typedef struct {
    const char *results, *source;
    json_t *families; /* the ids of the runs here, by their part before any '-' */
    json_t *started;  /* by id: when each run that has rows here began */
} Merge;

/* It must be freed even on failure. */
bool merge_open(Merge *merge, sqlite3 *db, const char *results, const char *source, DdError *error);
void merge_free(Merge *merge);

typedef enum {
    MERGE_COPIED,
    MERGE_RENAMED, /* copied under another id, as its own has a different history here */
    MERGE_UPDATED, /* it was here, and has gained tags, notes or scores */
    MERGE_PRESENT,
    MERGE_LIVE, /* left, as its files may still change */
    MERGE_NO_RUN,
    MERGE_FAILED
} MergeOutcome;

/* With the first four outcomes, sets `id_here` to a copy of the run's id in this folder. */
MergeOutcome merge_run(Merge *merge, const char *id, char **id_here, DdError *error);

#endif
