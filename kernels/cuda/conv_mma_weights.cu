/* Weight gradients on the tensor cores. The pixels are what is summed over, so a block keeps some
 * of the weights in registers while it goes through a part of the tiles, and a second launch adds
 * up the parts. No layer has enough such blocks to fill a GPU, so all of a step's layers share the
 * two launches. */
#include <algorithm>

#include "kernels/cuda/mma_tile.cuh"

namespace
{

constexpr int WARPS = 5, LOADERS = WARPS * WARP, MAX_CHANNELS = 128, MAX_PARTS = 128;
constexpr int TILE_WIDTH = 2 * CHUNK;

/* A block's share of the weights. With a window, it is 16 inputs (8 for the widest) x 16 outputs,
 * and a warp has one column of the taps. Without, it is 80 inputs x 64 outputs, and a warp has 16
 * of the inputs. */
template <int SIZE> struct Share {
    static constexpr int INPUTS = SIZE == 1 ? WARPS * CHUNK : SIZE == 5 ? CHUNK : GROUP;
    static constexpr int OUTPUTS = SIZE == 1 ? 4 * CHUNK : CHUNK;
    static constexpr int MATRICES = SIZE == 1 ? OUTPUTS / CHUNK : SIZE; /* that a warp sums */
    static constexpr int HEIGHT = SIZE == 1 ? 4 : 16;
    static constexpr int COLUMN_SETS = (SIZE + WARPS - 1) / WARPS;

    template <DType T> using X = Tile<T, HEIGHT, TILE_WIDTH, 0, LOADERS, Recipe::NORMALIZED>;
    /* The halo is on dy, which needs no arithmetic as it is loaded. */
    template <DType T> using Dy = Tile<T, HEIGHT, TILE_WIDTH, SIZE / 2, LOADERS, Recipe::PLAIN>;

    static constexpr int X_ROOM = X<DTYPE_BF16>::TABLE + INPUTS / GROUP * X<DTYPE_BF16>::PLANE;
    static constexpr size_t SHARED_BYTES =
        (X_ROOM + Dy<DTYPE_BF16>::TABLE + OUTPUTS / GROUP * Dy<DTYPE_BF16>::PLANE) * sizeof(uint4);
};

/* A part's sums are laid out as the weights are, with the bias's after them. */
struct AddParts {
    float *partials, *dweights, *dbias;
    int parts, weight_count, sum_count;
    DType dtype;
    int64_t blocks;

