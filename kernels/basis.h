/* Weights that are computed from coefficients: the operations, and the random basis.
 *
 *   OP_BASIS_COMBINE  a row of k, stored? -> a row of d: y[i] = gain * sum over j of x[j] * B(j, i)
 *   OP_BASIS_PROJECT  a row of d, stored? -> a row of k: y[j] = gain * sum over i of x[i] * B(j, i)
 *   OP_GATHER_SUM     a row of n, packed i64 places (rows, m) -> a row of m:
 *                     y[i] = sum over r of x[places(r, i)], leaving out places not in [0, n)
 *
 * The gradient of a gather is a sum over segments, which is a gather of each segment's members. So
 * one operation serves both, and needs no atomics. Rows are fp32, and aligned only as floats are.
 *
 * B(j, i) is a whole number: entry i of basis_row(attrs.key, attrs.first_channel + j), of the
 * BasisKind attrs.count. If `stored` is there, it holds those rows' words instead, as packed u8
 * (k, 4 * basis_words), aligned as words are. A kernel sums in the same order either way. */
#ifndef KERNELS_BASIS_H
#define KERNELS_BASIS_H

#include "kernels/random.h"

/* Signatures depend on these exact bits, and name this version of them. */
enum { BASIS_GENERATOR_VERSION = 1 };

typedef enum {
    BASIS_UNIFORM, /* a word is two entries, its signed halves, the low one first */
    BASIS_NORMAL   /* a word is one entry: the sum of its four bytes, less the mean of that */
} BasisKind;

enum { BASIS_UNIFORM_BOUND = 32768, BASIS_NORMAL_MEAN = 510, BASIS_NORMAL_VARIANCE = 21845 };

typedef struct {
    uint32_t start, salt;
} BasisRow;

ON_ANY_DEVICE BasisRow basis_row(uint64_t key, int64_t row)
{
    uint64_t bits = random_bits_at(key, (uint64_t)row);
    BasisRow keys = {(uint32_t)bits, (uint32_t)(bits >> 32)};
    return keys;
}

/* A row's word w is row.start + w * BASIS_STRIDE, scrambled. Regeneration is bound by this, so it
 * keeps to 32 bits, and is a macro that also serves vectors. */
#define BASIS_STRIDE 0x9E3779B9U
#define BASIS_SCRAMBLE(bits, salt)                     \
    ((bits) = ((bits) ^ ((bits) >> 16)) * 0x21F0AAADU, \
     (bits) = ((bits) ^ ((bits) >> 15) ^ (salt)) * 0x735A2D97U, (bits) ^ ((bits) >> 15))

ON_ANY_DEVICE uint32_t basis_word(BasisRow row, int64_t word)
{
    uint32_t bits = row.start + (uint32_t)word * BASIS_STRIDE;
    return BASIS_SCRAMBLE(bits, row.salt);
}

ON_ANY_DEVICE int basis_entries_per_word(BasisKind kind)
{
    return kind == BASIS_UNIFORM ? 2 : 1;
}

/* In a row of that many entries. */
ON_ANY_DEVICE int64_t basis_words(BasisKind kind, int64_t entries)
{
    return (entries + basis_entries_per_word(kind) - 1) / basis_entries_per_word(kind);
}

/* Entry i of a row is this of word i / basis_entries_per_word, with the remainder as `part`. */
ON_ANY_DEVICE int32_t basis_entry(BasisKind kind, uint32_t word, int part)
{
    if (kind == BASIS_UNIFORM)
        return (int16_t)(word >> (16 * part));
    uint32_t pairs = (word & 0x00FF00FFU) + ((word >> 8) & 0x00FF00FFU);
    return (int32_t)((pairs & 0xFFFFU) + (pairs >> 16)) - BASIS_NORMAL_MEAN;
}

#endif
