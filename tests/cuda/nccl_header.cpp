/* Where NCCL's own header is installed, ddrun's declarations must agree with it. */
#include "kernels/cuda/nccl_api.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

static_assert(+NCCL_OK == ncclSuccess && +NCCL_MISUSED == ncclInvalidUsage);
static_assert(+NCCL_U8 == ncclUint8 && +NCCL_F32 == ncclFloat32 && +NCCL_F64 == ncclFloat64);
static_assert(+NCCL_MAXIMUM == ncclMax && +NCCL_MEAN == ncclAvg);
static_assert(sizeof(NcclId) == sizeof(ncclUniqueId));
static_assert(NCCL_VERSION_WITH_MEANS == NCCL_VERSION(2, 10, 0));
#endif
