/* Running Slurm's commands. ddrun does not link libslurm, whose ABI changes with each release. */
#ifndef RUNNER_SLURM_CLIENT_H
#define RUNNER_SLURM_CLIENT_H

#include "engine/engine.h"

typedef struct {
    const char *const *words; /* ends with NULL */
    const char *input;        /* for its standard input, or NULL */
    /* Beginnings of the names of variables to keep from it. NULL, or a list that ends with NULL. */
    const char *const *hidden;
    bool changes; /* it changes the queue, so it is given minutes, not seconds */
} SlurmCall;

/* What the command printed, or NULL if it failed or ran out of time. */
char *slurm_call(SlurmCall call, DdError *error);

/* The same for a command that changes the queue, and whose output does not matter. */
bool slurm_order(const char *const words[], const char *input, DdError *error);

typedef struct {
    char name[128];
    long max_array_tasks; /* 0 if arrays are turned off */
    long next_job;        /* the number that the next job will get */
    bool private_jobs;    /* other users' jobs are hidden */
} SlurmCluster;

bool slurm_cluster(SlurmCluster *cluster, DdError *error);

#endif
