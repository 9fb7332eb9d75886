/* Loading the plugin that reads JPEG and gzip. */
#ifndef ENGINE_FORMATS_CODECS_H
#define ENGINE_FORMATS_CODECS_H

#include "engine/formats/codecs/plugin.h"

/* NULL if it cannot be loaded, with an error that says that `format` cannot be read. */
const CodecsPlugin *codecs_for(const char *format, DdError *error);

/* As file_read, but a gzip file is unpacked, to no more than `limit` bytes. */
bool file_read_unpacked(const char *path, size_t limit, Bytes *bytes, DdError *error);

#endif
