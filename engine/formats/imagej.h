/* The key=value lines that ImageJ puts in a TIFF's description. */
#ifndef ENGINE_FORMATS_IMAGEJ_H
#define ENGINE_FORMATS_IMAGEJ_H

#include "engine/engine.h"

typedef struct {
    double slope, intercept; /* HU = stored * slope + intercept */
    double images;
} ImageJDescription;

/* Text with no such keys means that stored values are HU. Errors never quote the description,
 * which may hold a patient's name. */
bool imagej_parse(const char *text, ImageJDescription *description, DdError *error);

#endif
