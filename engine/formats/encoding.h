/* How a file stores Hounsfield units. */
#ifndef ENGINE_FORMATS_ENCODING_H
#define ENGINE_FORMATS_ENCODING_H

#include <stddef.h>

typedef enum { STORED_UNSIGNED, STORED_SIGNED, STORED_FLOAT } StoredKind;

typedef struct {
    StoredKind kind;
    int bytes;               /* 1, 2 or 4 for an integer; 4 or 8 for a float */
    int bits;                /* that an integer may use; 0 is all of them */
    double slope, intercept; /* HU = stored * slope + intercept */
} Encoding;

#define ENCODING_FLOAT_HU ((Encoding){STORED_FLOAT, 4, 0, 1, 0})
#define ENCODING_WHOLE_HU ((Encoding){STORED_SIGNED, 2, 0, 1, 0})

/* Integers are rounded, and held within their range. Returns how many were held, not counting
 * those that were below air and still are. */
size_t encoding_store(const Encoding *encoding, const float *hu, size_t count, void *stored);

#endif
