#include "engine/formats/scratch.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/support/alloc.h"
#include "engine/support/path.h"

static int shared = -1;

/* Not tmpfile(), which ignores TMPDIR. */
int scratch_create(void)
{
    char *path = text_format("%s/ddrun-XXXXXX", path_of_temporaries());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    free(path);
    return descriptor;
}

static void create_shared(void)
{
    shared = scratch_create();
    if (shared < 0)
        shared = memfd_create("ddrun", MFD_CLOEXEC);
}

int scratch_shared(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_shared);
    return shared;
}

uint64_t scratch_reserve(uint64_t bytes)
{
    static _Atomic uint64_t used;
    return atomic_fetch_add(&used, bytes);
}
