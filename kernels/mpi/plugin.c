#include "kernels/mpi/plugin.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double SPIN_SECONDS = 1e-3;
enum { NAP_MICROSECONDS = 50, MAX_PIECE = 1 << 30 };

static void start(int *rank, int *count, char *version, size_t version_size)
{
    /* Or Open MPI 4, under a PMIx server that it does not know, makes each rank a job of one. */
    setenv("OMPI_MCA_schizo", "ompi", 0);
    int provided, length;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, count);
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &length);
    snprintf(version, version_size, "%.*s", (int)strcspn(text, ",\n"), text);
}

/* MPI waits by spinning, which would take a core from a late rank that shares it. */
static void await_all(void)
{
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    double began = MPI_Wtime();
    int arrived = 0;
    while (MPI_Test(&barrier, &arrived, MPI_STATUS_IGNORE) == MPI_SUCCESS && !arrived)
        if (MPI_Wtime() - began > SPIN_SECONDS)
            usleep(NAP_MICROSECONDS);
}

static void reduce(char *data, size_t count, size_t width, MPI_Datatype type, MPI_Op operation)
{
    await_all();
    for (size_t done = 0; done < count; done += MAX_PIECE)
        MPI_Allreduce(MPI_IN_PLACE, data + done * width,
                      (int)(count - done < MAX_PIECE ? count - done : MAX_PIECE), type, operation,
                      MPI_COMM_WORLD);
}

static void sum(void *numbers, size_t count, DType dtype)
{
    reduce(numbers, count, dtype_bytes(dtype), dtype == DTYPE_F64 ? MPI_DOUBLE : MPI_FLOAT,
           MPI_SUM);
}

static void merge(void *bytes, size_t count)
{
    reduce(bytes, count, 1, MPI_BYTE, MPI_BOR);
}

static void finish(void)
{
    MPI_Finalize();
}

__attribute__((visibility("default")))
const MpiPlugin MPI_PLUGIN_ENTRY = {start, sum, merge, finish};
