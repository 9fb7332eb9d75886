/* Works out what a shell script would set its variables to, without running any of it. */
#ifndef RUNNER_IMPORT_SHELL_H
#define RUNNER_IMPORT_SHELL_H

#include <jansson.h>

#include "engine/engine.h"

/* An object with each variable that is set at the end, in the order of their last assignments.
 * Each has its `line`, then its `value` or why that is `unknown`, and `used` if another's value
 * reads it. What had to be assumed is appended to `notes`. NULL if `text` is not shell. */
json_t *shell_variables(const char *file, const char *text, json_t *notes, DdError *error);

#endif
