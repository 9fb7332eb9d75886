/* Options that may be given several times. */
#ifndef RUNNER_COMMANDS_LISTS_H
#define RUNNER_COMMANDS_LISTS_H

#include "runner/commands/command.h"

/* An array of the option's values. */
json_t *option_values(const Arguments *arguments, const char *name);

/* The same, with each split at its commas and spaces. */
json_t *option_keys(const Arguments *arguments, const char *name);

#endif
