/* A private folder for a launcher's sockets and shared memory. */
#ifndef RUNNER_LAUNCH_SESSION_H
#define RUNNER_LAUNCH_SESSION_H

#include "engine/support/error.h"

typedef struct {
    char *path;
    int lock;
} Session;

/* Also removes those that killed launchers have left. */
bool session_create(Session *session, DdError *error);
void session_remove(Session *session);

#endif
