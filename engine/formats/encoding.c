#include "engine/formats/encoding.h"

#include <math.h>
#include <stdint.h>

static const double AIR_HU = -1000;

static void store_floats(const Encoding *encoding, const float *hu, size_t count, void *stored)
{
    for (size_t i = 0; i < count; i++) {
        double value = (hu[i] - encoding->intercept) / encoding->slope;
        if (encoding->bytes == 4)
            ((float *)stored)[i] = (float)value;
        else
            ((double *)stored)[i] = value;
    }
}

size_t encoding_store(const Encoding *encoding, const float *hu, size_t count, void *stored)
{
    if (encoding->kind == STORED_FLOAT) {
        store_floats(encoding, hu, count, stored);
        return 0;
    }
    double span = ldexp(1, encoding->bits ? encoding->bits : 8 * encoding->bytes);
    double low = encoding->kind == STORED_SIGNED ? -span / 2 : 0, high = low + span - 1;
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
        double value = rint((hu[i] - encoding->intercept) / encoding->slope);
        if (!(value >= low && value <= high)) {
            value = value > high ? high : low;
            held += fmax(hu[i], value * encoding->slope + encoding->intercept) > AIR_HU;
        }
        int64_t whole = (int64_t)value; /* whose low bytes are right, signed or not */
        if (encoding->bytes == 2)
            ((uint16_t *)stored)[i] = (uint16_t)whole;
        else if (encoding->bytes == 1)
            ((uint8_t *)stored)[i] = (uint8_t)whole;
        else
            ((uint32_t *)stored)[i] = (uint32_t)whole;
    }
    return held;
}
