/* Splitting a kernel's work among threads. The split depends only on the call and the thread
 * count, never on timing, which is what makes sums repeat. */
#ifndef KERNELS_CPU_PARALLEL_H
#define KERNELS_CPU_PARALLEL_H

#include "kernels/kernel.h"

/* One thread's share: items [first, end). */
typedef struct {
    int index;
    int64_t first, end;
} Part;

typedef void PartFunction(const void *job, Part part);

/* How many parts `items` of about `elements_per_item` each are worth. */
int parallel_parts(const Backend *backend, int64_t items, int64_t elements_per_item);

void parallel_run(const Backend *backend, int parts, int64_t items, PartFunction *function,
                  const void *job);

/* For kernels with nothing to combine afterwards. */
void parallel_for(const Backend *backend, int64_t items, int64_t elements_per_item,
                  PartFunction *function, const void *job);

/* Rounds a part's share of the scratch memory up to whole cache lines. */
static inline size_t part_bytes(int64_t count, size_t element_bytes)
{
    return (size_t)round_up(count * (int64_t)element_bytes, 64);
}

/* Between memory that one thread writes and another reads. Prefetchers run on to the end of a page,
 * and would take lines from under the writer. */
enum { PART_GAP_BYTES = 4096 };

static inline void *part_scratch(const void *scratch, size_t bytes_each, int part)
{
    return (char *)scratch + (size_t)part * bytes_each;
}

#endif
