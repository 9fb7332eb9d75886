/* How ranks on CPUs reach each other: through MPI, of which a process has one. */
#ifndef KERNELS_CPU_MPI_LINK_H
#define KERNELS_CPU_MPI_LINK_H

#include "kernels/kernel.h"

/* Joins the launcher's job. It must come before the process's own use of PMIx. */
bool mpi_link_start(char *reason, size_t reason_size);
/* Waits for the other ranks. Does nothing unless MPI was started. */
void mpi_link_finish(void);

/* Sets the back end's functions for ranks. */
void mpi_link_attach(Backend *backend);

#endif
