/* Rotating a row and rounding it to INT8, as kernels/int8.h defines.
 *
 * Four adjacent lanes share a group of 128 columns. Each has four units of eight, and writes 16 bytes at a
 * time:
 *
 *     bit of the column     6          5  4       3          2  1  0
 *     is that of            unit / 2   lane % 4   unit % 2   the place in the unit
 *
 * A unit from each lane is an A fragment of mma.cuh, in which bits 0, 1, 4 and 5 run along K. So the tensor
 * cores do those four stages of butterflies, as a product with a matrix of ones and minus ones, and no lane
 * has to shuffle. The other three stages stay within a lane. */
#pragma once

#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/primitives/mma.cuh"
#include "kernels/cuda/primitives/warp.cuh"

static_assert(FV_INT8_GROUP == 4 * 4 * 8);

DEVICE int int8_unit_col(int unit)
{
    return threadIdx.x / 4 * FV_INT8_GROUP + unit / 2 * 64 + threadIdx.x % 4 * 16 + unit % 2 * 8;
}

DEVICE float max_or_nan(float a, float b)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

/* This lane's two entries of the matrix, as bf16, for the given bit 1 of the input's and of the result's
 * column. They include the changes of sign that depend on the four bits. */
DEVICE uint32_t hadamard_pair(int in_bit, int out_bit)
{
    const int lane = threadIdx.x % 32, in = lane % 4 * 16 + 2 * in_bit,
              out = lane / 8 * 16 + 2 * out_bit + lane / 4 % 2;
    auto entry = [&](int col) { return 0x3f80u | (fv_int8_flips(col) ^ __popc(col & out) % 2) << 15; };
    return entry(in) | entry(in + 1) << 16;
}

/* Takes units of bf16. Returns the largest magnitude in the whole warp's results, or NaN if one of them is
 * that. */
DEVICE float rotate_for_int8(const uint4 (&units)[4], Float8 (&rotated)[4])
{
    auto x = [&](int i) -> float & { return rotated[i / 8].v[i % 8]; };
#pragma unroll
    for (int i = 0; i < 32; i += 8) {
        const uint4 unit = units[i / 8];
        const uint32_t a[] = {unit.x, unit.z, unit.y, unit.w};
#pragma unroll
        for (int bit = 0; bit < 2; bit++) {
            float c[4] = {};
            mma_k16<bf16>(c, a, hadamard_pair(0, bit), hadamard_pair(1, bit));
#pragma unroll
            for (int j = 0; j < 4; j++)
                x(i + j / 2 * 4 + 2 * bit + j % 2) = fv_int8_flips(i % 16 + j / 2 * 4) ? -c[j] : c[j];
        }
    }
#pragma unroll
    for (int distance = 4; distance < 32; distance *= 2) {
#pragma unroll
        for (int i = 0; i < 32; i++) {
            if (i & distance)
                continue;
            const float a = x(i), b = x(i + distance);
            x(i) = a + b;
            x(i + distance) = a - b;
        }
    }
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 32; i++)
        largest = max_or_nan(largest, fabsf(x(i)));
    /* Magnitudes are ordered as their bits are, with NaN above infinity. */
    return __uint_as_float(__reduce_max_sync(ALL_LANES, __float_as_uint(largest)));
}

/* Adding 1.5 x 2^23 rounds a float to an integer, whose low byte is then the float's. */
DEVICE uint4 pack_int8(const Float8 &low, const Float8 &high, float factor)
{
    auto four = [&](const float *v) {
        auto code = [&](int i) { return __float_as_uint(fmaf(v[i], factor, 0x1.8p23f)); };
        return __byte_perm(__byte_perm(code(0), code(1), 0x40), __byte_perm(code(2), code(3), 0x40), 0x5410);
    };
    return {four(low.v), four(low.v + 4), four(high.v), four(high.v + 4)};
}
