/* What Slurm says of a job. Journals name one as {job, cluster, user}, where `job` is "12", or
 * "12_3" for a task of an array. */
#ifndef RUNNER_SLURM_QUEUE_H
#define RUNNER_SLURM_QUEUE_H

#include <jansson.h>
#include <stdbool.h>

typedef enum {
    SLURM_LIVE,
    SLURM_ENDED,
    SLURM_UNKNOWN /* Slurm is silent or absent, or the job is on another cluster, or hidden */
} SlurmFate;

typedef struct {
    SlurmFate fate;
    char state[32];  /* such as "PENDING"; "" once Slurm has forgotten the job */
    char reason[96]; /* why it waits, or "None" */
    long restarts;   /* how often it has been requeued */
} SlurmJob;

/* The name of a job of this user's. */
json_t *slurm_job_name(const char *job, const char *cluster);

/* The job that this process is in, with its `restarts`, or NULL. */
json_t *slurm_job_self(void);

bool slurm_job_same(const json_t *a, const json_t *b);
bool slurm_job_is_self(const json_t *name);

/* One listing of the queue answers for all of a user's jobs, so the answer may be some seconds old.
 * It warns once if Slurm is silent. */
SlurmJob slurm_job_ask(const json_t *name);

/* Makes the next answer a fresh one. */
void slurm_forget_answers(void);

#endif
