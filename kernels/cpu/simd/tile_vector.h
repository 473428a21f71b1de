/* A tile of a product, summed in vector registers. */
#include "kernels/cpu/simd/operands.h"

enum {
    TILE_STEP = 4, /* words of depth, unrolled */
    TILE_SPEED = PER_WORD,
};

ALWAYS_INLINE void multiply_step(vfloat sums[GEMM_ROWS][GEMM_VECTORS], const float *a, const float *b)
{
    for_unrolled (int k = 0; k < TILE_STEP; k++) {
        vfloat weights[GEMM_VECTORS];
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
            weights[j] = vload(b + k * TILE_COLS + j * LANES);
        for_unrolled (int j = 0; j < ROW_LINES * GEMM_STREAMS; j++)
            __builtin_prefetch((const char *)(b + (k + 8) * TILE_COLS) + j * LINE);
        for_unrolled (int i = 0; i < GEMM_ROWS; i++) {
            const vfloat input = vsplat(a[i * PACKED_STRIDE + k]);
            for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
                sums[i][j] = multiply_add(input, weights[j], sums[i][j]);
        }
    }
}

/* out = base + a b. Adding `base` last keeps chains of rounding short, and gives its cache lines time to
 * arrive. */
static __attribute__((noinline)) void multiply_tile(const float *a, const float *b, int words,
                                                    const float *base, size_t base_stride,
                                                    const tile_lookahead *ahead, float *out)
{
    vfloat sums[GEMM_ROWS][GEMM_VECTORS];
    for_unrolled (int i = 0; i < GEMM_ROWS; i++) {
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
            sums[i][j] = vsplat(0);
    }

    for (unsigned n = 0; n < (unsigned)words / TILE_STEP; n++, a += TILE_STEP, b += TILE_STEP * TILE_COLS) {
        fetch_weights(ahead, n);
        if (n < GEMM_ROWS * ROW_LINES) {
            fetch(ahead->rows + n / ROW_LINES * ahead->rows_stride + n % ROW_LINES * LINE);
            fetch((uintptr_t)(base + n / ROW_LINES * base_stride) + n % ROW_LINES * LINE);
        }
        multiply_step(sums, a, b);
    }
    for_unrolled (int i = 0; i < GEMM_ROWS; i++) {
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
            vstore(out + i * TILE_COLS + j * LANES, sums[i][j] + vload(base + i * base_stride + j * LANES));
    }
}
