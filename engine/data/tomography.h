/* A simulated parallel-beam CT scan: projection, photon noise, and filtered back-projection. */
#ifndef ENGINE_DATA_TOMOGRAPHY_H
#define ENGINE_DATA_TOMOGRAPHY_H

#include "engine/formats/image.h"
#include "kernels/random.h"

typedef struct {
    double pixel_mm;
    int64_t views;  /* over half a turn */
    double photons; /* sent along each ray; 0 is a scan with no noise */
} Scanner;

/* Both images are square, of one size, and in HU. */
void tomography_scan(const Scanner *scanner, const Image *object, Random *random,
                     const Image *scan);

int64_t random_poisson(Random *random, double mean);

#endif
