/* What Linux says about this machine, within the limits of a container or a Slurm job. */
#ifndef KERNELS_MACHINE_H
#define KERNELS_MACHINE_H

#include <stddef.h>

void machine_processor_name(char *name, size_t size);

/* OMP_NUM_THREADS if set, else the cores this process may run on, within any CPU quota. */
int machine_usable_cores(void);

size_t machine_available_bytes(void);
size_t machine_peak_resident_bytes(void);

#endif
