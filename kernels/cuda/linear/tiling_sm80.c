#include "kernels/cuda/linear/tiling_sm80.h"

#include <math.h>

/* The cost model, in cycles. Its form follows from the hardware, and its constants were fitted to the output
 * of fovea-sweep-gemm on an H200.
 *
 * The main loop keeps both the tensor cores and shared memory busy, and takes a little more than the busier.
 */
static const double SHARED_BYTES_PER_CYCLE = 128, MAIN_LOOP_FACTOR = 0.83;
/* Writing a tile out, of which another thread block on the multiprocessor hides a little; and waiting for a
 * tile's first stage, all of which it hides. */
static const double CYCLES_PER_RESULT = 0.1, OVERLAP_FACTOR = 0.85, START_CYCLES = 2500;

enum { SCHEDULERS = 4, MOST_BANDS = 65535 }; /* in a multiprocessor, and in a grid */

static double gemm_cost(const fv_gpu_shape *gpu, const fv_sm80_tile *t, int rows, int features, int row_bytes)
{
    const int fit = FV_MIN(t->blocks, fv_blocks_that_fit(gpu, fv_sm80_ring_bytes(t)));
    if (!fit)
        return INFINITY;
    const int each =
        FV_DIV_UP(FV_DIV_UP(rows, t->rows) * FV_DIV_UP(features, t->features), gpu->multiprocessors);
    const int together = FV_MIN(each, fit), results = t->rows * t->features;
    const int warps = results / (t->warp_rows * FV_SM80_WARP_FEATURES);

    /* For each byte of K. Two bytes make a product in 16 bits, and two products in INT8 take no longer. */
    const double multiplying =
        results / 2.0 / gpu->products_per_cycle / fmin((double)warps * together / SCHEDULERS, 1);
    const double moving =
        (t->rows + t->features + warps * (t->warp_rows + FV_SM80_WARP_FEATURES)) / SHARED_BYTES_PER_CYCLE;
    const double loop = row_bytes * MAIN_LOOP_FACTOR * hypot(multiplying, moving),
                 writing = results * CYCLES_PER_RESULT;
    return together > 1 ? START_CYCLES + each * (loop + writing * OVERLAP_FACTOR)
                        : each * (START_CYCLES + loop + writing);
}

/* Weights that stay in the L2 cache are read from memory once, in any order. Others are read once for each
 * band. A band's inputs should then fill half of the cache, or at least make the tiles that run together a
 * square. */
static int choose_band(const fv_gpu_shape *gpu, const fv_sm80_tile *t, int rows, int features, int row_bytes)
{
    const int down = FV_DIV_UP(rows, t->rows), room = gpu->l2_bytes / 2 / row_bytes; /* in rows */
    const int square = (int)sqrt((double)gpu->multiprocessors * t->blocks * t->features / t->rows);
    const int band = features <= room ? 1 : FV_MAX(room / t->rows, square);
    return FV_DIV_UP(down, FV_CLAMP(FV_DIV_UP(down, band), 1, MOST_BANDS)); /* of equal heights */
}

fv_sm80_tiling fv_choose_sm80_tiling(const fv_gpu_shape *gpu, int rows, int features, int row_bytes)
{
    int best = 0;
    double least = INFINITY;
    for (int i = 0; i < (int)FV_COUNT(fv_sm80_tiles); i++) {
        const double cost = gemm_cost(gpu, &fv_sm80_tiles[i], rows, features, row_bytes);
        if (cost < least) {
            least = cost;
            best = i;
        }
    }
    return (fv_sm80_tiling){best, choose_band(gpu, &fv_sm80_tiles[best], rows, features, row_bytes)};
}
