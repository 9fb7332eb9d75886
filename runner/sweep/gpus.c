#include "runner/sweep/gpus.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/support/alloc.h"
#include "kernels/plugin.h"

/* In a process of its own, since CUDA reads the variable once, and keeps memory on what it opens.
 */
static bool can_open(const char *name)
{
    pid_t probe = fork();
    if (probe == 0) {
        Backend backend = {0};
        char reason[1024];
        setenv("CUDA_VISIBLE_DEVICES", name, 1);
        _exit(!cuda_backend_open(&backend, &(CudaOptions){0}, reason, sizeof reason));
    }
    int status = 1;
    return probe > 0 && waitpid(probe, &status, 0) == probe && status == 0;
}

Listing gpus_find(size_t wanted)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    Listing gpus = {0};
    while (gpus.count < wanted && (!visible || *visible)) {
        size_t length = visible ? strcspn(visible, ",") : 0;
        char *name =
            visible ? text_format("%.*s", (int)length, visible) : text_format("%zu", gpus.count);
        if (!can_open(name)) { /* CUDA, too, reads the list only as far as its first bad name */
            free(name);
            break;
        }
        *ARRAY_PUSH(gpus.names, gpus.count) = name;
        if (visible)
            visible += length + (visible[length] == ',');
    }
    return gpus;
}
