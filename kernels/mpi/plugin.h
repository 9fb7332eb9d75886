/* Open MPI is behind a plugin, so that a lone process neither needs it nor waits for it to load. */
#ifndef KERNELS_MPI_PLUGIN_H
#define KERNELS_MPI_PLUGIN_H

#include "kernels/tensor.h"

/* A failure within MPI ends the whole job, with MPI's own message. */
typedef struct {
    void (*start)(int *rank, int *count, char *version, size_t version_size);
    void (*sum)(void *numbers, size_t count, DType dtype);
    void (*merge)(void *bytes, size_t count); /* as Backend's */
    void (*finish)(void);
} MpiPlugin;

/* Raise the number with any change to this file. */
#define MPI_PLUGIN_ENTRY ddrun_mpi_1

#endif
