/* A tile of a product, summed in AMX's eight registers of 16 x 16 words: 0 to 3 hold the quarters of the
 * tile, 4 and 5 the inputs, 6 and 7 the weights. */
#include "kernels/cpu/simd/operands.h"

enum {
    SIDE = 16,
    TILE_STEP = SIDE,
    TILE_SPEED = 8, /* a rough figure, bound by loads and not by multiplying */
};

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

/* out = base + a b. The panel stays in L1 because the inputs are loaded with the non-temporal hint. */
static void multiply_tile(const float *a, const float *b, int words, const float *base, size_t base_stride,
                          const tile_lookahead *ahead, float *out)
{
    const size_t row = TILE_COLS * sizeof(float), packed_row = PACKED_STRIDE * sizeof(float);
    __asm__ volatile("" ::: "memory"); /* GCC's tile loads do not tell it that they read memory */
    _tile_loadd(0, base, base_stride * sizeof *base);
    _tile_loadd(1, base + SIDE, base_stride * sizeof *base);
    _tile_loadd(2, base + SIDE * base_stride, base_stride * sizeof *base);
    _tile_loadd(3, base + SIDE * base_stride + SIDE, base_stride * sizeof *base);
    for (unsigned n = 0; n < (unsigned)words / SIDE; n++, a += SIDE, b += SIDE * TILE_COLS) {
        _tile_stream_loadd(4, a, packed_row);
        _tile_loadd(6, b, row);
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(7, b + SIDE, row);
        _tile_dpbf16ps(1, 4, 7);
        _tile_stream_loadd(5, a + SIDE * PACKED_STRIDE, packed_row);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
        fetch_weights(ahead, n);
        for (unsigned line = 4 * n; line < FV_MIN(4 * n + 4, 2 * GEMM_ROWS); line++)
            fetch(ahead->rows + line / 2 * ahead->rows_stride + line % 2 * LINE);
    }
    _tile_stored(0, out, row);
    _tile_stored(1, out + SIDE, row);
    _tile_stored(2, out + SIDE * TILE_COLS, row);
    _tile_stored(3, out + SIDE * TILE_COLS + SIDE, row);
    __asm__ volatile("" ::: "memory");
}
