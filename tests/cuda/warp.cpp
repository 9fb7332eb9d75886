/* The instructions that a warp's lanes run together, from their descriptions in the PTX manual. */
#include <cuda_fp16.h>

#include <array>
#include <bit>
#include <cstring>

#include "tests/cuda/emulator.h"

namespace emulator
{
namespace
{

constexpr int WARP = 32;

struct Exchange {
    double given, got;
    int lane_mask;
};

void exchange_all(void *const lanes[WARP])
{
    for (int lane = 0; lane < WARP; lane++) {
        auto *own = (Exchange *)lanes[lane];
        own->got = ((Exchange *)lanes[lane ^ own->lane_mask])->given;
    }
}

struct Load {
    const uint4 *row;
    uint16_t got[4][2];
};

/* Of each matrix, lane 4g + q gets columns 2q and 2q + 1 of row g. */
template <bool TRANSPOSE> void load_all(void *const lanes[WARP])
{
    uint16_t rows[4][8][8];
    for (int lane = 0; lane < WARP; lane++)
        memcpy(rows[lane / 8][lane % 8], ((Load *)lanes[lane])->row, sizeof(uint4));
    for (int lane = 0; lane < WARP; lane++)
        for (int matrix = 0; matrix < 4; matrix++)
            for (int i = 0, row = lane / 4, column = lane % 4 * 2; i < 2; i++, column++)
                ((Load *)lanes[lane])->got[matrix][i] =
                    TRANSPOSE ? rows[matrix][column][row] : rows[matrix][row][column];
}

struct Multiply {
    std::array<float, 4> c;
    std::array<uint16_t, 8> a;
    std::array<uint16_t, 4> b;
};

template <bool IS_BF16> float widen(uint16_t bits)
{
    static const std::vector<float> halves = [] {
        std::vector<float> table;
        for (unsigned each = 0; !IS_BF16 && each < 1 << 16; each++)
            table.push_back(__half2float(__half(__half_raw{(uint16_t)each})));
        return table;
    }();
    return IS_BF16 ? std::bit_cast<float>((uint32_t)bits << 16) : halves[bits];
}

/* Unsanitized, since it touches only its own arrays and is most of the tests' time. */
template <bool IS_BF16>
__attribute__((no_sanitize("address", "undefined"))) void multiply_all(void *const lanes[WARP])
{
    float a[16][16], b[16][8], product[16][8] = {};
    for (int lane = 0; lane < WARP; lane++) {
        const uint16_t *own_a = (uint16_t *)&((Multiply *)lanes[lane])->a;
        const uint16_t *own_b = (uint16_t *)&((Multiply *)lanes[lane])->b;
        for (int i = 0; i < 8; i++)
            a[lane / 4 + (i & 2) * 4][lane % 4 * 2 + i % 2 + (i & 4) * 2] =
                widen<IS_BF16>(own_a[i]);
        for (int i = 0; i < 4; i++)
            b[lane % 4 * 2 + i % 2 + (i & 2) * 4][lane / 4] = widen<IS_BF16>(own_b[i]);
    }
    for (int m = 0; m < 16; m++)
        for (int k = 0; k < 16; k++)
#pragma omp simd
            for (int n = 0; n < 8; n++)
                product[m][n] += a[m][k] * b[k][n];
    for (int lane = 0; lane < WARP; lane++)
        for (int i = 0; i < 4; i++)
            ((float *)lanes[lane])[i] += product[lane / 4 + (i & 2) * 4][lane % 4 * 2 + i % 2];
}

} // namespace

double exchange(double value, int lane_mask)
{
    Exchange own = {value, 0, lane_mask};
    as_a_warp(exchange_all, &own);
    return own.got;
}

uint4 load_matrices(const uint4 *row, bool transpose)
{
    Load own = {row};
    as_a_warp(transpose ? load_all<true> : load_all<false>, &own);
    return std::bit_cast<uint4>(own.got);
}

float4 multiply_add(float4 c, uint4 a, uint2 b, bool is_bf16)
{
    Multiply own = {std::bit_cast<std::array<float, 4>>(c),
                    std::bit_cast<std::array<uint16_t, 8>>(a),
                    std::bit_cast<std::array<uint16_t, 4>>(b)};
    as_a_warp(is_bf16 ? multiply_all<true> : multiply_all<false>, &own);
    return std::bit_cast<float4>(own.c);
}

} // namespace emulator
