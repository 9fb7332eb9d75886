/* Some of a buffer, and ways to read it that cannot go outside it. */
#ifndef ENGINE_FORMATS_SPAN_H
#define ENGINE_FORMATS_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *data;
    size_t size;
} Span;

static inline bool span_starts_with(Span span, const char *text)
{
    size_t length = strlen(text);
    return !length || (span.size >= length && memcmp(span.data, text, length) == 0);
}

static inline bool span_is(Span span, const char *text)
{
    return span.size == strlen(text) && span_starts_with(span, text);
}

/* Empty if the offset is past the end. */
static inline Span span_from(Span span, uint64_t offset)
{
    size_t skipped = offset < span.size ? offset : span.size;
    return (Span){span.data + skipped, span.size - skipped};
}

/* Moves the first `size` bytes of `rest` to `taken`, if it has that many. */
static inline bool span_take(Span *rest, uint64_t size, Span *taken)
{
    if (size > rest->size)
        return false;
    *taken = (Span){rest->data, size};
    *rest = span_from(*rest, size);
    return true;
}

/* Little-endian, of up to eight bytes; 0 if they are not all there. */
static inline uint64_t span_number(Span span, uint64_t offset, size_t bytes)
{
    uint64_t number = 0;
    Span rest = span_from(span, offset);
    if (bytes <= rest.size)
        memcpy(&number, rest.data, bytes);
    return number;
}

#endif
