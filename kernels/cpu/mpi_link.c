#include "kernels/cpu/mpi_link.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>

#include "kernels/mpi/plugin.h"
#include "kernels/plugin.h"

static struct {
    const MpiPlugin *plugin;
    int rank, count;
    char version[64];
    double waited_seconds;
} mpi;

bool mpi_link_start(char *reason, size_t reason_size)
{
    static const PluginName NAME = {"mpi.so", NAME_OF(MPI_PLUGIN_ENTRY), "Open MPI",
                                    .shares_symbols = true};
    if (mpi.plugin)
        return true;
    mpi.plugin = plugin_load(&NAME, reason, reason_size);
    if (mpi.plugin)
        mpi.plugin->start(&mpi.rank, &mpi.count, mpi.version, sizeof mpi.version);
    return mpi.plugin != NULL;
}

void mpi_link_finish(void)
{
    if (mpi.plugin)
        mpi.plugin->finish();
    mpi.plugin = NULL;
}

static bool connect_ranks(Backend *backend, const Peers *peers)
{
    static char reason[160];
    if (!mpi.plugin)
        snprintf(reason, sizeof reason, "MPI was not started, as the job began on GPUs");
    else if (mpi.rank != peers->rank || mpi.count != peers->count)
        snprintf(reason, sizeof reason, "PMIx makes this rank %d of %d, but MPI rank %d of %d",
                 peers->rank, peers->count, mpi.rank, mpi.count);
    else
        backend->linked = true;
    if (!backend->linked) {
        backend->failure = reason;
        return false;
    }
    size_t used = strlen(backend->libraries);
    snprintf(backend->libraries + used, sizeof backend->libraries - used, ", %s", mpi.version);
    return true;
}

static bool merge(Backend *backend, void *host, size_t bytes)
{
    mpi.plugin->merge(host, bytes);
    return true;
}

static void average(Backend *backend, void *numbers, size_t count, DType dtype)
{
    double began = omp_get_wtime();
    mpi.plugin->sum(numbers, count, dtype);
    if (dtype == DTYPE_F64) {
        for (size_t i = 0; i < count; i++)
            ((double *)numbers)[i] /= mpi.count;
    } else {
        float ranks = (float)mpi.count;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            ((float *)numbers)[i] /= ranks;
    }
    mpi.waited_seconds += omp_get_wtime() - began;
}

static double waited_seconds(Backend *backend)
{
    return mpi.waited_seconds;
}

void mpi_link_attach(Backend *backend)
{
    backend->connect = connect_ranks;
    backend->merge = merge;
    backend->average = average;
    backend->waited_seconds = waited_seconds;
}
