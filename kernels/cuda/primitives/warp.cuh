/* Reductions across the lanes of a warp. Every lane must take part. */
#pragma once

#include "kernels/cuda/primitives/types.cuh"

constexpr unsigned ALL_LANES = 0xffffffff;

/* Every lane gets the result for its aligned group of LANES lanes. */
template <int LANES = 32>
DEVICE float lanes_sum(float x)
{
#pragma unroll
    for (int step = 1; step < LANES; step *= 2)
        x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}

template <int LANES = 32>
DEVICE float lanes_max(float x)
{
#pragma unroll
    for (int step = 1; step < LANES; step *= 2)
        x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}