    __device__ void operator()(int block) const
    {
        constexpr int IN_FLIGHT = 16;
        int at = block * THREADS + (int)threadIdx.x;
        if (at >= sum_count)
            return;
        float total = 0;
        for (int first = 0; first < parts; first += IN_FLIGHT) {
            float loaded[IN_FLIGHT], some = 0;
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                loaded[i] =
                    first + i < parts ? *in_global(partials + (first + i) * sum_count + at) : 0;
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                some += loaded[i];
            total += some;
        }
        if (at < weight_count)
            *in_global(dweights + at) = rounded(dtype, total);
        else
            *in_global(dbias + at - weight_count) = total;
    }
};

struct Layer {
    TileSource x, dy;
    Tiling tiling;
    int size, input_shares, output_shares;
    AddParts totals;
    int64_t blocks;
};

template <DType T, int SIZE> struct WarpSums {
    using Own = Share<SIZE>;
    using X = typename Own::template X<T>;
    using Dy = typename Own::template Dy<T>;

    /* Rows are outputs; `low` has the first eight inputs. Every column of `bias` is the same. */
    float4 low[Own::MATRICES], high[Own::MATRICES], bias;

    __device__ void add(int matrix, uint4 dy, uint4 x)
    {
        multiply_add<T>(low[matrix], dy, x.x, x.y);
        if (Own::INPUTS > GROUP)
            multiply_add<T>(high[matrix], dy, x.z, x.w);
    }

    __device__ void add_bias(uint4 dy)
    {
        multiply_add<T>(bias, dy, pack<T>(1, 1), pack<T>(1, 1));
    }

    /* `x` and `dy` are this lane's rows for load_matrices, at the top of 16 columns. */
    __device__ void add_window(const uint4 *x, const uint4 *dy, bool with_bias)
    {
        uint4 rows[Own::HEIGHT + SIZE - 1];
#pragma unroll
        for (int r = 0; r < Own::HEIGHT + SIZE - 1; r++) {
            rows[r] = load_matrices<true>(dy + r * Dy::PITCH);
            if (r < SIZE - 1)
                continue;
            uint4 inputs = load_matrices<true>(x + (r - SIZE + 1) * X::PITCH);
#pragma unroll
            for (int down = 0; down < SIZE; down++)
                add(down, rows[r - down], inputs);
            if (with_bias)
                add_bias(rows[r - SIZE / 2]);
        }
    }

    __device__ void add_pointwise(const uint4 *x, const uint4 *dy, bool has_inputs,
                                  int output_chunks)
    {
        int warp = (int)threadIdx.x / WARP;
#pragma unroll
        for (int r = 0; r < Own::HEIGHT; r++, x += X::PITCH, dy += Dy::PITCH) {
            if (WARPS - 1 - warp < output_chunks)
                add_bias(load_matrices<true>(dy + 2 * (WARPS - 1 - warp) * Dy::PLANE));
            if (!has_inputs)
                continue;
            uint4 inputs = load_matrices<true>(x);
#pragma unroll
            for (int chunk = 0; chunk < Own::MATRICES; chunk++)
                if (chunk < output_chunks)
                    add(chunk, load_matrices<true>(dy + 2 * chunk * Dy::PLANE), inputs);
        }
    }
};

__device__ int chunks_from(int first, int channels, int room)
{
    return ((channels - first < room ? channels - first : room) + CHUNK - 1) / CHUNK;
}

template <DType T, int SIZE> __device__ void sum_part(const Layer &layer, int block)
{
    using Own = Share<SIZE>;
    using Mine = WarpSums<T, SIZE>;
    int lane = (int)threadIdx.x % WARP, warp = (int)threadIdx.x / WARP;
    int inputs = layer.x.values.channels, outputs = layer.dy.values.channels;
    /* The blocks that read the same tiles are neighbours, and so meet in the cache. */
    int across = block % Own::COLUMN_SETS * WARPS + warp;
    Spot share = spot_at({layer.output_shares, layer.input_shares}, block / Own::COLUMN_SETS);
    int part = share.plane, first_output = share.h * Own::OUTPUTS,
        first_input = share.w * Own::INPUTS;
    int input_chunks = chunks_from(first_input, inputs, Own::INPUTS);
    int output_chunks = chunks_from(first_output, outputs, Own::OUTPUTS);
    bool has_weights = SIZE == 1 ? warp < input_chunks : across < SIZE;
    bool has_bias = first_input == 0 && layer.totals.dbias &&
                    (SIZE == 1 ? WARPS - 1 - warp < output_chunks : across == SIZE / 2);

    typename Mine::X x_tile(layer.x, dynamic_shared(), first_input,
                            min(2 * input_chunks, Own::INPUTS / GROUP));
    typename Mine::Dy dy_tile(layer.dy, dynamic_shared() + Own::X_ROOM, first_output,
                              2 * output_chunks);
    int x_group = (Own::INPUTS > GROUP ? lane / 16 : 0) + (SIZE == 1 ? 2 * warp : 0);
    const uint4 *x = x_tile.planes + x_group * Mine::X::PLANE + lane % 16;
    const uint4 *dy = dy_tile.planes + lane / 8 % 2 * Mine::Dy::PLANE + lane / 16 * 8 + lane % 8 +
                      (SIZE == 1 ? 0 : SIZE - 1 - across);
    Mine sums = {};
    x_tile.locate(layer.tiling, part);
    int left_edge = dy_tile.locate(layer.tiling, part).w;
    __syncthreads();
#pragma unroll 1
    for (int index = part; index < layer.tiling.count;) {
        dy_tile.request();
        x_tile.request();
        x_tile.complete();
        __syncthreads();
        int width = min(TILE_WIDTH, layer.tiling.image.w - left_edge);
        index += layer.totals.parts;
        if (index < layer.tiling.count) {
            x_tile.locate(layer.tiling, index);
            left_edge = dy_tile.template locate<SIZE == 5>(layer.tiling, index).w;
        }
#pragma unroll 1
        for (int left = 0; left < width; left += CHUNK) {
            if constexpr (SIZE == 1)
                sums.add_pointwise(x + left, dy + left, has_weights, output_chunks);
            else if (has_weights)
                sums.add_window(x + left, dy + left, has_bias);
        }
        __syncthreads();
    }

    float *partials = layer.totals.partials + part * layer.totals.sum_count;
    auto store_pair = [&](int output, int tap, int input, float first, float second) {
        float *to = partials + (output * SIZE * SIZE + tap) * inputs + input;
        if (has_weights && output < outputs && input < inputs)
            *in_global(to) = first;
        if (has_weights && output < outputs && input + 1 < inputs)
            *in_global(to + 1) = second;
    };
    int input = first_input + (SIZE == 1 ? warp * CHUNK : 0) + lane % 4 * 2;
#pragma unroll
    for (int matrix = 0; matrix < Own::MATRICES; matrix++) {
        int output = first_output + (SIZE == 1 ? matrix * CHUNK : 0) + lane / 4;
        int tap = SIZE == 1 ? 0 : matrix * SIZE + across;
        float4 low = sums.low[matrix], high = sums.high[matrix];
        store_pair(output, tap, input, low.x, low.y);
        store_pair(output + 8, tap, input, low.z, low.w);
        if (Own::INPUTS > GROUP) {
            store_pair(output, tap, input + 8, high.x, high.y);
            store_pair(output + 8, tap, input + 8, high.z, high.w);
        }
    }
    int output =
        first_output + (SIZE == 1 ? (WARPS - 1 - warp) * CHUNK : 0) + lane / 4 + lane % 2 * 8;
    if (has_bias && lane % 4 < 2 && output < outputs)
        *in_global(partials + layer.totals.weight_count + output) =
            lane % 2 ? sums.bias.z : sums.bias.x;
}

template <DType T> struct SumParts : Layer {
    __device__ void operator()(int block) const
    {
        if (size == 1)
            sum_part<T, 1>(*this, block);
        else if (size == 5)
            sum_part<T, 5>(*this, block);
        else
            sum_part<T, 7>(*this, block);
    }
};

} // namespace

