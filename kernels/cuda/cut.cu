/* Cuts a batch out of a data set that lives on the device. */
#include "kernels/cuda/jobs.cuh"

namespace
{

struct CutPixel {
    const Cut *cuts;
    Plane size;
    float *images[CUTS_A_SAMPLE];

    __device__ void operator()(int pixel, int) const
    {
        Spot at = spot_at(size, pixel);
        for (int i = 0; i < CUTS_A_SAMPLE; i++) {
            Cut cut = *in_global(cuts + at.plane * CUTS_A_SAMPLE + i);
            int64_t from = (int64_t)at.h * cut.down + (int64_t)at.w * cut.across;
            float value = cut.is_int16 ? (float)*in_global((const int16_t *)cut.corner + from)
                                       : *in_global((const float *)cut.corner + from);
            *in_global(images[i] + pixel) = (value - cut.offset) / cut.range;
        }
    }
};

} // namespace

void cuda_cut_samples(Backend *backend, const Cut *cuts, Shape batch, float *input, float *target)
{
    launch(backend, each(shape_pixels(batch), 1,
                         CutPixel{cuts, {(int)batch.h, (int)batch.w}, {input, target}}));
}
