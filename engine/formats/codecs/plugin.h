/* libjpeg and zlib are behind a plugin, so that a program that links the engine needs neither. */
#ifndef ENGINE_FORMATS_CODECS_PLUGIN_H
#define ENGINE_FORMATS_CODECS_PLUGIN_H

#include "engine/formats/photo.h"

/* No error names the file. What they allocate is the caller's to free, even on failure. */
typedef struct {
    /* With `glance`, all the data is checked, but the canvas is an eighth of the size. */
    bool (*decode_jpeg)(const Bytes *file, bool glance, PhotoFacts *facts, Canvas *canvas,
                        DdError *error);
    bool (*unpack_gzip)(const Bytes *file, size_t limit, Bytes *bytes, DdError *error);
} CodecsPlugin;

/* Raise the number with any change to this file, or to the types that it uses. */
#define CODECS_PLUGIN_ENTRY ddrun_codecs_1

#endif
