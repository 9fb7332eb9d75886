#include "kernels/host_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/machine.h"

enum { HUGE_PAGE_BYTES = 2 << 20, CACHE_LINE_BYTES = 64 };

static void *host_alloc(Backend *backend, size_t bytes)
{
    bool huge = bytes >= HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE_BYTES : CACHE_LINE_BYTES, bytes ? bytes : 1))
        return NULL;
    /* A tile of a 512-pixel image spans dozens of small pages, more than the TLB holds. */
    if (huge)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memset(memory, 0, bytes);
}

static void host_free(Backend *backend, void *memory)
{
    free(memory);
}

static void host_upload(Backend *backend, void *device, const void *host, size_t bytes)
{
    memcpy(device, host, bytes);
}

static bool host_download(Backend *backend, void *host, const void *device, size_t bytes)
{
    memcpy(host, device, bytes);
    return !backend->failure;
}

static void host_copy(Backend *backend, void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

static size_t host_available_bytes(Backend *backend)
{
    return machine_available_bytes();
}

static size_t host_peak_bytes(Backend *backend)
{
    return machine_peak_resident_bytes();
}

void host_memory_attach(Backend *backend)
{
    backend->alloc = host_alloc;
    backend->free = host_free;
    backend->upload = host_upload;
    backend->download = host_download;
    backend->copy = host_copy;
    backend->available_bytes = host_available_bytes;
    backend->peak_bytes = host_peak_bytes;
}
