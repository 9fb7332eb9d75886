#include "engine/formats/png.h"

#include <png.h>

#include "engine/support/alloc.h"
#include "engine/support/file.h"

bool canvas_save_png(const Canvas *canvas, const char *path, DdError *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)canvas->cols,
                       .height = (png_uint_32)canvas->rows,
                       .format = PNG_FORMAT_RGB};
    /* Noise hardly compresses, so the raw size and a margin is a close bound. */
    size_t raw_bytes = (size_t)(canvas->rows * (canvas->cols + 1)) * sizeof(Colour);
    Bytes bytes = {.size = raw_bytes + raw_bytes / 8 + 4096};
    bytes.data = alloc_zeroed(bytes.size, 1);
    bool ok = png_image_write_to_memory(&image, bytes.data, &bytes.size, 0, canvas->pixels, 0, NULL)
                  ? file_replace(path, NULL, &bytes, error)
                  : error_set(error, DD_FAILED, "%s: cannot encode: %s", path, image.message);
    free(bytes.data);
    return ok;
}
