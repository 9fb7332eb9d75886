/* A file that is written under a hidden name beside its place, and moved there once it is whole. */
#ifndef ENGINE_FORMATS_DRAFT_H
#define ENGINE_FORMATS_DRAFT_H

#include "engine/engine.h"

/* The name to write to. It depends only on `path`, so what a killed writer leaves is reused. */
char *draft_name(const char *path);

/* Gets the draft of `path` onto the disk, and puts it in place of any file there. */
bool draft_publish(const char *path, DdError *error);
void draft_discard(const char *path);

/* `draft` is open, and `path` is for the error. */
bool draft_write(FILE *draft, const void *data, size_t size, const char *path, DdError *error);

/* Sets the error from errno, and returns false. */
bool draft_fail(const char *path, DdError *error);

#endif
