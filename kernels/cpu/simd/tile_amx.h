/* A tile of a product of bf16, summed in AMX's registers. */
#include "kernels/cpu/simd/amx.h"

enum {
    TILE_STEP = SIDE,
    TILE_SPEED = 8, /* a rough figure, bound by loads and not by multiplying */
};

/* out = base + a b. The panel stays in L1 because the inputs are loaded with the non-temporal hint. */
static void multiply_tile(const float *a, const float *b, int words, const float *base, size_t base_stride,
                          const tile_lookahead *ahead, float *out)
{
    const size_t row = TILE_COLS * sizeof(float), packed_row = PACKED_STRIDE * sizeof(float);
    order_memory();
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
        fetch_ahead(ahead, n);
    }
    store_sums(out);
}
