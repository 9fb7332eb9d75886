/* This process as one rank of a job. Without a launcher it is the only rank, and the functions that
 * would wait for the others return at once. */
#ifndef RUNNER_LAUNCH_RANKS_H
#define RUNNER_LAUNCH_RANKS_H

#include "runner/spec/spec.h"

/* Whether a launcher started this process as one of several. */
bool ranks_launched(void);

/* Only the first rank prints, and writes to the results folder. */
bool ranks_is_first(void);

typedef enum { RANKS_READY, RANKS_TO_LAUNCH, RANKS_REFUSED } RanksState;

/* Joins the job that this process finds itself in, if any, and makes its size the spec's `ranks`.
 */
RanksState ranks_join(Spec *spec, const char *results, DdError *error);

/* NULL unless a job has been joined. */
const DdTeam *ranks_team(void);

/* Whether a job was joined without MPI, so that none of its ranks can fall back on the CPU. */
bool ranks_on_gpus(void);

/* Whether every rank is ready, and for a run of the same identity. If not, all get one error. */
bool ranks_agree(bool ready, const char *identity, DdError *error);

/* Rank 0's value, which this takes over. The others pass NULL. */
json_t *ranks_hear_first(json_t *value);

/* The journal of the attempt that is under way, or NULL once there is none. */
void ranks_set_journal(const char *path);

/* Records and prints the error, and ends the whole job. Any thread may call it. */
_Noreturn void ranks_abandon(const DdError *error);

/* The process's last act, so that no rank exits while another has something left to say. */
void ranks_leave(void);

#endif
