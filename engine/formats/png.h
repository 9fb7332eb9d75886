/* Writing PNG pictures. */
#ifndef ENGINE_FORMATS_PNG_H
#define ENGINE_FORMATS_PNG_H

#include "engine/formats/canvas.h"

bool canvas_save_png(const Canvas *canvas, const char *path, DdError *error);

#endif
