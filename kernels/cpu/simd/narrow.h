/* Narrow numbers: bf16 and fp16 in memory, and minifloat.h's arithmetic, with the same results. */
#ifndef FV_KERNELS_CPU_SIMD_NARROW_H
#define FV_KERNELS_CPU_SIMD_NARROW_H

#include "kernels/cpu/simd/vector.h"
#include "kernels/minifloat.h"

enum { EXPONENT_FIELD = 0x7f800000 };

/* Rounds to nearest, ties to even, into the high half of each lane. Rounding a NaN could carry into its sign,
 * so NaNs are treated apart. */
ALWAYS_INLINE vunsigned vround_bf16(vfloat v)
{
    const vunsigned bits = (vunsigned)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (vunsigned)vselect((vint)vabs(v) > EXPONENT_FIELD, vsplat(NAN), (vfloat)rounded);
}

ALWAYS_INLINE vfloat vload_as(fv_dtype dtype, const void *array, size_t index)
{
    const uint16_t *halves = (const uint16_t *)array + index;
    switch (dtype) {
    case FV_F16: return vload_f16(halves);
    case FV_BF16: return (vfloat)(vload_u16(halves) << 16);
    default: return vload((const float *)array + index);
    }
}

ALWAYS_INLINE void vstore_as(fv_dtype dtype, void *array, size_t index, vfloat v)
{
    uint16_t *halves = (uint16_t *)array + index;
    switch (dtype) {
    case FV_F16: vstore_f16(halves, v); break;
    case FV_BF16: vstore_u16(halves, vround_bf16(v) >> 16); break;
    default: vstore((float *)array + index, v);
    }
}

/* The larger of `largest` and the magnitude of `x`, unless that is NaN. */
ALWAYS_INLINE vfloat vlargest(vfloat largest, vfloat x)
{
    return vselect(vabs(x) > largest, vabs(x), largest);
}

/* Decodes the minifloat in the low bits of each lane. Every code is first read as a normal number n. A
 * subnormal code's true value is 2 n - least normal, which is below n for subnormal codes and no others, so
 * the minimum picks the right one. */
ALWAYS_INLINE vfloat vdecode(vunsigned codes, int exponent_bits, int fraction_bits)
{
    const int size_bits = exponent_bits + fraction_bits, bias = (1 << (exponent_bits - 1)) - 1;
    const vunsigned fields = (codes & ((1u << size_bits) - 1)) << (23 - fraction_bits);
    const vfloat normal = (vfloat)(fields + ((127u - bias) << 23));
    const vfloat size = vmin(normal, normal + normal - 2.0f / (float)(1 << bias));
    return (vfloat)((vunsigned)size | (codes >> size_bits) << 31);
}

/* Rounds a magnitude by adding and subtracting a power of two whose fp32 ulp equals the format's ulp. */
ALWAYS_INLINE vfloat vround_size(vfloat size, int fraction_bits, float least_normal)
{
    const vfloat power = (vfloat)((vint)vmax(vsplat(least_normal), size) & EXPONENT_FIELD);
    const vfloat large = power * (float)(1 << (23 - fraction_bits));
    return size + large - large;
}

ALWAYS_INLINE vfloat vround_e4m3(vfloat x)
{
    const vfloat size = vround_size(vmin(vsplat(FV_E4M3_MAX), vabs(x)), 3, 0x1p-6f);
    return (vfloat)((vint)size | ((vint)x & INT32_MIN));
}

ALWAYS_INLINE vfloat vnvfp4_step(vfloat largest, float amax)
{
    const float global = amax / (FV_E2M1_MAX * FV_E4M3_MAX);
    const vfloat step = vround_e4m3(largest / (FV_E2M1_MAX * (global > 0 ? global : 1e-12f))) * global;
    return vselect(step >= 1e-5f, step, vsplat(1));
}

ALWAYS_INLINE vfloat vnvfp4_round(vfloat x, float step)
{
    const vfloat steps = vabs(x) / step;
    const vfloat size =
        vround_size(vselect(steps < (float)FV_E2M1_MAX, steps, vsplat(FV_E2M1_MAX)), 1, 1) * step;
    return (vfloat)((vint)size | (~(x >= 0) & INT32_MIN));
}

enum { NVFP4_GROUP = LANES * FV_NVFP4_BLOCK };

/* Fake quantization of NVFP4_GROUP values: one block for each lane, so that all their scales are found in one
 * vector. */
ALWAYS_INLINE void round_nvfp4_group(fv_dtype dtype, const void *in, void *out, float amax)
{
    vfloat largest[LANES];
    for_unrolled (int block = 0; block < LANES; block++) {
        largest[block] = vsplat(0);
        for_unrolled (int i = 0; i < FV_NVFP4_BLOCK; i += LANES)
            largest[block] = vlargest(largest[block], vload_as(dtype, in, block * FV_NVFP4_BLOCK + i));
    }
    vtranspose(largest);
    for_unrolled (int i = 1; i < LANES; i++)
        largest[0] = vmax(largest[0], largest[i]);
    float steps[LANES];
    vstore(steps, vnvfp4_step(largest[0], amax));
    for (unsigned i = 0; i < NVFP4_GROUP; i += LANES)
        vstore_as(dtype, out, i, vnvfp4_round(vload_as(dtype, in, i), steps[i / FV_NVFP4_BLOCK]));
}

#endif
