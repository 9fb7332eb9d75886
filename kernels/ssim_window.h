/* The constants of SSIM, which every back end shares. */
#ifndef KERNELS_SSIM_WINDOW_H
#define KERNELS_SSIM_WINDOW_H

#include <math.h>

#include "kernels/tensor.h"

enum { SSIM_MAX_TAPS = 11 };

/* c1 and c2 are the squares of these shares of the range. */
#define SSIM_K1 0.01
#define SSIM_K2 0.03

typedef struct {
    int64_t taps;
    double weight[SSIM_MAX_TAPS];
    int64_t rows, cols; /* the positions at which the whole window fits */
    double c1, c2;
} SsimWindow;

/* A Gaussian of sigma 1.5, shortened to fit a small image. With an even number of taps it is
 * off centre, as in 2dnet. */
static inline SsimWindow ssim_window(Shape image, double range)
{
    SsimWindow window = {.taps = min64(SSIM_MAX_TAPS, min64(image.h, image.w))};
    int64_t centre = window.taps / 2;
    double total = 0;
    for (int64_t i = 0; i < window.taps; i++) {
        double distance = (double)(i - centre);
        window.weight[i] = exp(-distance * distance / (2 * 1.5 * 1.5));
        total += window.weight[i];
    }
    for (int64_t i = 0; i < window.taps; i++)
        window.weight[i] /= total;
    window.rows = image.h - window.taps + 1;
    window.cols = image.w - window.taps + 1;
    window.c1 = (SSIM_K1 * range) * (SSIM_K1 * range);
    window.c2 = (SSIM_K2 * range) * (SSIM_K2 * range);
    return window;
}

/* For back ends whose memory is the host's. */
static inline SsimWindow ssim_window_on_host(const Tensor *image, const Tensor *range)
{
    return ssim_window(image->shape, tensor_present(range) ? *tensor_pixel(range, 0) : 1.0);
}

#endif
