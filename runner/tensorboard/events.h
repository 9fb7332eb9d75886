/* TensorBoard's event files: checksummed records, each an Event protocol buffer. The few messages
 * that are needed are encoded here, which spares every user the protobuf library. */
#ifndef RUNNER_TENSORBOARD_EVENTS_H
#define RUNNER_TENSORBOARD_EVENTS_H

#include <jansson.h>

#include "engine/support/file.h"

typedef enum { SESSION_UNKNOWN, SESSION_SUCCESS, SESSION_FAILURE, SESSION_RUNNING } SessionStatus;

/* Each appends to `log`, which starts from zeros and with events_begin. Times are Unix seconds. */
void events_begin(Bytes *log, double time);
void events_add_scalar(Bytes *log, double time, int64_t step, const char *tag, double value);

/* `settings` is an object of numbers, truth values and strings. */
void events_add_hyperparameters(Bytes *log, double time, json_t *settings);
void events_add_status(Bytes *log, double time, SessionStatus status);

#endif
