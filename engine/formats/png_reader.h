/* 16-bit grey PNG. A linear pCAL chunk gives HU; without one, stored values are HU. */
#ifndef ENGINE_FORMATS_PNG_READER_H
#define ENGINE_FORMATS_PNG_READER_H

#include "engine/formats/frame.h"

/* These serve image_file_open and frame_read. Their errors do not name the file. */
bool png_list_frames(ImageFile *file, DdError *error);
bool png_read_frame(const Frame *frame, float *pixels, DdError *error);

#endif
