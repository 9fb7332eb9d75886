/* The three parts of any data set. */
#ifndef ENGINE_DATA_SPLIT_H
#define ENGINE_DATA_SPLIT_H

typedef enum { SPLIT_TRAIN, SPLIT_VAL, SPLIT_TEST, SPLIT_COUNT } SplitId;

extern const char *const SPLIT_NAMES[SPLIT_COUNT];

#endif
