/* The operations across ranks. The kernels on either side of a wait read the device's clock, which
 * is the one way to time it within a captured step. */
#include "kernels/cuda/jobs.cuh"

namespace
{

/* A thread takes a channel. With no rows, it only reads the clock. */
struct Crossing {
    View tensor;
    double *numbers;
    int rows;
    bool pools, is_back;
    float gain;
    int64_t *waited_nanoseconds;
    int64_t blocks;

    __device__ void pack(int row, int c) const
    {
        double mean = pools && row == MOMENT_VARIANCE ? load(tensor, MOMENT_MEAN, c) : 0;
        *in_global(numbers + row * tensor.channels + c) =
            gain == 0 ? 0 : gain * (load(tensor, row, c) + mean * mean);
    }

    __device__ void unpack(int row, int c) const
    {
        bool is_variance = pools && row == MOMENT_VARIANCE;
        double mean = is_variance ? *in_global(numbers + c) : 0;
        double value = *in_global(numbers + row * tensor.channels + c) - mean * mean;
        store(tensor, row, c, is_variance && value < 0 ? 0 : (float)value);
    }

    __device__ void operator()(int block) const
    {
        int c = block * THREADS + (int)threadIdx.x;
        for (int row = 0; row < rows && c < tensor.channels; row++)
            is_back ? unpack(row, c) : pack(row, c);
        if (c == 0 && waited_nanoseconds)
            *in_global(waited_nanoseconds) += is_back ? clock_nanoseconds() : -clock_nanoseconds();
    }
};

bool prepare_doubles(Backend *, const Call *call, Plan *plan)
{
    plan->scratch_bytes = shape_elements(call->in[0].shape) * sizeof(double);
    return true;
}

void rank_mean(Backend *backend, const Call *call, const Plan *plan)
{
    Shape shape = call->in[0].shape;
    Crossing job = {view_of(call->in[0]),
                    (double *)plan->scratch,
                    (int)shape_pixels(shape),
                    call->op == OP_RANK_MOMENTS,
                    false,
                    call->attrs.gain,
                    device_of(backend)->waited_nanoseconds,
                    divide_up(shape.c, THREADS)};
    launch(backend, job);
    if (backend->linked)
        backend->average(backend, plan->scratch, shape_elements(shape), DTYPE_F64);
    nccl_link_join(backend);
    job.tensor = view_of(call->out[0]);
    job.is_back = true;
    launch(backend, job);
}

void rank_begin(Backend *backend, const Call *call, const Plan *)
{
    if (backend->linked)
        backend->average(backend, call->out[0].data, shape_elements(call->out[0].shape), DTYPE_F32);
}

void rank_wait(Backend *backend, const Call *, const Plan *)
{
    Crossing clock = {};
    clock.waited_nanoseconds = device_of(backend)->waited_nanoseconds;
    clock.blocks = 1;
    launch(backend, clock);
    nccl_link_join(backend);
    clock.is_back = true;
    launch(backend, clock);
}

} // namespace

const Kernel cuda_rank_kernels[] = {
    {"rank_mean_nccl", OP_RANK_MEAN, rank_mean, nullptr, prepare_doubles},
    {"rank_moments_nccl", OP_RANK_MOMENTS, rank_mean, nullptr, prepare_doubles},
    {"rank_begin_nccl", OP_RANK_BEGIN, rank_begin},
    {"rank_wait_nccl", OP_RANK_WAIT, rank_wait},
    {},
};
