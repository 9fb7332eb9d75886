/* Reading PNG files. A slice is 16-bit grey: a linear pCAL chunk gives HU, and without one, stored
 * values are HU. A photograph may be of any kind. */
#ifndef ENGINE_FORMATS_PNG_READER_H
#define ENGINE_FORMATS_PNG_READER_H

#include "engine/formats/frame.h"
#include "engine/formats/photo.h"

/* These serve image_file_open and frame_read. Their errors do not name the file. */
bool png_list_frames(ImageFile *file, DdError *error);
bool png_read_frame(const Frame *frame, float *pixels, DdError *error);

/* Serves photo_read. The caller frees the pixels, even on failure. */
bool png_decode_photo(const Bytes *file, PhotoFacts *facts, Canvas *canvas, DdError *error);

#endif
