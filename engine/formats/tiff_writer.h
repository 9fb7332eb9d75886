/* Writing grey TIFF images and stacks as ImageJ does. Each thread may write its own. */
#ifndef ENGINE_FORMATS_TIFF_WRITER_H
#define ENGINE_FORMATS_TIFF_WRITER_H

#include "engine/engine.h"
#include "engine/formats/encoding.h"
#include "engine/support/image.h"

/* All but the encoding may be left zero. */
typedef struct {
    Encoding encoding;
    const char *unit;                 /* of length, such as "mm" */
    double pixel_width, pixel_height; /* in that unit */
    double slice_spacing;
    bool is_compressed; /* of a stack */
} TiffStyle;

typedef struct {
    struct tiff *tiff;
    const char *path;
    size_t count, written;
    Encoding first;
} TiffWriter;

/* Starts the draft of `path` (see draft.h), for `count` slices of about `bytes` in all. TIFFClose
 * ends it, and leaves it to be published or discarded. */
bool tiff_writer_open(TiffWriter *writer, const char *path, size_t count, size_t bytes,
                      DdError *error);

/* `stored` is in the style's encoding. */
bool tiff_writer_add(TiffWriter *writer, const TiffStyle *style, int64_t rows, int64_t cols,
                     const void *stored, DdError *error);

/* All of those for one image in HU. It replaces any file at `path`, whole or not at all. */
bool tiff_save(const char *path, const Image *image, const TiffStyle *style, DdError *error);

#endif
