#include "kernels/plugin.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUOTE(text) #text
#define NAME_OF(macro) QUOTE(macro)

static void locate_plugin(char *path, size_t size)
{
    const char *chosen = getenv("DDRUN_CUDA_PLUGIN");
    char program[PATH_MAX] = "";
    if (chosen && *chosen)
        snprintf(path, size, "%s", chosen);
    else if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        snprintf(path, size, "%s/lib/ddrun/cuda.so", dirname(dirname(program)));
}

bool cuda_backend_open(Backend *backend, const CudaOptions *options, char *reason,
                       size_t reason_size)
{
    char path[PATH_MAX] = "";
    locate_plugin(path, sizeof path);
    if (access(path, F_OK) != 0) {
        snprintf(reason, reason_size, "ddrun was built without nvcc, so %s is missing", path);
        return false;
    }
    /* Never closed: the CUDA runtime leaves exit handlers behind. */
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = plugin ? dlsym(plugin, NAME_OF(PLUGIN_ENTRY)) : NULL;
    if (!symbol) {
        snprintf(reason, reason_size, "the CUDA plugin does not suit this ddrun: %s", dlerror());
        return false;
    }
    CudaOpen *open_backend;
    memcpy(&open_backend, &symbol, sizeof symbol);
    return open_backend(backend, options, reason, reason_size);
}
