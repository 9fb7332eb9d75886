#include "engine/formats/tiff.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

#include "engine/formats/imagej.h"
#include "engine/support/alloc.h"
#include "kernels/tensor.h"

/* libtiff reports through a global handler; the first complaint is the most specific. */
static _Thread_local char complaint[256];

__attribute__((format(printf, 2, 0))) static void
keep_complaint(const char *module, const char *format, va_list arguments)
{
    (void)module;
    if (!complaint[0])
        vsnprintf(complaint, sizeof complaint, format, arguments);
}

static void install_handlers(void)
{
    TIFFSetErrorHandler(keep_complaint);
    TIFFSetWarningHandler(NULL); /* ImageJ's private tags would warn on every file */
}

static bool fail_with_complaint(DdError *error)
{
    return error_set(error, DD_BAD_INPUT, "not a readable TIFF (%s)",
                     complaint[0] ? complaint : "its pixel data is incomplete");
}

static TIFF *open_tiff(const char *path, DdError *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    complaint[0] = '\0';
    if (access(path, R_OK) != 0) {
        error_format(error, DD_BAD_INPUT, "cannot read: %s", strerror(errno));
        return NULL;
    }
    /* Not mapped: a file that shrinks under a mapping kills the process. */
    TIFF *tiff = TIFFOpen(path, "rm");
    if (!tiff)
        fail_with_complaint(error);
    return tiff;
}

typedef struct {
    int64_t rows, cols;
    int64_t block_rows, block_cols; /* of a strip or a tile */
    uint16_t bits, format;
} Layout;

static bool read_layout(TIFF *tiff, Layout *layout, DdError *error)
{
    uint32_t rows = 0, cols = 0, block_rows = 0, block_cols = 0;
    uint16_t samples = 0, bits = 0, format = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &rows);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &cols);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &format);
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &block_rows);
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &block_cols);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &block_rows);
        block_rows = block_rows < rows ? block_rows : rows;
        block_cols = cols;
    }
    *layout = (Layout){rows, cols, block_rows, block_cols, bits, format};

    if (max64(max64(rows, cols), max64(block_rows, block_cols)) > MAX_IMAGE_SIDE)
        return error_set(error, DD_BAD_INPUT, "%u x %u pixels is over the limit of %d a side", rows,
                         cols, MAX_IMAGE_SIDE);
    if (!rows || !cols || !block_rows || !block_cols)
        return error_set(error, DD_BAD_INPUT, "the image is empty");
    if (samples != 1)
        return error_set(error, DD_BAD_INPUT,
                         "has %u samples a pixel, like a colour image; save it as greyscale",
                         samples);
    bool integers = (format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_INT) &&
                    (bits == 8 || bits == 16 || bits == 32);
    if (!integers && !(format == SAMPLEFORMAT_IEEEFP && (bits == 32 || bits == 64)))
        return error_set(error, DD_BAD_INPUT,
                         "has %u-bit samples of a kind that is not supported; use 8, 16 or 32-bit "
                         "integers, or 32 or 64-bit floats",
                         bits);
    return true;
}

static bool list_pages(TIFF *tiff, TiffPage **pages, size_t *count, DdError *error)
{
    ImageJDescription first = IMAGEJ_UNDESCRIBED;
    do {
        /* ImageJ describes a whole stack on its first page, but pages joined by another tool keep
         * their own calibrations. */
        const char *description = NULL;
        ImageJDescription imagej = first;
        TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
        if (!imagej_parse(description ? description : "", &imagej, error))
            return false;
        if (*count == 0)
            first = imagej;
        uint32_t kind = 0;
        Layout layout;
        TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
        if (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK))
            continue;
        if (!read_layout(tiff, &layout, error))
            return false;
        *ARRAY_PUSH(*pages, *count) = (TiffPage){TIFFCurrentDirOffset(tiff), layout.rows,
                                                 layout.cols, imagej.slope, imagej.intercept};
        complaint[0] = '\0';
    } while (TIFFReadDirectory(tiff));
    if (complaint[0] || *count == 0)
        return fail_with_complaint(error);
    if (first.images > (double)*count)
        return error_set(error, DD_BAD_INPUT,
                         "says it has %.0f slices but lists %zu; it is cut short, or is an ImageJ "
                         "stack over 4 GB, which must be saved as an image sequence",
                         first.images, *count);
    return true;
}

