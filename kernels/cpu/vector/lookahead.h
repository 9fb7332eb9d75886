/* Fetches the next tile's operands while this one's products keep the core busy. A kernel that
 * touches memory only between its products would otherwise do nothing but wait for it then. */
#ifndef KERNELS_CPU_VECTOR_LOOKAHEAD_H
#define KERNELS_CPU_VECTOR_LOOKAHEAD_H

#include "kernels/cpu/vector/span.h"

/* More lines than this would push each other out of L2. */
enum { MAX_LINES_AHEAD = 9600 };

/* The lines are listed first, so that a turn is too plain for its branches to be mispredicted. */
typedef struct {
    int64_t count, fetched, lines_a_turn;
    const char *lines[MAX_LINES_AHEAD + LANES];
} Lookahead;

static inline void lookahead_clear(Lookahead *ahead)
{
    ahead->count = ahead->fetched = ahead->lines_a_turn = 0;
}

/* A vector's worth at a time, so up to LANES - 1 more are written. Lists are short, and GCC's own
 * vector loop would spend longer on their ends. */
ALWAYS_INLINE void list_lines(const char **to, uintptr_t first, size_t stride, int64_t count)
{
    typedef uintptr_t Addresses __attribute__((vector_size(sizeof(Vec))));
    enum { EACH = sizeof(Addresses) / sizeof(uintptr_t) };
    Addresses next;
    for (size_t i = 0; i < EACH; i++)
        next[i] = i;
    next = next * stride + first;
    for (int64_t done = 0; done < count; done += LANES)
        for (int64_t i = done; i < done + LANES; i += EACH, next += EACH * stride)
            memcpy((void *)(to + i), &next, sizeof next);
}

/* Whatever part of those pixels the tensor has, if it is present. */
static inline void lookahead_add(Lookahead *ahead, const Tensor *tensor, int64_t first,
                                 int64_t pixels)
{
    pixels = min64(pixels, shape_pixels(tensor->shape) - first);
    if (!tensor_present(tensor) || first < 0 || pixels <= 0)
        return;
    int64_t width = (int64_t)dtype_bytes(tensor->dtype);
    int64_t stride = tensor->stride.w * width, bytes = tensor->shape.c * width;
    if (stride - bytes < LINE_BYTES) {
        pixels = divide_up(pixels * stride, LINE_BYTES);
        stride = bytes = LINE_BYTES;
    }
    int64_t each = divide_up(bytes, LINE_BYTES);
    if (ahead->count + pixels * each > MAX_LINES_AHEAD)
        return;
    uintptr_t at = (uintptr_t)span_of(tensor, first).data;
    for (int64_t line = 0; line < each; line++)
        list_lines(ahead->lines + ahead->count + line * pixels, at + (size_t)line * LINE_BYTES,
                   (size_t)stride, pixels);
    ahead->count += pixels * each;
}

static inline void lookahead_spread(Lookahead *ahead, int64_t turns)
{
    ahead->lines_a_turn = divide_up(ahead->count, max64(turns, 1));
}

/* `ahead` may be NULL. */
ALWAYS_INLINE void lookahead_turn(Lookahead *ahead)
{
    if (!ahead)
        return;
    int64_t first = ahead->fetched, end = min64(first + ahead->lines_a_turn, ahead->count);
    for (int64_t i = first; i < end; i++) /* NOLINTNEXTLINE(*CallAndMessage): all were listed. */
        __builtin_prefetch(ahead->lines[i]);
    ahead->fetched = end;
}

#endif
