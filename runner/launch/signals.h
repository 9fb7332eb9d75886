/* Turning the signals that ask a process to end into a request to stop at the next step. */
#ifndef RUNNER_LAUNCH_SIGNALS_H
#define RUNNER_LAUNCH_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

void signals_catch(void);

/* Such as "SIGTERM", or NULL if none has come. */
const char *signals_received(void);

/* A DdObserver's `should_stop`. */
bool signals_observe(void *context);

/* Those that signals_catch catches. */
sigset_t signals_that_stop(void);

#endif
