#include "runner/launch/signals.h"

#include <signal.h>
#include <stdatomic.h>

#include "engine/support/alloc.h"

static const struct {
    int number;
    const char *name;
} STOPPING[] = {{SIGINT, "SIGINT"}, {SIGTERM, "SIGTERM"}, {SIGHUP, "SIGHUP"}, {SIGUSR1, "SIGUSR1"}};

static atomic_int received; /* a handler may run on any thread */

static void remember(int number)
{
    received = number;
}

sigset_t signals_that_stop(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(STOPPING); i++) {
        struct sigaction before;
        sigaction(STOPPING[i].number, NULL, &before);
        bool under_nohup = STOPPING[i].number == SIGHUP && before.sa_handler == SIG_IGN;
        if (!under_nohup)
            sigaddset(&set, STOPPING[i].number);
    }
    return set;
}

void signals_catch(void)
{
    /* A log reader that quits, as in `ddrun run ... 2>&1 | head`, must not take the run with it. */
    signal(SIGPIPE, SIG_IGN);
    sigset_t set = signals_that_stop();
    struct sigaction action = {.sa_handler = remember, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(STOPPING); i++)
        if (sigismember(&set, STOPPING[i].number))
            sigaction(STOPPING[i].number, &action, NULL);
}

const char *signals_received(void)
{
    for (size_t i = 0; i < COUNT_OF(STOPPING); i++)
        if (STOPPING[i].number == received)
            return STOPPING[i].name;
    return NULL;
}

bool signals_observe(void *context)
{
    (void)context;
    return signals_received() != NULL;
}
