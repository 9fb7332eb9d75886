/* Signs that a data set was put together wrongly. */
#ifndef ENGINE_SLICES_MIXUPS_H
#define ENGINE_SLICES_MIXUPS_H

#include "engine/slices/dataset.h"

/* Whether a pair's two images show different anatomy, whatever their noise and calibration. */
bool mixups_look_unlike(const Slice *slice, const float *pair);

/* Once every slice has been measured. */
void mixups_warn(const Dataset *dataset, const DdObserver *observer);

#endif
