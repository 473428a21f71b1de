/* AMX's eight registers of 16 x 16 words: 0 to 3 hold the quarters of a tile of sums, 4 and 5 the inputs, 6
 * and 7 the weights. */
#ifndef FV_KERNELS_CPU_SIMD_AMX_H
#define FV_KERNELS_CPU_SIMD_AMX_H

#include "kernels/cpu/simd/operands.h"

enum { SIDE = 16 };

_Static_assert(GEMM_ROWS == 2 * SIDE && TILE_COLS == 2 * SIDE, "four quarters");

static void begin_tiles(void)
{
    static const struct {
        _Alignas(64) uint8_t palette;
        uint8_t reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&shapes);
}

/* Releasing the tiles spares Linux from saving their 8 KB at each context switch. */
static void end_tiles(void)
{
    _tile_release();
}

/* GCC's tile loads and stores do not tell it that they touch memory. */
ALWAYS_INLINE void order_memory(void)
{
    __asm__ volatile("" ::: "memory");
}

ALWAYS_INLINE void store_sums(void *out)
{
    const size_t row = TILE_COLS * sizeof(uint32_t);
    uint32_t *words = out;
    _tile_stored(0, words, row);
    _tile_stored(1, words + SIDE, row);
    _tile_stored(2, words + SIDE * TILE_COLS, row);
    _tile_stored(3, words + SIDE * TILE_COLS + SIDE, row);
    order_memory();
}

/* Prefetches the share of `ahead` that falls to step `n`. */
ALWAYS_INLINE void fetch_ahead(const tile_lookahead *ahead, unsigned n)
{
    fetch_weights(ahead, n);
    for (unsigned line = 4 * n; line < FV_MIN(4 * n + 4, 2 * GEMM_ROWS); line++)
        fetch(ahead->rows + line / 2 * ahead->rows_stride + line % 2 * LINE);
}

#endif
