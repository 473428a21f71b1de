/* The thin layer under which instruction sets differ. Arithmetic on `vfloat` and `vint` is the compiler's
 * own. Each set's header defines the tile shapes that fill its registers; GEMM_WORDS, the depth of a pass;
 * GEMM_STREAMS, 1 if a panel of weights is then too large for L1; and:
 *
 *   vsplat(x)            x in every lane
 *   vfma(a, b, c)        a * b + c
 *   vmax(a, b), vmin     b if that is NaN, so that a clamp does not hide one
 *   vfloor(x)            for |x| below 2^22
 *   vexchange(v, d)      exchanges the lanes whose numbers differ in the bit d, a constant
 *   vtranspose(rows)     of LANES vectors, in place
 *   vload_u8, vload_u16, vload_f16, vstore_u16, vstore_f16   LANES narrow numbers; stored integers must fit
 *   vstore_u8            the lowest byte of each lane
 *
 * AVX-512 has vectors that can overhang a matrix, and its own way with exponents. It defines these,
 * which the others get from this file:
 *
 *   vfraction(x), vscale(p, x)               x - floor(x); p * 2^floor(x), for normal results
 *   vload_some(p, n), vstore_some(p, v, n)   the first n floats if n < LANES; other lanes load as zero
 *   vload_halves(low, high)                  FV_COLUMN_MULTIPLE floats from each, or as many as fit
 *
 * Except for the portable set, they also work on `vbytes`, which are BLOCKS independent blocks of 16 bytes:
 *
 *   bgather(lines, at), bscatter(lines, at, v)   block i is at lines[i] + at; stored in order
 *   bshuffle(v, pattern)   the same 16 indices in each block; one with its top bit set gives zero
 *   bzip_low(a, b), bzip_high(a, b)              interleave the bytes of half of each block
 *   bdot(a, b)             multiplies 16-bit numbers, and adds neighbours into 32
 *   bnarrow(a, b, c, d)    saturates four blocks of 32-bit numbers into one of bytes */
#ifndef FV_KERNELS_CPU_SIMD_VECTOR_H
#define FV_KERNELS_CPU_SIMD_VECTOR_H

#include <string.h>

#include "kernels/cpu/kernels.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define for_unrolled _Pragma("GCC unroll 32") for

typedef float vfloat __attribute__((vector_size(FV_VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(FV_VECTOR_BYTES)));
typedef uint32_t vunsigned __attribute__((vector_size(FV_VECTOR_BYTES)));
typedef uint8_t vbytes __attribute__((vector_size(FV_VECTOR_BYTES)));
enum { LANES = FV_VECTOR_BYTES / 4, BLOCKS = FV_VECTOR_BYTES / 16 };

/* `a` where the mask is set, otherwise `b`. */
ALWAYS_INLINE vfloat vselect(vint mask, vfloat a, vfloat b)
{
    return (vfloat)((mask & (vint)a) | (~mask & (vint)b));
}

ALWAYS_INLINE vfloat vabs(vfloat x)
{
    return (vfloat)((vint)x & INT32_MAX);
}

#if defined(FV_PORTABLE)
#include "kernels/cpu/simd/vector_portable.h"
#elif FV_VECTOR_BYTES == 64
#include "kernels/cpu/simd/vector_avx512.h"
#elif FV_VECTOR_BYTES == 32
#include "kernels/cpu/simd/vector_avx2.h"
#else
#include "kernels/cpu/simd/vector_neon.h"
#endif

/* Exchanges the lanes of each pair. */
ALWAYS_INLINE vfloat vswap(vfloat v)
{
    return vexchange(v, 1);
}

ALWAYS_INLINE vfloat vload(const float *p)
{
    vfloat v;
    memcpy(&v, p, sizeof v);
    return v;
}

ALWAYS_INLINE void vstore(float *p, vfloat v)
{
    memcpy(p, &v, sizeof v);
}

ALWAYS_INLINE vint vload_ints(const int32_t *p)
{
    vint v;
    memcpy(&v, p, sizeof v);
    return v;
}

/* Each lane's own number. */
ALWAYS_INLINE vint vlanes(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vload_ints(numbers);
}

ALWAYS_INLINE void vstore_ints(int32_t *p, vint v)
{
    memcpy(p, &v, sizeof v);
}

#if FV_VECTOR_BYTES < 64
ALWAYS_INLINE vfloat vload_some(const float *p, int count)
{
    (void)count;
    return vload(p);
}

ALWAYS_INLINE void vstore_some(float *p, vfloat v, int count)
{
    (void)count;
    vstore(p, v);
}

ALWAYS_INLINE vfloat vload_halves(const float *low, const float *high)
{
    (void)high;
    return vload(low);
}

ALWAYS_INLINE vfloat vscale(vfloat p, vfloat x)
{
    const vfloat biased = vfloor(x) + (0x1p23f + 127); /* its low bits are the exponent field */
    return p * (vfloat)((vunsigned)biased << 23);
}

ALWAYS_INLINE vfloat vfraction(vfloat x)
{
    return x - vfloor(x);
}
#endif

ALWAYS_INLINE float vsum(vfloat v)
{
    float lanes[LANES];
    vstore(lanes, v);
    for_unrolled (int half = LANES / 2; half; half /= 2) {
        for_unrolled (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

#endif
