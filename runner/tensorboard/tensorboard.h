/* A run's settings, epochs and test scores as a log that TensorBoard reads. */
#ifndef RUNNER_TENSORBOARD_TENSORBOARD_H
#define RUNNER_TENSORBOARD_TENSORBOARD_H

#include "runner/store/sql.h"

/* Writes the run's own folder under `logdir`, replacing an earlier export of it, and returns that
 * folder's path, or NULL. */
char *tensorboard_export(sqlite3 *db, const char *id, const char *logdir, DdError *error);

#endif
