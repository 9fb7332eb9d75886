/* What `enhance` is asked to do, for any model, and how far it has come. */
#ifndef ENGINE_APPLY_ORDER_H
#define ENGINE_APPLY_ORDER_H

#include "engine/engine.h"

typedef enum { EXISTING_REFUSE, EXISTING_REPLACE, EXISTING_SKIP } Existing;

typedef struct {
    const char *input, *output;
    Existing existing; /* what to do where an output is there already */
    bool as_floats;
    /* Its progress has `step` of `steps` images, and their rate. */
    const DdObserver *observer;
} Order;

/* Of what is in place, also after a failure. */
typedef struct {
    size_t images, files, skipped_files;
} OrderDone;

#endif
