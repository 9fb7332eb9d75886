/* Toom and Cook's transforms, in two or three dimensions, with which a tile of results of a short
 * filter needs one product at each of a few points. Filters and results are polynomials, evaluated
 * at 0 (if the points are even in number), at pairs of opposite nodes, and at infinity. Inputs go
 * through Lagrange's polynomials for those points. Gradients go through the transposes. */
#ifndef KERNELS_CPU_VECTOR_TOOM_H
#define KERNELS_CPU_VECTOR_TOOM_H

#include <stdlib.h>

#include "kernels/cpu/vector/vec.h"

enum {
    MAX_POINTS = 8,
    MAX_GRID_POINTS = 5 * 5 * 5,
    GRID_COLUMNS = 64 /* of a matrix, that are transformed at once */
};

typedef struct {
    float nodes[MAX_POINTS / 2 - 1];
    float at_zero[MAX_POINTS], at_nodes[MAX_POINTS / 2 - 1][MAX_POINTS], at_infinity[MAX_POINTS];
} Lagrange;

static const Lagrange LAGRANGE[MAX_POINTS + 1] = {
    [5] = {{0.5F, 1.5F},
           .at_nodes = {{9.0F / 16, 9.0F / 8, -0.25F, -0.5F},
                        {-1.0F / 16, -1.0F / 24, 0.25F, 1.0F / 6}},
           .at_infinity = {9.0F / 16, 0, -2.5F, 0, 1}},
    [6] = {{0.75F, 1.5F},
           {1, 0, -20.0F / 9, 0, 64.0F / 81},
           {{0, 8.0F / 9, 32.0F / 27, -32.0F / 81, -128.0F / 243},
            {0, -1.0F / 9, -2.0F / 27, 16.0F / 81, 32.0F / 243}},
           {0, 81.0F / 64, 0, -45.0F / 16, 0, 1}},
    [8] = {{1, 2, 0.5F},
           {1, 0, -5.25F, 0, 5.25F, 0, -1},
           {{0, -2.0F / 9, -2.0F / 9, 17.0F / 18, 17.0F / 18, -2.0F / 9, -2.0F / 9},
            {0, 1.0F / 180, 1.0F / 360, -1.0F / 36, -1.0F / 72, 1.0F / 45, 1.0F / 90},
            {0, 64.0F / 45, 128.0F / 45, -16.0F / 9, -32.0F / 9, 16.0F / 45, 32.0F / 45}},
           {0, -1, 0, 5.25F, 0, -5.25F, 0, 1}},
};

#define FOR_UNROLLED(i, count) _Pragma("GCC unroll 8") for (int(i) = 0; (i) < (count); (i)++)

/* A pair of opposite points is worked on as its even terms, in its first row, and its odd ones. */
ALWAYS_INLINE float toom_entry(int points, int terms, int row, int term)
{
    const Lagrange *table = &LAGRANGE[points];
    bool is_input = terms == points;
    int paired = row - (points % 2 == 0);
    if (row == points - 1)
        return is_input ? table->at_infinity[term] : (float)(term == terms - 1);
    if (paired < 0)
        return is_input ? table->at_zero[term] : (float)(term == 0);
    if (paired % 2 != term % 2)
        return 0;
    float power = 1;
    FOR_UNROLLED (i, term)
        power *= table->nodes[paired / 2];
    return is_input ? table->at_nodes[paired / 2][term] : power;
}

ALWAYS_INLINE void sum_and_difference(Vec values[MAX_POINTS], int points)
{
    FOR_UNROLLED (pair, (points - 1) / 2) {
        Vec *both = &values[2 * pair + (points % 2 == 0)], first = both[0];
        both[0] = first + both[1];
        both[1] = first - both[1];
    }
}

ALWAYS_INLINE void toom_line(float *to, int64_t to_step, const float *from, int64_t from_step,
                             int points, int terms, bool back)
{
    Vec in[MAX_POINTS], out[MAX_POINTS];
    int ins = back ? points : terms, outs = back ? terms : points;
    FOR_UNROLLED (j, ins)
        in[j] = vec_load(from + j * from_step);
    if (back)
        sum_and_difference(in, points);
    FOR_UNROLLED (i, outs) {
        out[i] = vec_splat(-0.0F); /* which the first addition folds away */
        FOR_UNROLLED (j, ins) {
            float entry = back ? toom_entry(points, terms, j, i) : toom_entry(points, terms, i, j);
            if (entry != 0)
                out[i] += entry * in[j];
        }
    }
    if (!back)
        sum_and_difference(out, points);
    FOR_UNROLLED (i, outs)
        vec_store(to + i * to_step, out[i]);
}

/* A row of floats at each point of a cube or square of side `points`, `pitch` floats apart. */
typedef struct {
    float *data;
    int64_t pitch;
} Grid;

/* One axis of a grid, of which only the first few places along the other two may be in use. */
typedef struct {
    int64_t along, across[2]; /* in points */
    int counts[2];
} Pass;

ALWAYS_INLINE void toom_pass(Grid to, Grid from, Pass pass, int64_t columns, int points, int terms,
                             bool back)
{
    for (int a = 0; a < pass.counts[0]; a++)
        for (int b = 0; b < pass.counts[1]; b++) {
            int64_t first = a * pass.across[0] + b * pass.across[1];
            for (int64_t c = 0; c < columns; c += LANES)
                toom_line(to.data + first * to.pitch + c, pass.along * to.pitch,
                          from.data + first * from.pitch + c, pass.along * from.pitch, points,
                          terms, back);
        }
}

/* From terms in a corner of `from` to every point of `to`, or back. `work` may be either. */
ALWAYS_INLINE void toom_grid(Grid to, Grid from, Grid work, int64_t columns, bool deep, int points,
                             int terms, bool back)
{
    int before = back ? points : terms, after = back ? terms : points, depth = deep ? before : 1;
    int64_t face = (int64_t)points * points;
    const Pass passes[] = {{1, {face, points}, {depth, before}},
                           {points, {face, 1}, {depth, after}},
                           {face, {points, 1}, {after, after}}};
#pragma GCC unroll 1
    for (int i = 0, last = 1 + deep; i <= last; i++)
        toom_pass(i == last ? to : work, i == 0 ? from : work, passes[i], columns, points, terms,
                  back);
}

ALWAYS_INLINE void toom_either_way(Grid to, Grid from, Grid work, int64_t columns, bool deep,
                                   int points, int terms, bool back)
{
    if (back)
        toom_grid(to, from, work, columns, deep, points, terms, true);
    else
        toom_grid(to, from, work, columns, deep, points, terms, false);
}

#define TOOM_SIZE(POINTS, TERMS)                                             \
    case (POINTS) * (MAX_POINTS + 1) + (TERMS):                              \
        toom_either_way(to, from, work, columns, deep, POINTS, TERMS, back); \
        break

/* Compiled for each size that the methods of blocking.c need. */
NEVER_INLINE void toom_transform(Grid to, Grid from, Grid work, int64_t columns, bool deep,
                                 int points, int terms, bool back)
{
    switch (points * (MAX_POINTS + 1) + terms) {
        TOOM_SIZE(5, 2);
        TOOM_SIZE(5, 4);
        TOOM_SIZE(5, 5);
        TOOM_SIZE(6, 3);
        TOOM_SIZE(6, 4);
        TOOM_SIZE(6, 6);
        TOOM_SIZE(8, 3);
        TOOM_SIZE(8, 4);
        TOOM_SIZE(8, 5);
        TOOM_SIZE(8, 6);
        TOOM_SIZE(8, 8);
    default:
        abort();
    }
}

#endif
