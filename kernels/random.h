/* Counter-based random numbers: a draw depends only on its key and its position, so it is the
 * same on every back end, with any number of threads, and after a resume. Stored runs depend on
 * these exact bits. */
#ifndef KERNELS_RANDOM_H
#define KERNELS_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t key;
    uint64_t counter;
} Random;

/* The SplitMix64 generator, jumped to a position. */
static inline uint64_t random_bits_at(uint64_t key, uint64_t counter)
{
    uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* Streams that differ in seed, purpose or index are independent. */
static inline Random random_stream(uint64_t seed, const char *purpose, uint64_t index)
{
    uint64_t key = random_bits_at(seed, 0);
    for (; *purpose; purpose++)
        key = random_bits_at(key, (unsigned char)*purpose);
    return (Random){.key = random_bits_at(key, index)};
}

/* In [0, 1). */
static inline double random_unit(Random *random)
{
    return (double)(random_bits_at(random->key, random->counter++) >> 11) * 0x1p-53;
}

static inline double random_between(Random *random, double low, double high)
{
    return low + (high - low) * random_unit(random);
}

/* In [0, limit). */
static inline int64_t random_below(Random *random, int64_t limit)
{
    return (int64_t)(random_unit(random) * (double)limit);
}

#endif
