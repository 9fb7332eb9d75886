/* The instructions that a warp's lanes run together, from their descriptions in the PTX manual. */
#include <cuda_fp16.h>

#include <bit>
#include <cstdlib>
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

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));

struct Multiply {
    float4 c;
    uint4 a;
    uint2 b;
};

const float *fp16_values()
{
    static const std::vector<float> values = [] {
        std::vector<float> table;
        for (unsigned bits = 0; bits < 1 << 16; bits++)
            table.push_back(__half2float(__half(__half_raw{(uint16_t)bits})));
        return table;
    }();
    return values.data();
}

float planted_fault()
{
    const char *fault = getenv("EMULATOR_FAULT");
    int count;
    cudaGetDeviceCount(&count);
    return fault && current_gpu == count - 1 ? strtof(fault, nullptr) : 0;
}

/* Unsanitized, since it touches only its own arrays and is most of the tests' time. */
template <bool IS_BF16>
__attribute__((no_sanitize("address", "undefined"))) void multiply_all(void *const lanes[WARP])
{
    /* Each word is two values that are neighbours along the sum. */
    Words a[16], b[8];
    for (int g = 0; g < 8; g++)
        for (int q = 0; q < 4; q++) {
            const Multiply *own = (Multiply *)lanes[4 * g + q];
            a[g][q] = own->a.x, a[g + 8][q] = own->a.y, a[g][q + 4] = own->a.z,
            a[g + 8][q + 4] = own->a.w;
            b[q][g] = own->b.x, b[q + 4][g] = own->b.y;
        }
    const float *table = fp16_values();
    Floats wide[16 + 8][2];
    for (int row = 0; row < 16 + 8; row++) {
        Words words = row < 16 ? a[row] : b[row - 16];
        wide[row][0] = (Floats)(words << 16), wide[row][1] = (Floats)(words & 0xFFFF0000);
        for (int i = 0; !IS_BF16 && i < 8; i++)
            wide[row][0][i] = table[words[i] & 0xFFFF], wide[row][1][i] = table[words[i] >> 16];
    }
    for (int m = 0; m < 16; m++) {
        Floats product = {};
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++)
            product += wide[m][0][k] * wide[16 + k][0] + wide[m][1][k] * wide[16 + k][1];
#pragma GCC unroll 8
        for (int n = 0; n < 8; n++)
            ((float *)lanes[m % 8 * 4 + n / 2])[m / 8 * 2 + n % 2] += product[n];
    }
    static const float fault = planted_fault();
    if (fault != 0)
        ((Multiply *)lanes[0])->c.x += fault;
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
    Multiply own = {c, a, b};
    as_a_warp(is_bf16 ? multiply_all<true> : multiply_all<false>, &own);
    return own.c;
}

} // namespace emulator
