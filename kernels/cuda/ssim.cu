/* SSIM and its gradient, in the form that kernels/cpu/vector/ssim.c explains. A block blurs a tile
 * along its rows and then its columns in shared memory, and all the scales share a launch. */
#include "kernels/cuda/small.cuh"
#include "kernels/ssim_window.h"

namespace
{

constexpr int TAPS = SSIM_MAX_TAPS;           /* a shorter window is padded with zeros */
constexpr int SIDE = 32;                      /* of a tile of windows */
constexpr int READ_SIDE = SIDE + TAPS - 1;    /* of the pixels under them */
constexpr int COVERED_SIDE = SIDE - TAPS + 1; /* of the pixels that no other window reaches */
constexpr int OWN = SIDE * SIDE / THREADS;    /* a thread's windows, one below the other */

struct TileMemory {
    float2 pixels[READ_SIDE][READ_SIDE]; /* x and the target */
    float4 rows[READ_SIDE][SIDE];
};

struct LocalSsim {
    float mean_x, mean_d, variance_d;
    float luminance, luminance_denominator;
    float contrast, contrast_denominator;
};

__device__ void add_scaled(float4 &total, float4 term, float weight)
{
    total = {total.x + weight * term.x, total.y + weight * term.y, total.z + weight * term.z,
             total.w + weight * term.w};
}

/* From the blurs of x, d, x^2 + y^2 and d^2. */
__device__ LocalSsim local_ssim(float4 blurs, float span)
{
    float mean_y = blurs.x - blurs.y, mean_squares = blurs.x * blurs.x + mean_y * mean_y;
    float variances = blurs.z - mean_squares;
    LocalSsim local = {blurs.x, blurs.y, blurs.w - blurs.y * blurs.y};
    local.luminance_denominator = mean_squares + (float)(SSIM_K1 * SSIM_K1) * span * span;
    local.contrast_denominator =
        (variances < 0 ? 0 : variances) + (float)(SSIM_K2 * SSIM_K2) * span * span;
    local.luminance = 1 - local.mean_d * local.mean_d / local.luminance_denominator;
    local.contrast = 1 - local.variance_d / local.contrast_denominator;
    return local;
}

struct Ssim {
    View x, y, range;
    Plane image, map, tiles;
    int64_t windows, blocks;
    float weight[TAPS];

    /* Thread t gets the windows of column t % SIDE, from row t / SIDE * OWN. */
    __device__ void blur(TileMemory &memory, Spot corner, float4 (&own)[OWN]) const
    {
        constexpr int LOADS = (READ_SIDE * READ_SIDE + THREADS - 1) / THREADS;
        float2 loaded[LOADS] = {};
#pragma unroll
        for (int n = 0, i = (int)threadIdx.x; n < LOADS; n++, i += THREADS) {
            int h = corner.h + i / READ_SIDE, w = corner.w + i % READ_SIDE;
            int pixel = pixel_at(image, corner.plane, h, w);
            if (is_inside(image, h, w))
                loaded[n] = {*element<float>(x, pixel, 0), *element<float>(y, pixel, 0)};
        }
#pragma unroll
        for (int n = 0, i = (int)threadIdx.x; n < LOADS; n++, i += THREADS)
            if (i < READ_SIDE * READ_SIDE)
                memory.pixels[i / READ_SIDE][i % READ_SIDE] = loaded[n];
        __syncthreads();
        int column = (int)threadIdx.x % SIDE;
        for (int row = (int)threadIdx.x / SIDE; row < READ_SIDE; row += THREADS / SIDE) {
            float4 total = {};
#pragma unroll
            for (int tap = 0; tap < TAPS; tap++) {
                auto [a, b] = memory.pixels[row][column + tap];
                add_scaled(total, {a, a - b, a * a + b * b, (a - b) * (a - b)}, weight[tap]);
            }
            memory.rows[row][column] = total;
        }
        __syncthreads();
#pragma unroll
        for (int row = 0; row < OWN + TAPS - 1; row++) {
            float4 blurred = memory.rows[threadIdx.x / SIDE * OWN + row][column];
#pragma unroll
            for (int n = 0; n < OWN; n++)
                if (row - n >= 0 && row - n < TAPS)
                    add_scaled(own[n], blurred, weight[row - n]);
        }
    }

    __device__ bool has_window(Spot corner, int n) const
    {
        return is_inside(map, corner.h + (int)threadIdx.x / SIDE * OWN + n,
                         corner.w + (int)threadIdx.x % SIDE);
    }
};

/* `operands` are x, the target and the range. */
Ssim ssim_of(const Tensor *operands, bool backward)
{
    Shape shape = operands[0].shape;
    SsimWindow window = ssim_window(shape, 1);
    Ssim ssim = {view_of(operands[0]),
                 view_of(operands[1]),
                 view_of(operands[2]),
                 plane_of(operands[0]),
                 {(int)window.rows, (int)window.cols}};
    Plane tiled = backward ? ssim.image : ssim.map;
    int side = backward ? COVERED_SIDE : SIDE;
    ssim.tiles = {(int)divide_up(tiled.h, side), (int)divide_up(tiled.w, side)};
    ssim.windows = shape.n * shape.d * window.rows * window.cols;
    ssim.blocks = shape.n * shape.d * ssim.tiles.h * ssim.tiles.w;
    for (int i = 0; i < window.taps; i++)
        ssim.weight[i] = (float)window.weight[i];
    return ssim;
}

struct SumTerms : Ssim {
    Pair *partials;

