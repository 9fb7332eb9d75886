/* The Makefile builds the plugin only if nvcc accepts this. */
#include <cudnn_version.h>

#if __CUDACC_VER_MAJOR__ < 12 || CUDNN_VERSION < 90100
#error "ddrun's CUDA plugin needs CUDA 12 and cuDNN 9.1, or later"
#endif
