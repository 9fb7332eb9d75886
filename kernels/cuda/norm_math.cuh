/* Batch norm's arithmetic for one channel. Its two users must agree to the bit, so nothing here is
 * left for the compiler to contract. */
#ifndef KERNELS_CUDA_NORM_MATH_CUH
#define KERNELS_CUDA_NORM_MATH_CUH

#include "kernels/cuda/view.cuh"

/* Of an fp32 operand that has a column for each channel. */
__device__ inline float &cell(View view, int row, int c)
{
    return *in_global((float *)view.data + (row * view.pitch + c));
}

struct NormInputs {
    float mean, variance, gamma, beta;
};

/* The operands of OP_NORM_COEFFS. Loads come before any store, or each would wait for the last. */
struct NormCoeffs {
    View moments, gamma, beta, coeffs;
    float epsilon;

    __device__ NormInputs read(int c) const
    {
        return {cell(moments, MOMENT_MEAN, c), cell(moments, MOMENT_VARIANCE, c), cell(gamma, 0, c),
                cell(beta, 0, c)};
    }

    __device__ void write(int c, NormInputs given) const
    {
        cell(coeffs, COEFF_CENTER, c) = given.mean;
        cell(coeffs, COEFF_SCALE, c) = given.gamma / sqrtf(given.variance + epsilon);
        cell(coeffs, COEFF_SHIFT, c) = given.beta;
    }
};

/* Those of OP_NORM_COEFFS_BACK, but for the gradient that comes in. */
struct NormCoeffsBack {
    View moments, gamma, dmoments, dgamma, dbeta;
    float epsilon;

    /* What the scale's gradient is multiplied by, for gamma's and the variance's. */
    __device__ float2 read(int c) const
    {
        float variance = cell(moments, MOMENT_VARIANCE, c) + epsilon, gain = cell(gamma, 0, c);
        float by_gamma = 1 / sqrtf(variance);
        return {by_gamma, -0.5F * by_gamma * gain / variance};
    }

    /* Returns the variance's gradient; the mean's is the centre's. */
    __device__ float write(int c, float2 factors, float dcenter, float dscale, float dshift) const
    {
        float dvariance = __fmul_rn(dscale, factors.y);
        cell(dmoments, MOMENT_MEAN, c) = dcenter;
        cell(dmoments, MOMENT_VARIANCE, c) = dvariance;
        cell(dgamma, 0, c) = dscale * factors.x;
        cell(dbeta, 0, c) = dshift;
        return dvariance;
    }
};

#endif
