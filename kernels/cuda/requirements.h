/* The Makefile builds the plugin only if nvcc accepts this. */
#include <cudnn_version.h>

#if 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ < 1201 || CUDNN_VERSION < 90100
#error "ddrun's CUDA plugin needs CUDA 12.1 and cuDNN 9.1, or later"
#endif
