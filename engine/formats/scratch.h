/* Temporary files under $TMPDIR. They have no names, so nothing is left of them after a kill. */
#ifndef ENGINE_FORMATS_SCRATCH_H
#define ENGINE_FORMATS_SCRATCH_H

#include <stdint.h>

/* A new one's descriptor, or -1 with errno set. */
int scratch_create(void);

/* The one that this process shares with its helpers; in memory, if $TMPDIR cannot hold it. */
int scratch_shared(void);

/* The offset of so many bytes of that one, which read as zeros until they are written. */
uint64_t scratch_reserve(uint64_t bytes);

#endif
