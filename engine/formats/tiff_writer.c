#include "engine/formats/tiff_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

#include "engine/formats/draft.h"
#include "engine/support/alloc.h"

bool tiff_writer_open(TiffWriter *writer, const char *path, size_t count, size_t bytes,
                      DdError *error)
{
    /* Offsets have 32 bits unless the file is a BigTIFF, which fewer programs read. */
    bool big = bytes + 1024 * count > 4000000000;
    char *draft = draft_name(path);
    int descriptor = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    free(draft);
    TIFF *tiff = descriptor < 0 ? NULL : TIFFFdOpen(descriptor, path, big ? "w8" : "w");
    if (!tiff && descriptor >= 0)
        close(descriptor);
    *writer = (TiffWriter){.tiff = tiff, .path = path, .count = count};
    return tiff || draft_fail(path, error);
}

/* With a decimal point, which 2dnet's reader needs. */
static void print_number(FILE *text, const char *key, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.17g", value);
    fprintf(text, "%s=%s%s\n", key, digits, strpbrk(digits, ".e") ? "" : ".0");
}

/* The first page describes the stack. A later one speaks only if its calibration differs. */
static void describe(TiffWriter *writer, const TiffStyle *style)
{
    const Encoding *encoding = &style->encoding;
    bool first = writer->written == 0;
    const Encoding *implied = first ? &ENCODING_FLOAT_HU : &writer->first;
    bool calibrated =
        encoding->slope != implied->slope || encoding->intercept != implied->intercept;
    if (first)
        writer->first = *encoding;
    char description[512] = "";
    FILE *text = first || calibrated ? fmemopen(description, sizeof description - 1, "w") : NULL;
    if (!text)
        return;
    fputs("ImageJ=1.53t\n", text);
    if (first && writer->count > 1)
        fprintf(text, "images=%zu\nslices=%zu\n", writer->count, writer->count);
    if (style->unit)
        fprintf(text, "unit=%s\n", style->unit);
    if (style->slice_spacing > 0)
        print_number(text, "spacing", style->slice_spacing);
    if (calibrated) {
        fputs("cf=0\n", text);
        print_number(text, "c0", encoding->intercept);
        print_number(text, "c1", encoding->slope);
        fputs("vunit=HU\n", text);
    }
    fclose(text);
    TIFFSetField(writer->tiff, TIFFTAG_IMAGEDESCRIPTION, description);
}

static void set_resolution(TIFF *tiff, const TiffStyle *style)
{
    if (!(style->pixel_width > 0 && style->pixel_height > 0))
        return;
    const char *unit = style->unit ? style->unit : "";
    TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / style->pixel_width);
    TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / style->pixel_height);
    TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT,
                 strcmp(unit, "cm") == 0     ? RESUNIT_CENTIMETER
                 : strcmp(unit, "inch") == 0 ? RESUNIT_INCH
                                             : RESUNIT_NONE);
}

bool tiff_writer_add(TiffWriter *writer, const TiffStyle *style, int64_t rows, int64_t cols,
                     const void *stored, DdError *error)
{
    static const int FORMATS[] = {[SAMPLE_UNSIGNED] = SAMPLEFORMAT_UINT,
                                  [SAMPLE_SIGNED] = SAMPLEFORMAT_INT,
                                  [SAMPLE_FLOAT] = SAMPLEFORMAT_IEEEFP};
    TIFF *tiff = writer->tiff;
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)rows);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)cols);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)rows);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * style->encoding.sample.bytes);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, FORMATS[style->encoding.sample.kind]);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    /* ImageJ takes the slices of an uncompressed stack to be adjacent, and libtiff's are not.
     * Deflate at level 0 avoids that, and only copies. */
    if (writer->count > 1) {
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
        TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, style->is_compressed ? 1 : 0);
    }
    set_resolution(tiff, style);
    describe(writer, style);
    writer->written++;
    errno = 0;
    /* libtiff changes the samples only to swap their bytes or to predict them. */
    return (TIFFWriteEncodedStrip(tiff, 0, (void *)stored,
                                  rows * cols * style->encoding.sample.bytes) >= 0 &&
            TIFFWriteDirectory(tiff)) ||
           draft_fail(writer->path, error);
}

bool tiff_save(const char *path, const Image *image, const TiffStyle *style, DdError *error)
{
    void *stored = alloc_zeroed(image_pixels(image), (size_t)style->encoding.sample.bytes);
    encoding_store(&style->encoding, image->pixels, image_pixels(image), stored);
    TiffWriter writer;
    bool ok = tiff_writer_open(&writer, path, 1, 0, error) &&
              tiff_writer_add(&writer, style, image->rows, image->cols, stored, error);
    if (writer.tiff)
        TIFFClose(writer.tiff);
    free(stored);
    if (!ok)
        draft_discard(path);
    return ok && draft_publish(path, error);
}
