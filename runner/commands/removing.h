/* What `rm` and `clean` share: choosing runs, and asking first. */
#ifndef RUNNER_COMMANDS_REMOVING_H
#define RUNNER_COMMANDS_REMOVING_H

#include "runner/commands/command.h"
#include "runner/store/sql.h"

/* The id, name and status of the runs that the words name; or else, if the words are filters, of
 * those that pass them all, which sets `filtered`. The table must be freed even on failure. */
bool removing_choose(sqlite3 *db, const Arguments *arguments, Table *runs, bool *filtered,
                     DdError *error);

/* Such as "13.6 MB". */
char *removing_size(size_t bytes);

/* True with --yes, or if the answer on standard input is yes. */
PRINTF_LIKE(3)
bool removing_confirm(const Arguments *arguments, DdError *error, const char *question, ...);

#endif