    __device__ void operator()(int block) const
    {
        __shared__ TileMemory memory;
        Spot tile = spot_at(tiles, block), corner = {tile.plane, tile.h * SIDE, tile.w * SIDE};
        float span = range.data ? load(range, 0) : 1;
        float4 own[OWN] = {};
        blur(memory, corner, own);
        Pair total = {};
#pragma unroll
        for (int n = 0; n < OWN; n++) {
            LocalSsim local = local_ssim(own[n], span);
            if (has_window(corner, n))
                total += {local.contrast, local.contrast * local.luminance};
        }
        total = add_threads(total);
        if (threadIdx.x == 0)
            *in_global(partials + block) = total;
    }
};

bool prepare(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = (size_t)ssim_of(call->in, false).blocks * sizeof(Pair);
    return true;
}

void ssim(Backend *backend, const Call *call, const Plan *plan)
{
    SumTerms job = {ssim_of(call->in, false), (Pair *)plan->scratch};
    join_batch<TAIL_ROOM>(backend, call, job, launch_with_tail<Batch<SumTerms, TAIL_ROOM>>);
    queue_totals(backend, OP_SSIM, call, {job.partials, job.windows, (int)job.blocks, 1});
}

/* The loss's slopes with respect to a window's blurred x, x^2 and d^2. */
__device__ float4 slopes_of(LocalSsim local, float dcontrast, float dfull)
{
    float by_variance_d = -(dcontrast + dfull * local.luminance) / local.contrast_denominator;
    float by_variance_x = -by_variance_d * local.variance_d / local.contrast_denominator;
    float ratio = local.mean_d / local.luminance_denominator;
    float by_luminance = dfull * local.contrast * ratio * (local.mean_x * ratio - 1);
    return {2 * (by_luminance - local.mean_d * by_variance_d - local.mean_x * by_variance_x),
            by_variance_x, by_variance_d, 0};
}

/* Finds the windows' slopes again, and blurs them back onto the pixels. */
struct SpreadSlopes : Ssim {
    View dterms, addend, dx;

    __device__ void operator()(int block) const
    {
        __shared__ TileMemory memory;
        __shared__ float4 spread[SIDE][COVERED_SIDE];
        Spot tile = spot_at(tiles, block);
        Spot corner = {tile.plane, tile.h * COVERED_SIDE - TAPS + 1,
                       tile.w * COVERED_SIDE - TAPS + 1};
        float span = range.data ? load(range, 0) : 1;
        float dcontrast = load(dterms, 0, SSIM_CONTRAST) / (float)windows,
              dfull = load(dterms, 0, SSIM_FULL) / (float)windows;
        float4 own[OWN] = {};
        blur(memory, corner, own);
        __syncthreads();
#pragma unroll
        for (int n = 0; n < OWN; n++)
            memory.rows[threadIdx.x / SIDE * OWN + n][threadIdx.x % SIDE] =
                has_window(corner, n) ? slopes_of(local_ssim(own[n], span), dcontrast, dfull)
                                      : float4{};
        __syncthreads();
        for (int i = (int)threadIdx.x; i < SIDE * COVERED_SIDE; i += THREADS) {
            float4 total = {};
#pragma unroll
            for (int tap = 0; tap < TAPS; tap++)
                add_scaled(total, memory.rows[i / COVERED_SIDE][i % COVERED_SIDE + TAPS - 1 - tap],
                           weight[tap]);
            spread[i / COVERED_SIDE][i % COVERED_SIDE] = total;
        }
        __syncthreads();
        for (int i = (int)threadIdx.x; i < COVERED_SIDE * COVERED_SIDE; i += THREADS) {
            int row = i / COVERED_SIDE + TAPS - 1, column = i % COVERED_SIDE + TAPS - 1;
            if (!is_inside(image, corner.h + row, corner.w + column))
                continue;
            float4 by = {};
#pragma unroll
            for (int tap = 0; tap < TAPS; tap++)
                add_scaled(by, spread[row - tap][i % COVERED_SIDE], weight[tap]);
            auto [a, b] = memory.pixels[row][column];
            int pixel = pixel_at(image, corner.plane, corner.h + row, corner.w + column);
            store(dx, pixel, 0, by.x + 2 * (a * by.y + (a - b) * by.z) + load(addend, pixel));
        }
    }
};

void ssim_back(Backend *backend, const Call *call, const Plan *)
{
    join_batch<TAIL_ROOM>(backend, call,
                          SpreadSlopes{ssim_of(call->in + 1, true), view_of(call->in[0]),
                                       view_of(call->in[IN_ADDEND]), view_of(call->out[0])});
}

} // namespace

const Kernel cuda_ssim_kernels[] = {
    {"ssim_cuda", OP_SSIM, ssim, nullptr, prepare, nullptr, BATCHES},
    {"ssim_back_cuda", OP_SSIM_BACK, ssim_back, nullptr, nullptr, nullptr, BATCHES},
    {},
};
