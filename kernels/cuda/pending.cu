/* Holds a job back, and launches it when nothing more can join it. */
#include "kernels/cuda/pending.cuh"

#include <stdlib.h>

#include <utility>

namespace
{

struct Nothing {
    int64_t blocks;

    __device__ void operator()(int) const
    {
    }
};

struct Pause {
    int64_t nanoseconds, blocks;

    __device__ void operator()(int) const
    {
        sleep_for(nanoseconds);
    }
};

bool disturbs(const Call &writer, const Call &other)
{
    bool found = false;
    for (const Tensor &written : writer.out) {
        for (const Tensor &read : other.in)
            found |= overlap(written, read);
        for (const Tensor &also_written : other.out)
            found |= overlap(written, also_written);
    }
    return found;
}

} // namespace

Pending *pending_create(void)
{
    return (Pending *)calloc(1, sizeof(Pending));
}

int device_code_capability(void)
{
    return compiled_capability(run_job<WithTail<Nothing>>);
}

void device_pause(Backend *backend, int64_t nanoseconds)
{
    launch(backend, Pause{nanoseconds, 1});
}

Tail take_tail(Backend *backend)
{
    Device *device = device_of(backend);
    Tail tail = device->pending->tail;
    tail.arrivals = device->arrivals;
    device->pending->tail.count = 0;
    return tail;
}

void pending_flush(Backend *backend)
{
    Device *device = device_of(backend);
    Pending *pending = device->pending;
    int current_call = std::exchange(device->current_call, pending->first_call);
    if (pending->launcher)
        pending->launcher(backend, pending->job);
    pending->launcher = nullptr;
    pending->member_count = pending->offered_parts = 0;
    pending->collector = {};
    Nothing nothing = {1};
    if (pending->tail.count > 0)
        launch_with_tail<Nothing>(backend, &nothing);
    device->current_call = pending->first_call = current_call;
}

Collector &held_collector(Backend *backend)
{
    return device_of(backend)->pending->collector;
}

void hold(Backend *backend, const Call *call, Launcher *launcher, const void *job, size_t bytes)
{
    Pending *pending = device_of(backend)->pending;
    pending_flush(backend);
    pending->launcher = launcher;
    memcpy(pending->job, job, bytes);
    if (call)
        pending->members[pending->member_count++] = *call;
}

void *hold_batch(Backend *backend, Launcher *launcher, size_t bytes, int room, const Call *call)
{
    Pending *pending = device_of(backend)->pending;
    int count = pending->member_count;
    bool joins = pending->launcher == launcher && count > 0 && count < room;
    for (int i = 0; joins && i < count; i++)
        joins = !disturbs(pending->members[i], *call) && !disturbs(*call, pending->members[i]);
    if (!joins) {
        pending_flush(backend);
        pending->launcher = launcher;
        memset(pending->job, 0, bytes);
    }
    pending->members[pending->member_count++] = *call;
    return pending->job;
}

SmallOp &queue_small_op(Backend *backend, bool ends_sum)
{
    Pending *pending = device_of(backend)->pending;
    if (pending->tail.count == TAIL_ROOM || (!pending->launcher && pending->tail.count == 0))
        pending_flush(backend);
    if (!ends_sum)
        pending->member_count = 0;
    return pending->tail.ops[pending->tail.count++] = SmallOp{};
}
