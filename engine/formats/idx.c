#include "engine/formats/idx.h"

#include <stdlib.h>
#include <string.h>

#include "engine/formats/codecs.h"
#include "engine/support/error.h"

enum { UNSIGNED_BYTES = 8, WORD_BYTES = 4 };

static const size_t MAX_FILE_BYTES = (size_t)4 << 30;

static bool decode(const Bytes *bytes, IdxArray *array, DdError *error)
{
    uint8_t *data = (uint8_t *)bytes->data;
    if (bytes->size < WORD_BYTES || data[0] || data[1] || !data[3] || data[3] > IDX_MAX_RANK)
        return error_set(error, DD_BAD_INPUT, "is not an IDX file of 1 to %d dimensions",
                         IDX_MAX_RANK);
    if (data[2] != UNSIGNED_BYTES)
        return error_set(error, DD_BAD_INPUT, "holds IDX type 0x%02X; only unsigned bytes are read",
                         data[2]);
    *array = (IdxArray){.rank = data[3], .size = {1, 1, 1, 1}};
    size_t header = WORD_BYTES * (size_t)(1 + array->rank);
    if (bytes->size < header)
        return error_set(error, DD_BAD_INPUT, "ends within its header");
    double promised = 1;
    for (size_t i = 0; i < (size_t)array->rank; i++) {
        const uint8_t *word = data + WORD_BYTES * (i + 1);
        array->size[i] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
        promised *= (double)array->size[i];
    }
    if (promised == 0 || promised != (double)(bytes->size - header))
        return error_set(error, DD_BAD_INPUT, "has %zu values, and its header promises %.0f",
                         bytes->size - header, promised);
    array->values = memmove(data, data + header, bytes->size - header);
    return true;
}

bool idx_read(const char *path, IdxArray *array, DdError *error)
{
    Bytes bytes;
    *array = (IdxArray){0};
    if (!file_read_unpacked(path, MAX_FILE_BYTES, &bytes, error))
        return false;
    if (decode(&bytes, array, error))
        return true;
    free(bytes.data);
    return error_prefix(error, "%s", path);
}
