/* The rows of `data inspect` for the data of other models than DDNet, with its values as stored. */
#ifndef RUNNER_COMMANDS_ARRAYS_H
#define RUNNER_COMMANDS_ARRAYS_H

#include <jansson.h>

#include "engine/engine.h"

/* By its name, a PNG or JPEG picture or an IDX file. */
bool arrays_is_named(const char *path);

/* Both return an array of rows (file, slices, rows, cols, min, max, mean), or NULL. The first is
 * for such a file. The second, for HDF5, has a row for each channel. */
json_t *arrays_survey(const char *path, DdError *error);
json_t *arrays_survey_volume(const char *path, DdError *error);

#endif
