/* What the GEMM multiplies. A word is one fp32, or with FV_BF16_OPERANDS two bf16 of successive depths. */
#ifndef FV_KERNELS_CPU_SIMD_OPERANDS_H
#define FV_KERNELS_CPU_SIMD_OPERANDS_H

#include "kernels/cpu/simd/narrow.h"

#ifndef FV_BF16_OPERANDS

enum { OPERANDS = FV_F32, PER_WORD = 1 };

ALWAYS_INLINE vfloat make_words(const vfloat depths[PER_WORD])
{
    return depths[0];
}

ALWAYS_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat sum)
{
    return vfma(a, b, sum);
}

#else

enum { OPERANDS = FV_BF16, PER_WORD = 2 };

ALWAYS_INLINE vfloat make_words(const vfloat depths[PER_WORD])
{
    return (vfloat)(vround_bf16(depths[0]) >> 16 | (vround_bf16(depths[1]) & 0xffff0000));
}

ALWAYS_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#endif

enum {
    TILE_COLS = GEMM_VECTORS * LANES,
    TILE_SIZE = GEMM_ROWS * TILE_COLS,
    PACKED_STRIDE = GEMM_WORDS + FV_PACKED_SKEW, /* words from one packed row of the input to the next */
    LINE = 64,                                   /* bytes */
    LINE_WORDS = LINE / sizeof(float),
    ROW_LINES = FV_DIV_UP(TILE_COLS, LINE_WORDS), /* in a row of a tile */
};

#ifndef FV_AMX /* whose registers must be set up and released */
ALWAYS_INLINE void begin_tiles(void)
{
}
ALWAYS_INLINE void end_tiles(void)
{
}
#endif

/* What a tile prefetches into L2 while it computes. It does so a cache line at a time, so that no load
 * stalls. */
typedef struct tile_lookahead {
    uintptr_t weights, weights_step; /* its share of the next panel, and how much of that per TILE_STEP */
    uintptr_t rows, rows_stride;     /* where its own sums go afterwards */
} tile_lookahead;

/* The address is an integer because it may lie past the end of an array. */
ALWAYS_INLINE void fetch(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

ALWAYS_INLINE void fetch_weights(const tile_lookahead *ahead, size_t step)
{
    size_t at = 0;
    do {
        fetch(ahead->weights + step * ahead->weights_step + at);
    } while ((at += LINE) < ahead->weights_step);
}

#endif
