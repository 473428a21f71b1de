/* NVFP4's fake quantization. It gives the values of kernels/minifloat.h, in a third of the instructions. */
#pragma once

#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/minifloat.h"

/* Rounds, ties to even, to a format with FRACTION_BITS whose least normal number is `least`. Adding a far
 * larger number pushes the unwanted bits out of the float, and subtracting it leaves the rounded value. */
template <int FRACTION_BITS>
DEVICE float round_to_minifloat(float x, float least)
{
    constexpr float FAR = 1.5f * (1 << (23 - FRACTION_BITS));
    const float binade = fmaxf(__uint_as_float(__float_as_uint(x) & 0x7f800000), least);
    return fmaf(binade, -FAR, fmaf(binade, FAR, x));
}

struct Nvfp4 {
    float global, divisor;

    __device__ explicit Nvfp4(float amax)
        : global(amax / (FV_E2M1_MAX * FV_E4M3_MAX)), divisor(FV_E2M1_MAX * (global > 0 ? global : 1e-12f))
    {
    }

    /* Rounds a lane's N values. Its neighbours hold the rest of their NVFP4 block, and the whole warp must
     * call. */
    template <int N>
    __device__ __forceinline__ void round(float (&values)[N]) const
    {
        const float wanted = lanes_max<FV_NVFP4_BLOCK / N>(largest_of(0, values)) / divisor;
        float step = round_to_minifloat<3>(wanted > FV_E4M3_MAX ? FV_E4M3_MAX : wanted, 0x1p-6f) * global;
        step = step >= 1e-5f ? step : 1;

        /* A correctly rounded reciprocal and one correction give the correctly rounded quotient, on which the
         * ties depend. Clamping first keeps all of that in range, and turns a NaN into the lowest value. */
        const float inverse = __frcp_rn(step), limit = FV_E2M1_MAX * step;
#pragma unroll
        for (float &v : values) {
            const float x = fminf(fmaxf(v, -limit), limit), rough = x * inverse;
            v = round_to_minifloat<1>(fmaf(fmaf(-rough, step, x), inverse, rough), 1) * step;
        }
    }
};
