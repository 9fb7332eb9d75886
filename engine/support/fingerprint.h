/* Hashes of content, as text. Run identities rest on these, so they never change. */
#ifndef ENGINE_SUPPORT_FINGERPRINT_H
#define ENGINE_SUPPORT_FINGERPRINT_H

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "engine/engine.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "fingerprints and file formats assume a little-endian machine"
#endif

/* For qsort and bsearch, over an array of uint64_t. */
static inline int compare_hashes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static inline void fingerprint_of(const void *data, size_t size, char text[DD_FINGERPRINT_SIZE])
{
    XXH128_hash_t hash = XXH3_128bits(data, size);
    snprintf(text, DD_FINGERPRINT_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

#endif
