/* General convolutions through oneDNN: any stride, padding and depth, on any processor. */
#ifndef KERNELS_CPU_ONEDNN_H
#define KERNELS_CPU_ONEDNN_H

#include "kernels/kernel.h"

extern const Kernel onednn_kernels[];

/* "oneDNN 2.6.3" */
void onednn_describe(char *text, size_t size);

#endif
