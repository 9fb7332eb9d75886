/* The three parts of any data set. */
#ifndef ENGINE_DATA_SPLIT_H
#define ENGINE_DATA_SPLIT_H

#include <stddef.h>

typedef enum { SPLIT_TRAIN, SPLIT_VAL, SPLIT_TEST, SPLIT_COUNT } SplitId;

extern const char *const SPLIT_NAMES[SPLIT_COUNT];

/* The split that a name spells, such as "Validation", or -1. */
int split_named(const char *name, size_t length);

#endif
