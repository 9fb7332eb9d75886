/* Knowing a folder or a file by any of its usual names. */
#ifndef ENGINE_DATA_SPELLING_H
#define ENGINE_DATA_SPELLING_H

#include <stddef.h>

/* Which of `count` lists has the name, or -1. A list is of words in lower case, with spaces
 * between, and only the name's letters and digits count. A star stands for any text on either side.
 */
int spelling_find(const char *name, size_t length, const char *const spellings[], int count);

#endif
