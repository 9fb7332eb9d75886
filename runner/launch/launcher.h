/* `ranks: N` with no launcher: this process becomes one. Unlike mpirun, it binds no rank to a core,
 * and lets a checkpoint finish after a signal. */
#ifndef RUNNER_LAUNCH_LAUNCHER_H
#define RUNNER_LAUNCH_LAUNCHER_H

#include <jansson.h>

#include "engine/support/error.h"

enum { MAX_LOCAL_RANKS = 256 };

/* In a rank's environment: their number, and a folder that lasts as long as they do. */
#define LAUNCHER_RANKS_VARIABLE "DDRUN_LAUNCHER_RANKS"
#define LAUNCHER_FOLDER_VARIABLE "DDRUN_LAUNCHER_FOLDER"

/* Runs this program as each rank, with that array of words, and returns the job's exit status. Sets
 * the error only for what no rank has reported. */
int launcher_run(int ranks, const json_t *command, DdError *error);

/* In rank 0: tells our launcher, if it has one, which journal a rank's death would cut short. */
void launcher_note_journal(const char *path);

/* Records the end of an attempt for a rank 0 that cannot do so itself. Of several such records the
 * first counts. So does rank 0's own before any, unless that is a stop and this a failure. */
void launcher_record_end(const char *journal_path, const char *status, const char *reason);

#endif
