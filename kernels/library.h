/* Finding NVIDIA's libraries on machines where only pip has installed them. */
#ifndef KERNELS_LIBRARY_H
#define KERNELS_LIBRARY_H

#include <stddef.h>

typedef struct {
    const char *file;     /* "libcudnn.so.9" */
    const char *variable; /* of the environment; if set, the file or its folder, and nothing else */
    const char *wheel;    /* its folder within Python's site-packages */
} LibraryName;

/* Tries the variable, then the loader's path, then the packages of the `python3` on the PATH.
 * Returns a dlopen handle, or NULL and the reason. */
void *library_open(const LibraryName *name, char *reason, size_t reason_size);

#endif
