/* Times each launch with events, and names it to NVTX. A launch is charged to the call that began
 * it, so the calls that rode along take no time of their own. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/device.h"

/* Longer than the host takes to queue a call, so that the device never waits for it. */
enum { HEAD_START_NANOSECONDS_A_CALL = 20000, MAX_STAMPS_A_CALL = 8 };

struct Timing {
    const char *const *names;
    int call_count, stamp_count;
    struct {
        cudaEvent_t event;
        int call; /* that ended here */
    } stamps[];
};

static void stamp(Backend *backend)
{
    Device *device = device_of(backend);
    Timing *timing = device->timing;
    if (timing->stamp_count > timing->call_count * MAX_STAMPS_A_CALL) {
        device_fail(backend, "profile", "a kernel made too many launches to time");
        return;
    }
    cudaEvent_t *event = &timing->stamps[timing->stamp_count].event;
    if (!device_check(backend, "cudaEventCreate", cudaEventCreateWithFlags(event, 0)))
        return;
    timing->stamps[timing->stamp_count++].call = device->current_call;
    device_check(backend, "cudaEventRecord", cudaEventRecord(*event, device->stream));
}

void timing_before_launch(Backend *backend)
{
    const Device *device = device_of(backend);
    if (device->timing)
        nvtxRangePushA(device->timing->names[device->current_call]);
}

void timing_after_launch(Backend *backend)
{
    if (!device_of(backend)->timing)
        return;
    nvtxRangePop();
    stamp(backend);
}

void cuda_time_calls(Backend *backend, const TimedCalls *calls, double seconds[])
{
    Device *device = device_of(backend);
    size_t stamp_room = (size_t)calls->count * MAX_STAMPS_A_CALL + 1;
    Timing *timing = calloc(1, sizeof *timing + stamp_room * sizeof timing->stamps[0]);
    if (!timing) {
        device_fail(backend, "profile", "out of memory");
        return;
    }
    *timing = (Timing){calls->names, calls->count, 0};
    device_pause(backend, (int64_t)calls->count * HEAD_START_NANOSECONDS_A_CALL);
    device->timing = timing;
    stamp(backend);
    for (device->current_call = 0; device->current_call < calls->count; device->current_call++)
        calls->run(calls->context, device->current_call);
    backend->wait(backend);
    device->timing = NULL;
    for (int i = 1; i < timing->stamp_count; i++) {
        float milliseconds = 0;
        device_check(backend, "cudaEventElapsedTime",
                     cudaEventElapsedTime(&milliseconds, timing->stamps[i - 1].event,
                                          timing->stamps[i].event));
        seconds[timing->stamps[i].call] += 1e-3 * milliseconds;
    }
    for (int i = 0; i < timing->stamp_count; i++)
        cudaEventDestroy(timing->stamps[i].event);
    free(timing);
}
