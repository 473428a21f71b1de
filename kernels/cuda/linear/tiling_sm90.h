/* How the Hopper GEMM's work is cut into tiles. The choice is arithmetic on shapes, never timing, so it is
 * the same at every start. It does not change a result's bits. */
#ifndef FV_KERNELS_CUDA_LINEAR_TILING_SM90_H
#define FV_KERNELS_CUDA_LINEAR_TILING_SM90_H

#include "base/common.h"
#include "kernels/cuda/runtime/gpu_shape.h"

FV_BEGIN_C

enum {
    FV_SM90_FEATURES = 128,       /* a tile's output columns */
    FV_SM90_NARROW_FEATURES = 64, /* those of a narrow tile, which one warpgroup takes */
    FV_SM90_STEP_BYTES = 128,     /* of each operand's row, in one step along K */
    FV_SM90_ROW_STEP = 16,        /* a tile's rows are a multiple of this, or the most */
    FV_SM90_SHORT_ROWS = 64,      /* the most of a short tile; only such a tile may be narrow */
    FV_SM90_MAX_ROWS = 200,       /* more accumulators would not fit the registers of 16 warps */
};

/* The heights of tile, from the top down. wgmma takes any multiple of 8 rows in 16 bits, but not in INT8. The
 * one odd height lets four tiles cover a picture of 448 x 448. */
FV_INLINE FV_CONSTEXPR int fv_sm90_fewer_rows(int rows)
{
    return (rows - 1) / FV_SM90_ROW_STEP * FV_SM90_ROW_STEP;
}

FV_INLINE FV_CONSTEXPR int fv_sm90_most_rows(bool quantized)
{
    return quantized ? fv_sm90_fewer_rows(FV_SM90_MAX_ROWS) : FV_SM90_MAX_ROWS;
}

typedef struct fv_sm90_tiling {
    int rows, features; /* of a tile */
    int cluster; /* thread blocks that work on the same features, and load those weights once for all */
} fv_sm90_tiling;

fv_sm90_tiling fv_choose_sm90_tiling(const fv_gpu_shape *gpu, int rows, int features, int steps,
                                     bool quantized);

FV_END_C
#endif
