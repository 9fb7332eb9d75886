/* Writing PNG pictures. */
#ifndef ENGINE_FORMATS_PNG_H
#define ENGINE_FORMATS_PNG_H

#include "engine/engine.h"

typedef struct {
    uint8_t red, green, blue;
} Colour;

typedef struct {
    int64_t rows, cols;
    Colour *pixels;
} Canvas;

bool canvas_save_png(const Canvas *canvas, const char *path, DdError *error);

#endif
