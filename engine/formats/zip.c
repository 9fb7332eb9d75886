/* The offsets are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3. A zip library would have
 * to join the link line of every program that uses libddrun.a, only to list these members. */
#include "engine/formats/zip.h"

#include "engine/support/alloc.h"

enum { END_BYTES = 22, LOCATOR_BYTES = 20, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };

static bool fail_damaged(DdError *error)
{
    return error_set(error, DD_BAD_INPUT, "its zip archive is damaged, or cut short");
}

/* The record at the end may be followed by a comment, and preceded by a wider one's address. */
static bool find_directory(Span archive, Span *directory, uint64_t *count)
{
    for (size_t back = END_BYTES; back <= archive.size && back <= END_BYTES + UINT16_MAX; back++) {
        size_t at = archive.size - back;
        Span end = span_from(archive, at), locator = span_from(archive, at - LOCATOR_BYTES);
        if (!span_starts_with(end, "PK\5\6"))
            continue;
        bool wide = span_starts_with(locator, "PK\6\7");
        if (wide)
            end = span_from(archive, span_number(locator, 8, 8));
        *count = wide ? span_number(end, 32, 8) : span_number(end, 10, 2);
        *directory = span_from(archive, wide ? span_number(end, 48, 8) : span_number(end, 16, 4));
        return true;
    }
    return false;
}

/* Each number that does not fit 32 bits is in the extra field of type 1. */
static void widen(Span extras, uint64_t *numbers, int count)
{
    while (extras.size && span_number(extras, 0, 2) != 1)
        extras = span_from(extras, 4 + span_number(extras, 2, 2));
    for (uint64_t i = 0, offset = 4; i < (uint64_t)count; i++)
        if (numbers[i] == UINT32_MAX) {
            numbers[i] = span_number(extras, offset, 8);
            offset += 8;
        }
}

static bool take_member(Span archive, Span *directory, ZipMember *member)
{
    Span entry, extras, comment;
    if (!span_take(directory, ENTRY_BYTES, &entry) || !span_starts_with(entry, "PK\1\2") ||
        !span_take(directory, span_number(entry, 28, 2), &member->name) ||
        !span_take(directory, span_number(entry, 30, 2), &extras) ||
        !span_take(directory, span_number(entry, 32, 2), &comment))
        return false;
    enum { PLAIN_SIZE, STORED_SIZE, OFFSET, NUMBERS };
    uint64_t numbers[NUMBERS] = {span_number(entry, 24, 4), span_number(entry, 20, 4),
                                 span_number(entry, 42, 4)};
    widen(extras, numbers, NUMBERS);
    member->compressed = span_number(entry, 10, 2) != 0;
    member->crc = (uint32_t)span_number(entry, 16, 4);
    Span local = span_from(archive, numbers[OFFSET]);
    Span rest =
        span_from(local, LOCAL_BYTES + span_number(local, 26, 2) + span_number(local, 28, 2));
    return span_starts_with(local, "PK\3\4") &&
           span_take(&rest, numbers[STORED_SIZE], &member->content);
}

bool zip_list(Span archive, ZipMember **members, size_t *count, DdError *error)
{
    *members = NULL;
    *count = 0;
    Span directory;
    uint64_t listed;
    if (!find_directory(archive, &directory, &listed))
        return fail_damaged(error);
    if (listed > MAX_ZIP_MEMBERS)
        return error_set(error, DD_BAD_INPUT, "its zip archive is over the limit of %d members",
                         MAX_ZIP_MEMBERS);
    /* Members that overlapped could take far longer to check than the archive's size suggests. */
    for (size_t claimed = 0; *count < listed;) {
        ZipMember *member = ARRAY_PUSH(*members, *count);
        if (!take_member(archive, &directory, member) ||
            (claimed += member->content.size) > archive.size)
            return fail_damaged(error);
    }
    return true;
}

static uint32_t crc_of(Span content)
{
    uint32_t table[16], crc = UINT32_MAX;
    for (uint32_t nibble = 0; nibble < COUNT_OF(table); nibble++) {
        table[nibble] = nibble;
        for (int bit = 0; bit < 4; bit++)
            table[nibble] = table[nibble] >> 1 ^ (table[nibble] & 1 ? 0xEDB88320 : 0);
    }
    for (size_t i = 0; i < content.size; i++) {
        crc ^= (uint8_t)content.data[i];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

bool zip_check(ZipMember *member, DdError *error)
{
    if (member->compressed)
        return error_set(error, DD_BAD_INPUT,
                         "is a compressed zip archive, which torch.save never writes; unpack it, "
                         "or load it in PyTorch and save it again");
    if (member->crc && member->crc != crc_of(member->content))
        return error_set(error, DD_BAD_INPUT, "is damaged: a checksum does not match");
    member->crc = 0;
    return true;
}
