/* Kernel selection, which is the same on every back end. */
#include "kernels/kernel.h"

const Kernel *backend_find_kernel(const Backend *backend, const Call *call)
{
    for (const Kernel *const *list = backend->kernels; *list; list++)
        for (const Kernel *kernel = *list; kernel->name; kernel++)
            if (kernel->op == call->op && (!kernel->accepts || kernel->accepts(call)))
                return kernel;
    return NULL;
}
