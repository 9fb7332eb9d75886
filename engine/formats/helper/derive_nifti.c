/* A NIfTI header is copied field for field, so its geometry keeps every bit. */
#include <nifti2_io.h>
#include <zlib.h>

#include "engine/formats/helper/derive.h"
#include "engine/formats/helper/serve.h"
#include "engine/support/alloc.h"

/* After the header, zeros here say that it has no extensions. Those may hold a DICOM header. */
enum { EXTENSION_FLAG_BYTES = 4 };

typedef union {
    int32_t size;
    nifti_1_header one;
    nifti_2_header two;
} Header;

/* The two versions have these fields under the same names. */
#define DERIVE(header, order)                                                                 \
    do {                                                                                      \
        (header).vox_offset = sizeof(header) + EXTENSION_FLAG_BYTES;                          \
        memset((header).descrip, 0, sizeof(header).descrip);                                  \
        memset((header).aux_file, 0, sizeof(header).aux_file);                                \
        snprintf((header).descrip, sizeof(header).descrip, "%s", (order)->derivation.method); \
        if ((order)->as_floats) {                                                             \
            (header).datatype = DT_FLOAT32;                                                   \
            (header).bitpix = 32;                                                             \
            (header).scl_slope = 1;                                                           \
            (header).scl_inter = 0;                                                           \
        }                                                                                     \
    } while (0)

/* In this machine's byte order. Returns its version, or 0. */
static int read_header(const char *path, Header *header)
{
    gzFile file = gzopen(path, "rbe");
    int bytes = file ? gzread(file, header, sizeof *header) : 0;
    if (file)
        gzclose(file);
    int version = bytes > 0 ? nifti_header_version((const char *)header, (size_t)bytes) : 0;
    if (version < 1)
        return 0;
    if ((size_t)header->size != (version == 1 ? sizeof header->one : sizeof header->two))
        swap_nifti_header(header, version);
    return version;
}

static bool derive_nifti_header(const Parcel *request, Parcel *reply, DdError *error)
{
    const NiftiDerivation *order = request->parts[1].data;
    Header header = {0};
    int version = read_header(request->parts[0].data, &header);
    if (!version)
        return error_set(error, DD_FAILED, "has changed since it was first read");
    if (version == 1) {
        DERIVE(header.one, order);
        memset(header.one.db_name, 0, sizeof header.one.db_name);
    } else {
        DERIVE(header.two, order);
    }
    size_t size = version == 1 ? sizeof header.one : sizeof header.two;
    reply->parts[0].size = size + EXTENSION_FLAG_BYTES;
    reply->parts[0].data = memcpy(alloc_zeroed(reply->parts[0].size, 1), &header, size);
    return true;
}
HELPER_OPERATION(derive_nifti_header)

static bool deflate_piece(const Parcel *request, Parcel *reply, DdError *error)
{
    enum { RAW_STREAM = -MAX_WBITS, MEMORY_LEVEL = 8, FLUSH_BYTES = 64 };
    z_stream stream = {.next_in = request->parts[0].data, .avail_in = (uInt)request->parts[0].size};
    uint32_t *crc = reply->parts[1].data = alloc_zeroed(1, sizeof *crc);
    reply->parts[1].size = sizeof *crc;
    *crc =
        (uint32_t)crc32(*(const uint32_t *)request->parts[1].data, stream.next_in, stream.avail_in);
    bool ok = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, RAW_STREAM, MEMORY_LEVEL,
                           Z_DEFAULT_STRATEGY) == Z_OK;
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in) + FLUSH_BYTES;
    stream.next_out = reply->parts[0].data = alloc_zeroed(stream.avail_out, 1);
    ok = ok && deflate(&stream, Z_SYNC_FLUSH) == Z_OK && stream.avail_out > 0;
    reply->parts[0].size = stream.total_out;
    deflateEnd(&stream);
    return ok || error_set(error, DD_FAILED, "cannot compress a slice");
}
HELPER_OPERATION(deflate_piece)
