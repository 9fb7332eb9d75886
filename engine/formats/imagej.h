/* The key=value lines that ImageJ puts in a TIFF's description. */
#ifndef ENGINE_FORMATS_IMAGEJ_H
#define ENGINE_FORMATS_IMAGEJ_H

#include "engine/engine.h"

typedef struct {
    double slope, intercept; /* HU = stored * slope + intercept */
    double images;
} ImageJDescription;

/* With no calibration, stored values are HU. */
#define IMAGEJ_UNDESCRIBED ((ImageJDescription){.slope = 1, .images = 1})

/* Sets the fields that the text has; if it has any calibration, that replaces the whole of the old
 * one. Errors never quote the text, which may hold a patient's name. */
bool imagej_parse(const char *text, ImageJDescription *description, DdError *error);

#endif
