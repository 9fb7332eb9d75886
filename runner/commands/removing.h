/* What `rm` and `clean` share: sizes, and asking first. */
#ifndef RUNNER_COMMANDS_REMOVING_H
#define RUNNER_COMMANDS_REMOVING_H

#include "runner/commands/command.h"

/* Such as "13.6 MB". */
char *removing_size(size_t bytes);

/* True with --yes, or if the answer on standard input is yes. */
PRINTF_LIKE(3)
bool removing_confirm(const Arguments *arguments, DdError *error, const char *question, ...);

#endif
