/* One spelling for the parts of oneDNN's C API that differ between versions 2 and 3. */
#ifndef KERNELS_CPU_ONEDNN_COMPAT_H
#define KERNELS_CPU_ONEDNN_COMPAT_H

#include <dnnl.h>
#include <stdlib.h>

#include "kernels/kernel.h"

#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t Layout;
#else
typedef dnnl_memory_desc_t *Layout;
#endif

typedef struct {
    Layout x, weights, bias, y; /* bias may be NULL */
    const dnnl_dim_t *strides, *pad;
} ConvLayouts;

/* NULL on failure. */
static inline Layout layout_create(int rank, const dnnl_dims_t dims, dnnl_format_tag_t tag)
{
#if DNNL_VERSION_MAJOR >= 3
    Layout layout = NULL;
    dnnl_memory_desc_create_with_tag(&layout, rank, dims, dnnl_f32, tag);
#else
    Layout layout = calloc(1, sizeof *layout);
    if (layout)
        dnnl_memory_desc_init_by_tag(layout, rank, dims, dnnl_f32, tag);
#endif
    return layout;
}

static inline void layout_destroy(Layout layout)
{
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_destroy(layout);
#else
    free(layout);
#endif
}

/* `forward` is the hint that a gradient needs. NULL on failure. */
static inline dnnl_primitive_desc_t conv_describe(dnnl_engine_t engine, OpKind op,
                                                  const ConvLayouts *conv,
                                                  const_dnnl_primitive_attr_t attributes,
                                                  const_dnnl_primitive_desc_t forward)
{
    dnnl_primitive_desc_t result = NULL;
    dnnl_status_t status;
#if DNNL_VERSION_MAJOR >= 3
    if (op == OP_CONV)
        status = dnnl_convolution_forward_primitive_desc_create(
            &result, engine, dnnl_forward_training, dnnl_convolution_direct, conv->x, conv->weights,
            conv->bias, conv->y, conv->strides, NULL, conv->pad, conv->pad, attributes);
    else if (op == OP_CONV_BACK_DATA)
        status = dnnl_convolution_backward_data_primitive_desc_create(
            &result, engine, dnnl_convolution_direct, conv->x, conv->weights, conv->y,
            conv->strides, NULL, conv->pad, conv->pad, forward, attributes);
    else
        status = dnnl_convolution_backward_weights_primitive_desc_create(
            &result, engine, dnnl_convolution_direct, conv->x, conv->weights, conv->bias, conv->y,
            conv->strides, NULL, conv->pad, conv->pad, forward, attributes);
#else
    dnnl_convolution_desc_t operation;
    if (op == OP_CONV)
        status = dnnl_convolution_forward_desc_init(
            &operation, dnnl_forward_training, dnnl_convolution_direct, conv->x, conv->weights,
            conv->bias, conv->y, conv->strides, conv->pad, conv->pad);
    else if (op == OP_CONV_BACK_DATA)
        status = dnnl_convolution_backward_data_desc_init(&operation, dnnl_convolution_direct,
                                                          conv->x, conv->weights, conv->y,
                                                          conv->strides, conv->pad, conv->pad);
    else
        status = dnnl_convolution_backward_weights_desc_init(
            &operation, dnnl_convolution_direct, conv->x, conv->weights, conv->bias, conv->y,
            conv->strides, conv->pad, conv->pad);
    if (status == dnnl_success)
        status = dnnl_primitive_desc_create(&result, &operation, attributes, engine, forward);
#endif
    return status == dnnl_success ? result : NULL;
}

#endif
