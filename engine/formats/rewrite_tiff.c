/* Only numbers and the unit are carried over: ImageJ's private tags may hold a DICOM header. */
#include <string.h>
#include <tiffio.h>

#include "engine/formats/rewrite.h"
#include "engine/formats/tiff_writer.h"
#include "engine/support/alloc.h"

enum { UNIT_SIZE = 16 };

/* ImageJ describes a stack on its first page. */
static void read_description(TIFF *source, TiffStyle *style, char unit[UNIT_SIZE])
{
    const char *text = NULL;
    uint16_t standard_unit = RESUNIT_NONE;
    TIFFGetField(source, TIFFTAG_IMAGEDESCRIPTION, &text);
    TIFFGetField(source, TIFFTAG_RESOLUTIONUNIT, &standard_unit);
    const char *named = text ? strstr(text, "\nunit=") : NULL;
    const char *spacing = text ? strstr(text, "\nspacing=") : NULL;
    if (named && sscanf(named, "\nunit=%15[A-Za-z0-9\\]", unit) == 1)
        style->unit = unit;
    else if (standard_unit != RESUNIT_NONE)
        style->unit = standard_unit == RESUNIT_INCH ? "inch" : "cm";
    if (spacing)
        style->slice_spacing = strtod(spacing + strlen("\nspacing="), NULL);
}

/* Pages may differ in all of this. */
static bool read_page(TIFF *source, const Frame *frame, TiffStyle *style)
{
    uint16_t bits = 0, format = 0, compression = COMPRESSION_NONE;
    float across = 0, down = 0;
    if (TIFFCurrentDirOffset(source) != frame->offset &&
        !TIFFSetSubDirectory(source, frame->offset))
        return false;
    TIFFGetFieldDefaulted(source, TIFFTAG_BITSPERSAMPLE, &bits);
    TIFFGetFieldDefaulted(source, TIFFTAG_SAMPLEFORMAT, &format);
    TIFFGetField(source, TIFFTAG_COMPRESSION, &compression);
    TIFFGetField(source, TIFFTAG_XRESOLUTION, &across);
    TIFFGetField(source, TIFFTAG_YRESOLUTION, &down);
    style->pixel_width = across > 0 ? 1.0 / across : 0;
    style->pixel_height = down > 0 ? 1.0 / down : 0;
    style->is_compressed = compression != COMPRESSION_NONE;
    style->encoding = encoding_of(frame);
    style->encoding.sample = (SampleType){.kind = format == SAMPLEFORMAT_IEEEFP ? SAMPLE_FLOAT
                                                  : format == SAMPLEFORMAT_INT  ? SAMPLE_SIGNED
                                                                                : SAMPLE_UNSIGNED,
                                          .bytes = (uint8_t)(bits / 8)};
    return true;
}

static bool fail_changed(const ImageFile *file, DdError *error)
{
    return error_set(error, DD_FAILED, "%s: has changed since it was first read", file->path);
}

static bool write_pages(const FileRewrite *rewrite, TIFF *source, TiffWriter *writer,
                        DdError *error)
{
    const ImageFile *file = rewrite->source;
    TiffStyle style = {0};
    char unit[UNIT_SIZE];
    read_description(source, &style, unit);
    for (const Frame *frame = file->frames; frame < file->frames + file->count; frame++) {
        if (!read_page(source, frame, &style))
            return fail_changed(file, error);
        if (rewrite->as_floats)
            style.encoding = ENCODING_FLOAT_HU;
        const void *stored = rewrite->new_pixels(rewrite->context, frame, &style.encoding, error);
        style.encoding = encoding_stated(frame, style.encoding);
        if (!stored || !tiff_writer_add(writer, &style, frame->rows, frame->cols, stored, error))
            return false;
    }
    return true;
}

bool rewrite_tiff(const FileRewrite *rewrite, DdError *error)
{
    const ImageFile *file = rewrite->source;
    size_t pixels = 0, width = rewrite->as_floats ? sizeof(float) : file->header.sample.bytes;
    for (size_t i = 0; i < file->count; i++)
        pixels += frame_pixels(&file->frames[i]);
    TIFF *source = TIFFOpen(file->path, "rm");
    if (!source)
        return fail_changed(file, error);
    TiffWriter writer;
    bool ok = tiff_writer_open(&writer, rewrite->path, file->count, pixels * width, error) &&
              write_pages(rewrite, source, &writer, error);
    if (writer.tiff)
        TIFFClose(writer.tiff);
    TIFFClose(source);
    return ok;
}
