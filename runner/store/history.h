/* What a run's journals add up to. */
#ifndef RUNNER_STORE_HISTORY_H
#define RUNNER_STORE_HISTORY_H

#include "runner/store/owner.h"

#include "engine/engine.h"

typedef struct {
    int latest_attempt; /* the highest number in use, or 0 */
    json_t *attempts;   /* an object for each, with the columns of the table `attempts` */
    json_t *start;      /* the first record of the latest attempt, or NULL if there is none */
    json_t *epochs;     /* an object for each finished epoch, in order */
    json_t *pruned;     /* the `pruned` record, or NULL until there is one */
    json_t *layers;     /* from that, or from a later `end` */
    json_t *end;        /* the last record of the latest attempt, or NULL while it runs */
    json_t *timings;    /* of the latest attempt that was profiled, or NULL */
    json_t *result;     /* the latest `end` record that says finished, or NULL */
    bool retrained;     /* whether training has begun again since that, to mend a checkpoint */
    OwnerState owner;   /* of an attempt that has no end */
} History;

/* A folder that does not exist gives an empty history. An attempt whose process is known to have
 * died is ended here as lost. The history must be freed even on failure. */
bool history_read(const char *dir, History *history, DdError *error);
void history_free(History *history);

/* "" if the run has never started. */
const char *history_status(const History *history);
bool history_is(const History *history, const char *status);

char *history_journal_path(const char *dir, int attempt);

/* Changes whenever any of the run's journals does, without reading them. */
void history_signature(const char *dir, char signature[DD_FINGERPRINT_SIZE]);

#endif
