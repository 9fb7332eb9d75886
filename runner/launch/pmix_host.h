/* A PMIx server in this process, for one job whose ranks are all on this machine. */
#ifndef RUNNER_LAUNCH_PMIX_HOST_H
#define RUNNER_LAUNCH_PMIX_HOST_H

#include "engine/support/error.h"

/* It keeps its files in `folder`, and starts threads, which inherit the caller's signal mask. */
bool pmix_host_open(int ranks, const char *folder, DdError *error);
void pmix_host_close(void);

/* This process's environment, and what makes a child that rank. Free it and each string. */
char **pmix_host_environment(int rank, DdError *error);

#endif
