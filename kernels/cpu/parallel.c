#include "kernels/cpu/parallel.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Below this, waking a thread costs more than it saves. */
enum { MIN_ELEMENTS_PER_PART = 8192 };

int parallel_parts(const Backend *backend, int64_t items, int64_t elements_per_item)
{
    int64_t worthwhile = items * elements_per_item / MIN_ELEMENTS_PER_PART;
    return (int)max64(1, min64(min64(backend->threads, items), worthwhile));
}

static void run_part(PartFunction *function, const void *job, int64_t items, int parts, int index)
{
    Part part = {index, items * index / parts, items * (index + 1) / parts};
#ifdef __x86_64__
    /* Vanishing gradients reach the denormal range, where many processors run 100 times slower. */
    enum { FLUSH_DENORMALS = 0x8040 };
    unsigned saved = _mm_getcsr();
    _mm_setcsr(saved | FLUSH_DENORMALS);
    function(job, part);
    _mm_setcsr(saved);
#else
    function(job, part);
#endif
}

void parallel_run(const Backend *backend, int parts, int64_t items, PartFunction *function,
                  const void *job)
{
    if (parts == 1) {
        run_part(function, job, items, 1, 0);
        return;
    }
    /* Always the whole team: libgomp ends and restarts threads when its size changes. */
#pragma omp parallel for schedule(static, 1) num_threads(backend->threads)
    for (int index = 0; index < parts; index++)
        run_part(function, job, items, parts, index);
}

void parallel_for(const Backend *backend, int64_t items, int64_t elements_per_item,
                  PartFunction *function, const void *job)
{
    parallel_run(backend, parallel_parts(backend, items, elements_per_item), items, function, job);
}
