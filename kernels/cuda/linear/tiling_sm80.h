/* How the mma.sync GEMM's work is cut into tiles. The choice is arithmetic on shapes, never timing, so it is
 * the same at every start. It does not change a result's bits. */
#ifndef FV_KERNELS_CUDA_LINEAR_TILING_SM80_H
#define FV_KERNELS_CUDA_LINEAR_TILING_SM80_H

#include "base/common.h"
#include "kernels/cuda/runtime/gpu_shape.h"

FV_BEGIN_C

enum { FV_SM80_WARP_FEATURES = 64 };

typedef struct fv_sm80_tile {
    int rows, features;
    int warp_rows;  /* a warp takes this many rows of FV_SM80_WARP_FEATURES features */
    int step_bytes; /* of each operand's row, in one stage */
    int stages;     /* in the ring */
    int blocks;     /* how many thread blocks the registers of a multiprocessor hold */
} fv_sm80_tile;

/* Each is compiled into a kernel. Of two that cost the same, the earlier is chosen. */
static FV_CONSTEXPR const fv_sm80_tile fv_sm80_tiles[] = {
    {128, 128, 64, 128, 3, 2}, {128, 128, 64, 64, 3, 2}, /* two of these fit 100 KB */
    {96, 128, 48, 128, 3, 2},  {64, 128, 32, 128, 4, 2}, {32, 64, 16, 128, 6, 3},
};

static inline int fv_sm80_ring_bytes(const fv_sm80_tile *t)
{
    return t->stages * (t->rows + t->features) * t->step_bytes;
}

typedef struct fv_sm80_tiling {
    int tile; /* in fv_sm80_tiles */
    int band; /* how many tiles lie above each other in the order of the thread blocks */
} fv_sm80_tiling;

fv_sm80_tiling fv_choose_sm80_tiling(const fv_gpu_shape *gpu, int rows, int features, int row_bytes);

FV_END_C
#endif
