/* The end of an attempt, as recorded by a process other than the rank 0 that writes its journal. */
#ifndef RUNNER_LAUNCH_OBITUARY_H
#define RUNNER_LAUNCH_OBITUARY_H

/* The first to write one prevails, and rank 0's own last record prevails over that. */
void obituary_write(const char *journal_path, const char *status, const char *reason);

#endif
