/* The colours in which pictures show numbers. */
#ifndef ENGINE_FORMATS_COLOURS_H
#define ENGINE_FORMATS_COLOURS_H

#include <math.h>

#include "engine/formats/canvas.h"

/* NaN becomes 0. */
static inline uint8_t colour_level(float fraction)
{
    return (uint8_t)lrintf(255 * fminf(fmaxf(fraction, 0), 1));
}

static inline Colour colour_grey(float value, float black, float white)
{
    uint8_t level = colour_level((value - black) / (white - black));
    return (Colour){level, level, level};
}

/* Blue at -1, white at 0, red at 1. */
static inline Colour colour_diverging(float error)
{
    uint8_t faded = colour_level(1 - 0.85F * fminf(fabsf(error), 1));
    uint8_t strong = colour_level(1 - 0.25F * fminf(fabsf(error), 1));
    return error > 0 ? (Colour){strong, faded, faded} : (Colour){faded, faded, strong};
}

#endif
