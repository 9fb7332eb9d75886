/* Fetches the next tile's operands while this one's products keep the core busy. A kernel that
 * touches memory only between its products would otherwise do nothing but wait for it then. */
#ifndef KERNELS_CPU_VECTOR_LOOKAHEAD_H
#define KERNELS_CPU_VECTOR_LOOKAHEAD_H

#include "kernels/cpu/vector/span.h"

/* More lines than this would push each other out of L2. */
enum { MAX_LINES_AHEAD = 6144 };

/* The lines are listed first, so that a turn is too plain for its branches to be mispredicted. */
typedef struct {
    int64_t count, fetched, lines_a_turn;
    const char *lines[MAX_LINES_AHEAD];
} Lookahead;

static inline void lookahead_clear(Lookahead *ahead)
{
    ahead->count = ahead->fetched = ahead->lines_a_turn = 0;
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
    const char *at = span_of(tensor, first).data, **to = ahead->lines + ahead->count;
    for (int64_t line = 0; line < each; line++)
        for (int64_t p = 0; p < pixels; p++)
            *to++ = at + p * stride + line * LINE_BYTES;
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