template <DType T> struct Needs<SumParts<T>> : UsualNeeds {
    static constexpr int threads = LOADERS, blocks_a_multiprocessor = 4;
};

namespace
{

template <int SIZE> Layer layer_sized(const Call *call, void *scratch)
{
    using Own = Share<SIZE>;
    /* Fewer tiles to a part balance the GPU better, and leave more to add up. */
    constexpr int TILES_A_PART = SIZE == 1 ? 16 : SIZE == 5 ? 8 : 4;
    const Tensor *in = call->in, &weights = call->out[0];
    DType dtype = call->attrs.multiply_in;
    View x = view_of(in[CONV_X]), dy = view_of(in[CONV_DY]);
    Layer layer = {{x, view_of(in[CONV_COEFFS]), tensor_present(&in[CONV_COEFFS]),
                    has_whole_groups(x, dtype) && has_aligned_rows(view_of(in[CONV_COEFFS]))},
                   {dy, {}, false, has_whole_groups(dy, dtype)},
                   tiling_of(in[CONV_X], Own::HEIGHT, TILE_WIDTH),
                   SIZE,
                   (int)divide_up(x.channels, Own::INPUTS),
                   (int)divide_up(dy.channels, Own::OUTPUTS)};
    int parts = (int)min64(MAX_PARTS, divide_up(layer.tiling.count, TILES_A_PART));
    int weight_count = (int)shape_elements(weights.shape);
    int sum_count = weight_count + (tensor_present(&call->out[1]) ? dy.channels : 0);
    layer.totals = {(float *)scratch,
                    (float *)weights.data,
                    (float *)call->out[1].data,
                    parts,
                    weight_count,
                    sum_count,
                    dtype,
                    divide_up(sum_count, THREADS)};
    layer.blocks = parts * layer.input_shares * layer.output_shares * Own::COLUMN_SETS;
    return layer;
}

Layer layer_of(const Call *call, void *scratch)
{
    int size = call->attrs.window.size.h;
    return (size == 1   ? layer_sized<1>
            : size == 5 ? layer_sized<5>
                        : layer_sized<7>)(call, scratch);
}

template <DType T> void launch_layers(Backend *backend, const void *held)
{
    const auto &layers = *(const Batch<SumParts<T>, MAX_BATCH> *)held;
    launch_now(backend, layers,
               std::max({Share<1>::SHARED_BYTES, Share<5>::SHARED_BYTES, Share<7>::SHARED_BYTES}));
    Batch<AddParts, MAX_BATCH> totals = {};
    for (int i = 0; i < layers.count; i++)
        totals.add(layers.jobs[i].totals);
    launch_now(backend, totals);
}

void conv_back_weights(Backend *backend, const Call *call, const Plan *plan)
{
    Layer layer = layer_of(call, plan->scratch);
    if (call->attrs.multiply_in == DTYPE_BF16)
        join_batch<MAX_BATCH>(backend, call, SumParts<DTYPE_BF16>{layer},
                              launch_layers<DTYPE_BF16>);
    else
        join_batch<MAX_BATCH>(backend, call, SumParts<DTYPE_F16>{layer}, launch_layers<DTYPE_F16>);
}

bool accepts(const Call *call)
{
    Shape weights = call->out[0].shape;
    return suits_tensor_cores(call) && max64(weights.n, weights.c) <= MAX_CHANNELS;
}

bool prepare(Backend *backend, const Call *call, Plan *plan)
{
    AddParts totals = layer_of(call, nullptr).totals;
    plan->scratch_bytes = (size_t)totals.parts * totals.sum_count * sizeof(float);
    return conv_check_expect(backend, call, false);
}

} // namespace

const Kernel cuda_mma_weights_kernels[] = {
    {"conv_back_weights_mma", OP_CONV_BACK_WEIGHTS, conv_back_weights, accepts, prepare, nullptr,
     BATCHES},
    {},
};
