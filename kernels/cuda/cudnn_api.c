#include "kernels/cuda/cudnn_api.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/library.h"

bool cudnn_check(Backend *backend, const char *what, cudnnStatus_t status)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return true;
    const Cudnn *cudnn = device_of(backend)->cudnn;
    char detail[400] = "", why[512];
    cudnn->cudnnGetLastErrorString(detail, sizeof detail);
    snprintf(why, sizeof why, "%s %s", cudnn->cudnnGetErrorString(status), detail);
    device_fail(backend, what, why);
    return false;
}

static void describe(Backend *backend, void *library)
{
    Dl_info found = {.dli_fname = "an unknown place"};
    dladdr(dlsym(library, "cudnnGetVersion"), &found);
    size_t version = device_of(backend)->cudnn->cudnnGetVersion(),
           used = strlen(backend->libraries);
    snprintf(backend->libraries + used, sizeof backend->libraries - used,
             ", cuDNN %zu.%zu.%zu (%s)", version / 10000, version / 100 % 100, version % 100,
             found.dli_fname);
}

bool cudnn_open(Backend *backend)
{
    static const LibraryName NAME = {"libcudnn.so.9", "DDRUN_CUDNN", "nvidia/cudnn/lib"};
    Device *device = device_of(backend);
    char reason[512] = "out of memory";
    Cudnn *cudnn = device->cudnn = calloc(1, sizeof *cudnn);
    void *library = cudnn ? library_open(&NAME, reason, sizeof reason) : NULL;
    if (!library) {
        device_fail(backend, "cuDNN", reason);
        return false;
    }
#define BIND(name) \
    device_bind(backend, library, #name, (void *)&cudnn->name, "cuDNN 9.1 or later is needed");
    CUDNN_FUNCTIONS(BIND)
    if (backend->failure)
        return false;
    describe(backend, library);
    return cudnn_check(backend, "cudnnCreate", cudnn->cudnnCreate(&cudnn->handle)) &&
           cudnn_check(backend, "cudnnSetStream",
                       cudnn->cudnnSetStream(cudnn->handle, device->stream));
}

void cudnn_close(Cudnn *cudnn)
{
    if (cudnn && cudnn->handle) {
        cudnn_conv_free_all(cudnn);
        cudnn->cudnnDestroy(cudnn->handle);
    }
    free(cudnn);
}
