#include "kernels/plugin.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const PluginName CUDA = {"cuda.so", NAME_OF(PLUGIN_ENTRY), "nvcc",
                                .variable = "DDRUN_CUDA_PLUGIN"};

static void locate_plugin(const PluginName *name, char *path, size_t size)
{
    const char *chosen = name->variable ? getenv(name->variable) : NULL;
    char program[PATH_MAX] = "";
    if (chosen && *chosen)
        snprintf(path, size, "%s", chosen);
    else if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        snprintf(path, size, "%s/lib/ddrun/%s", dirname(dirname(program)), name->file);
}

void *plugin_load(const PluginName *name, char *reason, size_t reason_size)
{
    char path[PATH_MAX] = "";
    locate_plugin(name, path, sizeof path);
    if (access(path, F_OK) != 0) {
        snprintf(reason, reason_size, "ddrun was built without %s, so %s is missing", name->needs,
                 path);
        return NULL;
    }
    /* Never closed: the libraries leave exit handlers behind. */
    void *plugin = dlopen(path, RTLD_NOW | (name->shares_symbols ? RTLD_GLOBAL : RTLD_LOCAL));
    void *symbol = plugin ? dlsym(plugin, name->symbol) : NULL;
    if (!symbol)
        snprintf(reason, reason_size, "the plugin %s does not suit this ddrun: %s", name->file,
                 dlerror());
    return symbol;
}

bool cuda_backend_open(Backend *backend, const CudaOptions *options, char *reason,
                       size_t reason_size)
{
    const CudaPlugin *plugin = plugin_load(&CUDA, reason, reason_size);
    return plugin && plugin->open(backend, options, reason, reason_size);
}

int cuda_count_gpus(void)
{
    char ignored[1];
    const CudaPlugin *plugin = plugin_load(&CUDA, ignored, sizeof ignored);
    return plugin ? plugin->count_gpus() : 0;
}
