/* Memory for back ends that compute on the host. */
#ifndef KERNELS_HOST_MEMORY_H
#define KERNELS_HOST_MEMORY_H

#include "kernels/kernel.h"

/* Fills in the back end's memory functions. */
void host_memory_attach(Backend *backend);

#endif
