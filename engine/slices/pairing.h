/* Finding each low-dose slice's full-dose partner. */
#ifndef ENGINE_SLICES_PAIRING_H
#define ENGINE_SLICES_PAIRING_H

#include "engine/slices/dataset.h"

typedef struct {
    const Frame *frames[DOSE_COUNT];
    const Series *series; /* the low-dose slice's */
} Pair;

typedef struct {
    Pair *pairs; /* series by series in the order of their names; the caller frees them */
    size_t count;
} Pairing;

/* A series is paired by its files' names, or else by its slices' positions in the patient. A slice
 * with no partner is an error. `place` is the folder that messages speak of. */
bool pairing_make(Pairing *pairing, const Catalog catalogs[DOSE_COUNT], const char *place,
                  const DdObserver *observer, DdError *error);

#endif
