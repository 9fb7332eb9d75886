/* Ends a job in which a rank has waited too long for the others, and names those that are late.
 * The ranks cannot ask each other, so they answer a roll call in the results folder. */
#ifndef RUNNER_LAUNCH_WATCHDOG_H
#define RUNNER_LAUNCH_WATCHDOG_H

#include <stdbool.h>

typedef struct {
    const char *results, *job_name; /* which is the same on all the ranks */
    int rank;
    void (*give_up)(const char *reason); /* called on one rank, on the watchdog's thread */
} Watch;

void watchdog_start(const Watch *watch);

/* These may be set again at any time. */
void watchdog_set_limits(int ranks, double timeout_seconds);

/* As DdTeam's `watch`. */
void watchdog_mark(bool depends);

#endif
