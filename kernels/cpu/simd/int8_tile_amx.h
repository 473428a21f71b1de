/* A tile of a product of INT8, summed in AMX's registers. */
#include "kernels/cpu/simd/amx.h"

enum {
    INPUT_OFFSET = 0,
    TILE_STEP = SIDE,
    TILE_SPEED = 16, /* a rough figure, bound by loads and not by multiplying */
};

/* The inputs are loaded with the non-temporal hint, so that a panel that fits L1 stays there. */
static void multiply_tile(const int32_t *a, const int32_t *b, int words, const tile_lookahead *ahead,
                          int32_t *out)
{
    const size_t row = TILE_COLS * sizeof *b;
    order_memory();
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (unsigned n = 0; n < (unsigned)words / SIDE; n++, a += GEMM_ROWS * SIDE, b += SIDE * TILE_COLS) {
        _tile_stream_loadd(4, a, LINE);
        _tile_loadd(6, b, row);
        _tile_dpbssd(0, 4, 6);
        _tile_loadd(7, b + SIDE, row);
        _tile_dpbssd(1, 4, 7);
        _tile_stream_loadd(5, a + SIDE * SIDE, LINE);
        _tile_dpbssd(2, 5, 6);
        _tile_dpbssd(3, 5, 7);
        fetch_ahead(ahead, n);
    }
    store_sums(out);
}
