/* Grey TIFF images and stacks, in Hounsfield units. Safe to call from many threads. */
#ifndef ENGINE_FORMATS_TIFF_H
#define ENGINE_FORMATS_TIFF_H

#include "engine/formats/frame.h"

/* These two serve image_file_open and frame_read. Their errors do not name the file. */
bool tiff_list_frames(ImageFile *file, DdError *error);
bool tiff_read_frame(const Frame *frame, float *pixels, DdError *error);

/* "libtiff 4.5.0" */
void tiff_describe(char *text, size_t size);

#endif
