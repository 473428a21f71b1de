/* The one definition of E4M3, E2M1 and NVFP4's arithmetic. Faster code must give the same values. */
#ifndef FV_KERNELS_MINIFLOAT_H
#define FV_KERNELS_MINIFLOAT_H

#include <math.h>

#include "base/common.h"

enum {
    FV_E4M3_MAX = 448,
    FV_E2M1_MAX = 6,
    FV_NVFP4_BLOCK = 16, /* values that share a scale */
};

FV_INLINE float fv_e4m3_value(uint8_t code)
{
    const int exponent = code >> 3 & 15, fraction = code & 7;
    const float size = (code & 127) == 127 ? NAN
                       : exponent          ? (float)((8 + fraction) << exponent) / 1024
                                           : (float)fraction / 512;
    return code & 128 ? -size : size;
}

/* Returns the nearest code, with ties to even. Magnitudes beyond 448 saturate. */
FV_INLINE uint8_t fv_e4m3_code(float x)
{
    if (isnan(x))
        return 127;
    const float size = fminf(fabsf(x), FV_E4M3_MAX);
    int exponent = -5; /* of the subnormals, and of the least normal numbers */
    if (size >= 0x1p-6f)
        (void)frexpf(size, &exponent);
    const int steps = (int)rintf(ldexpf(size, 4 - exponent)); /* 16 carries into the exponent */
    return (uint8_t)((signbit(x) ? 128 : 0) + (exponent + 5) * 8 + steps);
}

/* Bit 3 is the sign; the others count through 0, 0.5, 1, 1.5, 2, 3, 4 and 6. */
FV_INLINE float fv_e2m1_value(int code)
{
    const int exponent = code >> 1 & 3, fraction = code & 1;
    const float size = (float)(exponent ? (2 + fraction) << exponent : 2 * fraction) / 4;
    return code & 8 ? -size : size;
}

/* Returns the code nearest to a magnitude, with ties to even. A NaN gets the largest. */
FV_INLINE int fv_e2m1_code(float size)
{
    return 7 - (size <= 0.25f) - (size < 0.75f) - (size <= 1.25f) - (size < 1.75f) - (size <= 2.5f) -
           (size < 3.5f) - (size <= 5);
}

/* ---- Fake quantization, with the arithmetic of Model-Optimizer's fp4_fake_quant_block ---- */

/* The scale of a block's E2M1 values. `largest` is the block's largest magnitude, NaNs aside, and `amax` is
 * the tensor's. */
FV_INLINE float fv_nvfp4_step(float largest, float amax)
{
    const float global = amax / (FV_E2M1_MAX * FV_E4M3_MAX);
    const float wanted = largest / (FV_E2M1_MAX * (global > 0 ? global : 1e-12f));
    const float step = fv_e4m3_value(fv_e4m3_code(wanted)) * global;
    return step >= 1e-5f ? step : 1;
}

FV_INLINE float fv_nvfp4_round(float x, float step)
{
    const float size = fv_e2m1_value(fv_e2m1_code(fabsf(x) / step)) * step;
    return x >= 0 ? size : -size;
}

#endif
