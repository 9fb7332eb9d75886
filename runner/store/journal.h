/* A journal: one writer's file of checksummed JSON records, a line each. Journals are the truth
 * about runs; docs/formats.md has the layout. */
#ifndef RUNNER_STORE_JOURNAL_H
#define RUNNER_STORE_JOURNAL_H

#include <jansson.h>

#include "engine/engine.h"

#define JOURNAL_SUFFIX ".journal"
enum { MAX_JOURNAL_BYTES = 1 << 30 };

typedef struct {
    char *path;
    int descriptor;
    bool torn; /* a failed write left part of a line */
} Journal;

typedef enum { JOURNAL_CREATED, JOURNAL_TAKEN, JOURNAL_FAILED } JournalClaim;

/* The file appears whole with its first record, or not at all. Of several processes that try one
 * path, on any hosts, one succeeds. Adds `format` and `owner` to the record, and takes it over. */
JournalClaim journal_create(Journal *journal, const char *path, json_t *first, DdError *error);

/* Returns once the record is on disk. Adds its `time`, and takes it over. */
bool journal_append(Journal *journal, json_t *record, DdError *error);

void journal_close(Journal *journal);

/* An array of the sound records, or NULL. A torn last record is ignored; damage elsewhere is
 * skipped with a warning. */
json_t *journal_read(const char *path, DdError *error);

#endif
