/* The CPU back end: which kernels it offers on this processor, best first. */
#include <stdio.h>

#include "kernels/cpu/mpi_link.h"
#include "kernels/cpu/onednn.h"
#include "kernels/host_memory.h"
#include "kernels/machine.h"
#include "kernels/reference/reference.h"

/* Each file in vector/ is compiled once for each instruction set. */
#define VECTOR_LISTS(isa)                                                                       \
    pointwise_kernels_##isa, norm_kernels_##isa, pool_kernels_##isa, upsample_kernels_##isa,    \
        loss_kernels_##isa, ssim_kernels_##isa, update_kernels_##isa, bias_kernels_##isa,       \
        dropout_kernels_##isa, frame_kernels_##isa, basis_kernels_##isa, formula_kernels_##isa, \
        resample_kernels_##isa, depthwise_kernels_##isa

/* Reference kernels serve the operations on a handful of numbers, and never a convolution. */
#define SHARED_LISTS                                                                  \
    onednn_kernels, reference_pointwise_kernels, reference_norm_kernels,              \
        reference_resample_kernels, reference_loss_kernels, reference_update_kernels, \
        reference_rank_kernels, reference_basis_kernels

typedef const Kernel KernelList[];

extern KernelList VECTOR_LISTS(baseline);
static const Kernel *const baseline_lists[] = {VECTOR_LISTS(baseline), SHARED_LISTS, NULL};

#ifdef __x86_64__
#define SPARSE(isa) sparse_kernels_##isa, sparse_1x1_kernels_##isa
#define WINOGRAD(isa) winograd_blocks_kernels_##isa, winograd_kernels_##isa
#define DIRECT(isa)                                                                             \
    blocks_kernels_##isa, conv_1x1_kernels_##isa, conv_first_kernels_##isa, conv_kernels_##isa, \
        conv_weights_kernels_##isa
#define SMALL_WINOGRAD(isa) small_winograd_blocks_kernels_##isa, small_winograd_kernels_##isa

extern KernelList SPARSE(avx2), WINOGRAD(avx2), DIRECT(avx2), SMALL_WINOGRAD(avx2),
    VECTOR_LISTS(avx2);
extern KernelList SPARSE(avx512), WINOGRAD(avx512), DIRECT(avx512), SMALL_WINOGRAD(avx512);
static const Kernel *const avx2_lists[] = {
    SPARSE(avx2),       WINOGRAD(avx2), DIRECT(avx2), SMALL_WINOGRAD(avx2),
    VECTOR_LISTS(avx2), SHARED_LISTS,   NULL};
/* Narrow vectors and fewer multiplications are better than wide ones and all of them. */
static const Kernel *const avx512_lists[] = {
    SPARSE(avx512),         WINOGRAD(avx512),     WINOGRAD(avx2),     DIRECT(avx512), DIRECT(avx2),
    SMALL_WINOGRAD(avx512), SMALL_WINOGRAD(avx2), VECTOR_LISTS(avx2), SHARED_LISTS,   NULL};
#endif

Backend cpu_backend(int threads, CpuIsa isa)
{
    Backend backend = {.threads = threads ? threads : machine_usable_cores(),
                       .kernels = baseline_lists};
    const char *isa_name = "baseline";
#ifdef __x86_64__
    if (isa != CPU_ISA_BASELINE && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma")) {
        bool wide = isa == CPU_ISA_BEST && __builtin_cpu_supports("avx512f");
        backend.kernels = wide ? avx512_lists : avx2_lists;
        isa_name = wide ? "AVX2, AVX-512" : "AVX2";
    }
#endif
    char processor[96];
    machine_processor_name(processor, sizeof processor);
    snprintf(backend.device_name, sizeof backend.device_name, "%s (%s)", processor, isa_name);
    onednn_describe(backend.libraries, sizeof backend.libraries);
    host_memory_attach(&backend);
    mpi_link_attach(&backend);
    return backend;
}