bool tiff_list_pages(const char *path, TiffPage **pages, size_t *count, DdError *error)
{
    *pages = NULL;
    *count = 0;
    TIFF *tiff = open_tiff(path, error);
    bool ok = tiff && list_pages(tiff, pages, count, error);
    if (tiff)
        TIFFClose(tiff);
    if (ok)
        return true;
    free(*pages);
    *pages = NULL;
    return error_prefix(error, "%s", path);
}

static double stored_value(const Layout *layout, const void *block, int64_t i)
{
    if (layout->format == SAMPLEFORMAT_IEEEFP)
        return layout->bits == 32 ? ((const float *)block)[i] : ((const double *)block)[i];
    bool is_signed = layout->format == SAMPLEFORMAT_INT;
    if (layout->bits == 16)
        return is_signed ? ((const int16_t *)block)[i] : ((const uint16_t *)block)[i];
    if (layout->bits == 8)
        return is_signed ? ((const int8_t *)block)[i] : ((const uint8_t *)block)[i];
    return is_signed ? (double)((const int32_t *)block)[i] : (double)((const uint32_t *)block)[i];
}

static bool read_blocks(TIFF *tiff, const Layout *layout, const TiffPage *page, void *block,
                        float *pixels)
{
    int64_t row_bytes = layout->block_cols * layout->bits / 8;
    uint32_t index = 0;
    for (int64_t top = 0; top < layout->rows; top += layout->block_rows)
        for (int64_t left = 0; left < layout->cols; left += layout->block_cols, index++) {
            int64_t rows = min64(layout->block_rows, layout->rows - top);
            int64_t cols = min64(layout->block_cols, layout->cols - left);
            tmsize_t bytes =
                TIFFIsTiled(tiff)
                    ? TIFFReadEncodedTile(tiff, index, block, layout->block_rows * row_bytes)
                    : TIFFReadEncodedStrip(tiff, index, block, rows * row_bytes);
            if (bytes < rows * row_bytes)
                return false;
            for (int64_t row = 0; row < rows; row++)
                for (int64_t col = 0; col < cols; col++) {
                    double stored = stored_value(layout, block, row * layout->block_cols + col);
                    pixels[(top + row) * layout->cols + left + col] =
                        (float)(stored * page->slope + page->intercept);
                }
        }
    return true;
}

static bool read_page(TIFF *tiff, const TiffPage *page, float *pixels, DdError *error)
{
    Layout layout;
    if (TIFFCurrentDirOffset(tiff) != page->directory_offset &&
        !TIFFSetSubDirectory(tiff, page->directory_offset))
        return fail_with_complaint(error);
    if (!read_layout(tiff, &layout, error))
        return false;
    if (layout.rows != page->rows || layout.cols != page->cols)
        return error_set(error, DD_BAD_INPUT, "has changed size since it was first read");
    void *block = alloc_zeroed((size_t)(layout.block_rows * layout.block_cols), layout.bits / 8);
    bool ok = read_blocks(tiff, &layout, page, block, pixels) || fail_with_complaint(error);
    free(block);
    return ok;
}

bool tiff_read_page(const char *path, const TiffPage *page, float *pixels, DdError *error)
{
    TIFF *tiff = open_tiff(path, error);
    bool ok = tiff && read_page(tiff, page, pixels, error);
    if (tiff)
        TIFFClose(tiff);
    return ok || error_prefix(error, "%s", path);
}

void tiff_describe(char *text, size_t size)
{
    const char *banner = TIFFGetVersion(), *number = banner + strcspn(banner, "0123456789");
    snprintf(text, size, "libtiff %.*s", (int)strcspn(number, "\n"), number);
}
