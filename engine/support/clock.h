#ifndef ENGINE_SUPPORT_CLOCK_H
#define ENGINE_SUPPORT_CLOCK_H

#include <time.h>

/* Since an arbitrary moment; never goes backwards. */
static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
