#include "engine/passes/timing.h"

#include "engine/support/alloc.h"
#include "engine/support/clock.h"

static void run_call(const void *program, int index)
{
    program_run_launch(program, index);
}

static void time_on_host(Backend *backend, const TimedCalls *calls, double seconds[])
{
    (void)backend;
    for (int n = 0; n < calls->count; n++) {
        double started = clock_seconds();
        calls->run(calls->context, n);
        seconds[n] = clock_seconds() - started;
    }
}

DdTiming *program_run_timed(const Program *program, const char *phase)
{
    static const char *const PHASES[] = {
        [PHASE_FORWARD] = "forward", [PHASE_BACKWARD] = "backward", [PHASE_UPDATE] = "update"};
    Backend *backend = program->graph.state->backend;
    int count = program->graph.node_count;
    DdTiming *timings = alloc_zeroed((size_t)count, sizeof *timings);
    const char **names = alloc_zeroed((size_t)count, sizeof *names);
    double *seconds = alloc_zeroed((size_t)count, sizeof *seconds);
    for (int n = 0; n < count; n++) {
        timings[n] = (DdTiming){.phase = phase ? phase : PHASES[program->graph.nodes[n].phase],
                                .calls = 1,
                                .flops = program->launches[n].flops};
        launch_describe(&program->launches[n], timings[n].kernel, sizeof timings[n].kernel);
        names[n] = timings[n].kernel;
    }
    TimedCalls calls = {count, names, run_call, program};
    (backend->time_calls ? backend->time_calls : time_on_host)(backend, &calls, seconds);
    for (int n = 0; n < count; n++)
        timings[n].seconds = seconds[n];
    free(seconds);
    free(names);
    return timings;
}
