/* Chooses the tiles for a convolution on the tensor cores, and launches it. */
#include "kernels/cuda/conv_mma.cuh"

namespace
{

/* Every GPU with these tensor cores gives a block 99 KB, of which the collector and the driver take
 * some. */
constexpr size_t OTHER_SHARED_BYTES = 5 << 10, SURE_SHARED_BYTES = (99 << 10) - OTHER_SHARED_BYTES;

/* Small tiles spread a small image over more multiprocessors. Large ones reload less. */
using SmallStrips = Strips<2, 1, 4>;
template <int SIZE> using LargeStrips = Strips<SIZE == 1 ? 2 : 4, 2, 4>;

Filter filter_of(const Call *call)
{
    const Tensor &weights = call->in[CONV_WEIGHTS];
    Filter filter = {(const float *)weights.data, (int)weights.shape.n, (int)weights.shape.c,
                     (int)(weights.shape.h * weights.shape.w)};
    filter.rows = (int)round_up(filter.outputs, CHUNK);
    filter.groups = (int)round_up(filter.inputs, CHUNK) / GROUP;
    filter.pitch = filter.taps * filter.groups + 1; /* odd, so that eight rows cover the banks */
    if (filter.outputs % CHUNK == 0 && filter.inputs % CHUNK == 0 &&
        (uintptr_t)weights.data % 16 == 0)
        filter.quads_inverse = UINT32_MAX / (filter.taps * filter.inputs / 4) + 1;
    filter.is_settled = call->attrs.weights_are_parameters;
    return filter;
}

GradientSource source_of(const Call *call)
{
    const Tensor *in = call->in;
    GradientSource source = {{view_of(in[CONV_X]), view_of(in[CONV_COEFFS])}};
    if (call->op != OP_CONV)
        source = {{view_of(in[CONV_DY]), view_of(in[CONV_DMOMENTS])},
                  view_of(in[CONV_Y]),
                  view_of(in[CONV_MOMENTS]),
                  view_of(call->out[2]),
                  1 / (float)shape_pixels(in[CONV_DY].shape),
                  call->op == OP_CONV_BACK_FUSED && call->attrs.activate ? call->attrs.slope : 1};
    source.has_recipe = call->op == OP_CONV ? source.coeffs.data : source.y.data;
    DType dtype = call->attrs.multiply_in;
    source.whole_groups = has_whole_groups(source.values, dtype) &&
                          has_whole_groups(source.y, dtype) &&
                          has_whole_groups(source.completed, dtype) &&
                          has_aligned_rows(source.coeffs) && has_aligned_rows(source.moments);
    return source;
}

/* All but the number of blocks. */
template <int SIZE, class Shape> ConvOperands operands_of(const Call *call)
{
    bool backward = call->op != OP_CONV;
    DType dtype = call->attrs.multiply_in;
    ConvOperands conv = {source_of(call),
                         filter_of(call),
                         tiling_of(conv_y(call), Shape::HEIGHT, Shape::WIDTH),
                         view_of(call->out[0]),
                         backward ? view_of(call->in[CONV_X]) : View{},
                         view_of(call->in[IN_ADDEND]),
                         view_of(call->in[backward ? CONV_COEFFS : CONV_BIAS])};
    conv.whole_groups = has_whole_groups(conv.out, dtype) && has_whole_groups(conv.x, dtype) &&
                        has_whole_groups(conv.addend, dtype) && has_aligned_rows(conv.per_channel);
    conv.chunks = backward ? conv.filter.rows / CHUNK : conv.filter.groups / 2;
    conv.slices = backward ? conv.filter.groups / 2 : conv.filter.rows / CHUNK;
    conv.slope = slope_of(call);
    using Layout = TileLayout<Shape::HEIGHT, Shape::WIDTH, SIZE / 2>;
    conv.shared_bytes =
        (conv.filter.rows * conv.filter.pitch + Layout::TABLE + 2 * conv.chunks * Layout::PLANE) *
            sizeof(uint4) +
        conv.slices * Shape::COUNT * WARP * sizeof(float);

    return conv;
}

template <class Job> void start(Backend *backend, const Call *call, ConvOperands conv)
{
    const Device *device = device_of(backend);
    const Tensor &totals = call->out[1];
    int resident = 2 * (conv.shared_bytes + OTHER_SHARED_BYTES) <= device->shared_bytes ? 2 : 1;
    int64_t room = min64(resident * device->multiprocessors - tensor_present(&totals),
                         MAILBOX_SLOTS / MAX_COLLECTED_CHANNELS);
    conv.blocks = divide_up(conv.tiling.count, divide_up(conv.tiling.count, room));
    /* Blocks that start early go wherever there is room. Asking for over half of the shared memory
     * keeps two from sharing a multiprocessor while another has none. */
    if (conv.blocks < device->multiprocessors && conv.filter.taps > 1)
        conv.shared_bytes = max64(conv.shared_bytes, device->shared_bytes / 2 - 3072);

    Job job = {conv};
    hold(backend, call, launch_collected<Job>, &job, sizeof job);
    if (tensor_present(&totals) && call->op == OP_CONV)
        collect_moments(backend, totals, shape_pixels(conv_y(call).shape), (int)conv.blocks);
    else if (tensor_present(&totals))
        collect_norm_gradient(backend, totals, call->in[CONV_COEFFS], (int)conv.blocks);
}

template <int SIZE, class Shape>
void start_tiled(Backend *backend, const Call *call, const ConvOperands &conv)
{
    bool backward = call->op != OP_CONV;
    if (call->attrs.multiply_in == DTYPE_BF16 && backward)
        start<ConvMma<DTYPE_BF16, SIZE, Shape, true>>(backend, call, conv);
    else if (call->attrs.multiply_in == DTYPE_BF16)
        start<ConvMma<DTYPE_BF16, SIZE, Shape, false>>(backend, call, conv);
    else if (backward)
        start<ConvMma<DTYPE_F16, SIZE, Shape, true>>(backend, call, conv);
    else
        start<ConvMma<DTYPE_F16, SIZE, Shape, false>>(backend, call, conv);
}

bool fits(const Device *device, const ConvOperands &conv)
{
    return conv.shared_bytes + OTHER_SHARED_BYTES <= device->shared_bytes;
}

template <int SIZE> void start_sized(Backend *backend, const Call *call)
{
    const Device *device = device_of(backend);
    ConvOperands large = operands_of<SIZE, LargeStrips<SIZE>>(call);
    if (2 * large.tiling.count >= device->multiprocessors && fits(device, large))
        start_tiled<SIZE, LargeStrips<SIZE>>(backend, call, large);
    else
        start_tiled<SIZE, SmallStrips>(backend, call, operands_of<SIZE, SmallStrips>(call));
}

void conv(Backend *backend, const Call *call, const Plan *)
{
    int size = call->attrs.window.size.h;
    (size == 1 ? start_sized<1> : size == 5 ? start_sized<5> : start_sized<7>)(backend, call);
}

bool accepts(const Call *call)
{
    Shape weights = conv_weights(call).shape;
    auto smallest = weights.h == 1   ? operands_of<1, SmallStrips>
                    : weights.h == 5 ? operands_of<5, SmallStrips>
                                     : operands_of<7, SmallStrips>;
    return suits_tensor_cores(call) && max64(weights.n, weights.c) <= MAX_COLLECTED_CHANNELS &&
           smallest(call).shared_bytes <= SURE_SHARED_BYTES;
}

bool prepare(Backend *backend, const Call *call, Plan *)
{
    int size = call->attrs.window.size.h;
    auto largest = size == 1   ? operands_of<1, LargeStrips<1>>
                   : size == 5 ? operands_of<5, LargeStrips<5>>
                               : operands_of<7, LargeStrips<7>>;
    return conv_check_expect(backend, call, fits(device_of(backend), largest(call)));
}

} // namespace

const Kernel cuda_mma_conv_kernels[] = {
    {"conv_mma", OP_CONV, conv, accepts, prepare},
    {"conv_back_data_mma", OP_CONV_BACK_DATA, conv, accepts, prepare},
    {"conv_back_fused_mma", OP_CONV_BACK_FUSED, conv, accepts, prepare},
    {},
};
