/* Which process holds a journal or a lock, and whether it is known to be gone. */
#ifndef RUNNER_STORE_OWNER_H
#define RUNNER_STORE_OWNER_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

typedef enum {
    OWNER_ALIVE,
    OWNER_GONE,
    OWNER_ELSEWHERE /* on another machine, so there is no telling */
} OwnerState;

/* {host, machine, boot, pid}, and in a Slurm job its name as `slurm`. */
json_t *owner_self(void);

/* `locked_path`, which may be NULL, is a file on which the owner holds a lock while it lives. That
 * is surer than its process id, which is reused, and means nothing in another container. */
OwnerState owner_state(const json_t *owner, const char *locked_path);

/* The owner's process id, if the process with that id here has the file open; otherwise 0. */
pid_t owner_process(const json_t *owner, const char *open_path);

#endif
