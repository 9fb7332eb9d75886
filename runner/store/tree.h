/* A file, or a folder with all that is in it. Symbolic links inside are never followed. */
#ifndef RUNNER_STORE_TREE_H
#define RUNNER_STORE_TREE_H

#include "engine/engine.h"

size_t tree_bytes(const char *path);

/* What is not there needs no removing. */
bool tree_remove(const char *path, DdError *error);

/* Copies folders and regular files, which reach the disk before it returns, and warns of anything
 * else. A file appears whole or not at all. */
bool tree_copy(const char *from, const char *to, DdError *error);

#endif
