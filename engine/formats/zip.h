/* The members of a zip archive that is in memory, as PyTorch writes them: not compressed. */
#ifndef ENGINE_FORMATS_ZIP_H
#define ENGINE_FORMATS_ZIP_H

#include "engine/engine.h"
#include "engine/formats/span.h"

enum { MAX_ZIP_MEMBERS = 100000 };

typedef struct {
    Span name, content;
    bool compressed;
    uint32_t crc; /* 0 if it was left out, or has been checked */
} ZipMember;

/* The caller frees `members`, even on failure. Neither error names the file. */
bool zip_list(Span archive, ZipMember **members, size_t *count, DdError *error);

/* Whether the member's content can be used as it is. */
bool zip_check(ZipMember *member, DdError *error);

#endif
