/* Counter-based random numbers: a draw depends only on its key and its position, so it is the
 * same on every back end, with any number of threads, and after a resume. Stored runs depend on
 * these exact bits. */
#ifndef KERNELS_RANDOM_H
#define KERNELS_RANDOM_H

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ON_ANY_DEVICE __host__ __device__ static inline
#else
#define ON_ANY_DEVICE static inline
#endif

typedef struct {
    uint64_t key;
    uint64_t counter;
} Random;

/* The SplitMix64 generator, jumped to a position. */
ON_ANY_DEVICE uint64_t random_bits_at(uint64_t key, uint64_t counter)
{
    uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* For OP_DROPOUT and OP_UNIFORM: the key of a sample's draws, from attrs.key and its KEY_PARTS. */
ON_ANY_DEVICE uint64_t random_sample_key(uint64_t key, const float *parts)
{
    return random_bits_at(key, (uint64_t)parts[0] << 24 | (uint64_t)parts[1]);
}

/* In [0, 1), for the element that would be at `place` if the sample were packed. */
ON_ANY_DEVICE float random_element(uint64_t sample_key, int64_t place)
{
    return (float)(int32_t)(random_bits_at(sample_key, (uint64_t)place) >> 40) * (1.0F / (1 << 24));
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

/* From N(0, 1), by Box and Muller's method. It takes two draws. */
static inline double random_normal(Random *random)
{
    double radius = sqrt(-2 * log(1 - random_unit(random)));
    return radius * cos(6.283185307179586 * random_unit(random));
}

/* In [0, limit). */
static inline int64_t random_below(Random *random, int64_t limit)
{
    return (int64_t)(random_unit(random) * (double)limit);
}

#endif
