#include "engine/formats/canvas.h"

#include <stdlib.h>

#include "engine/support/error.h"

bool canvas_check_size(int64_t rows, int64_t cols, DdError *error)
{
    return (rows <= MAX_CANVAS_SIDE && cols <= MAX_CANVAS_SIDE &&
            rows * cols <= MAX_CANVAS_PIXELS) ||
           error_set(error, DD_BAD_INPUT,
                     "%ld x %ld pixels is over the limit of %d a side, or of %d million in all",
                     rows, cols, MAX_CANVAS_SIDE, MAX_CANVAS_PIXELS / 1000000);
}

bool canvas_allocate(Canvas *canvas, int64_t rows, int64_t cols, DdError *error)
{
    if (!canvas_check_size(rows, cols, error))
        return false;
    *canvas = (Canvas){rows, cols, malloc(canvas_bytes(rows, cols))};
    return canvas->pixels ||
           error_set(error, DD_FAILED, "there is no memory for %ld x %ld pixels", rows, cols);
}
