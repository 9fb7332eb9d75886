/* Grey TIFF images and stacks, in Hounsfield units. Safe to call from many threads. */
#ifndef ENGINE_FORMATS_TIFF_H
#define ENGINE_FORMATS_TIFF_H

#include "engine/engine.h"
#include "engine/formats/image.h"

/* Where a slice is in its file, and how its stored values become HU. */
typedef struct {
    uint64_t directory_offset;
    int64_t rows, cols;
    double slope, intercept;
} TiffPage;

/* Reads only the headers. The caller frees `pages`. */
bool tiff_list_pages(const char *path, TiffPage **pages, size_t *count, DdError *error);

/* `pixels` has room for the page's rows * cols. */
bool tiff_read_page(const char *path, const TiffPage *page, float *pixels, DdError *error);

/* "libtiff 4.5.0" */
void tiff_describe(char *text, size_t size);

#endif
