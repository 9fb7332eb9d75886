#include "engine/formats/encoding.h"

#include <math.h>
#include <string.h>

#include "kernels/half.h"

static const double AIR_HU = -1000, LARGEST_F16 = 65504;

static void store_floats(const Encoding *encoding, const float *hu, size_t count, void *stored)
{
    for (size_t i = 0; i < count; i++) {
        double value = (hu[i] - encoding->intercept) / encoding->slope;
        if (encoding->sample.bytes == 2)
            ((uint16_t *)stored)[i] =
                f16_narrow((float)fmax(-LARGEST_F16, fmin(value, LARGEST_F16)));
        else if (encoding->sample.bytes == 4)
            ((float *)stored)[i] = (float)value;
        else
            ((double *)stored)[i] = value;
    }
}

/* Inlined for the usual width, which makes the store a single instruction. */
__attribute__((always_inline)) static inline size_t
store_integers(Encoding encoding, size_t bytes, const float *hu, size_t count, char *stored)
{
    SampleType sample = encoding.sample;
    /* A double holds 53 bits exactly. */
    double span = ldexp(1, sample.bits ? sample.bits : sample.bytes < 8 ? 8 * sample.bytes : 53);
    double low = sample.kind == SAMPLE_SIGNED ? -span / 2 : 0, high = low + span - 1;
    size_t clipped = 0;
    for (size_t i = 0; i < count; i++) {
        double value = rint((hu[i] - encoding.intercept) / encoding.slope);
        if (!(value >= low && value <= high)) {
            value = value > high ? high : low;
            clipped += fmax(hu[i], value * encoding.slope + encoding.intercept) > AIR_HU;
        }
        /* The low bytes, which come first, are right whether or not the type is signed. */
        memcpy(stored + i * bytes, &(int64_t){(int64_t)value}, bytes);
    }
    return clipped;
}

size_t encoding_store(const Encoding *encoding, const float *hu, size_t count, void *stored)
{
    if (encoding->sample.kind == SAMPLE_FLOAT) {
        store_floats(encoding, hu, count, stored);
        return 0;
    }
    return encoding->sample.bytes == 2
               ? store_integers(*encoding, 2, hu, count, stored)
               : store_integers(*encoding, encoding->sample.bytes, hu, count, stored);
}
