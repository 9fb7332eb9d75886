/* A grey image in host memory. */
#ifndef ENGINE_FORMATS_IMAGE_H
#define ENGINE_FORMATS_IMAGE_H

#include <stddef.h>
#include <stdint.h>

enum { MAX_IMAGE_SIDE = 8192 };

typedef struct {
    int64_t rows, cols;
    float *pixels;
} Image;

static inline size_t image_pixels(const Image *image)
{
    return (size_t)(image->rows * image->cols);
}

#endif
