#include "engine/support/parallel.h"

#include "engine/support/error.h"

/* In chunks, as the observer may be called only on this thread. */
bool parallel_each(int64_t count, ParallelWork *work, void *context, int threads,
                   const DdObserver *observer, DdError *error)
{
    int64_t chunk = 32 * (int64_t)threads, first_failure = INT64_MAX;
    for (int64_t first = 0; first < count && first_failure == INT64_MAX; first += chunk) {
        if (observer_asks_to_stop(observer))
            break;
        int64_t end = first + chunk < count ? first + chunk : count;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
        for (int64_t i = first; i < end; i++) {
            DdError failure;
            if (work(context, i, &failure))
                continue;
#pragma omp critical
            if (i < first_failure) {
                first_failure = i;
                *error = failure;
            }
        }
    }
    return first_failure == INT64_MAX;
}
