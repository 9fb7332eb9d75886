/* Turns 2dnet's settings file, params.sh, into a spec. */
#ifndef RUNNER_IMPORT_PARAMS_H
#define RUNNER_IMPORT_PARAMS_H

#include <jansson.h>

#include "engine/support/file.h"

enum { PARAMS_MAX_BYTES = 1 << 20 };

/* The spec's YAML, or NULL. `file` only names `contents`, which need not end with a NUL. The
 * overrides, as "key=value", win over the file. What the user should know is appended to `notes`.
 * Runs nothing and prints nothing. */
char *params_to_spec(const char *file, const Bytes *contents, char *const overrides[], int count,
                     json_t *notes, DdError *error);

#endif
