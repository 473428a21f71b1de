/* How work is cut into tiles. Plain arithmetic on shapes, never timing, so it is the same at every start.
 * No choice made here changes a result's bits. */
#ifndef FV_KERNELS_CUDA_LINEAR_TILING_H
#define FV_KERNELS_CUDA_LINEAR_TILING_H

#include "kernels/backend.h"

FV_BEGIN_C

enum { FV_MAX_CLUSTER = 2 };

typedef struct fv_gpu_shape {
    int multiprocessors;
    int clusters[FV_MAX_CLUSTER + 1]; /* how many of each size run at once */
} fv_gpu_shape;

/* ---- The Hopper GEMM ---- */

enum {
    FV_GEMM_FEATURES = 128,   /* a tile's output columns */
    FV_GEMM_STEP_BYTES = 128, /* of each row, in a pipeline stage */
    FV_GEMM_ROW_STEP = 16,
    FV_GEMM_MAX_ROWS = 192, /* more would not leave 16 warps enough registers */
};

typedef struct fv_gemm_tiling {
    int rows;    /* of a tile */
    int cluster; /* tiles of the same features that load their weights once for all */
} fv_gemm_tiling;

fv_gemm_tiling fv_choose_gemm_tiling(const fv_gpu_shape *gpu, int rows, int features, int steps);

/* ---- Attention ---- */

enum {
    FV_QUERY_BLOCK = 64,      /* tiles start at multiples of this within their span */
    FV_QUERY_BLOCKS_SM80 = 2, /* per tile */
    FV_QUERY_BLOCKS_SM90 = 3,
};

/* One thread block's work for one head: some of a span's queries, against all its keys. */
typedef struct fv_query_tile {
    fv_span keys, queries;
} fv_query_tile;

/* Cuts spans into tiles of at most `blocks` query blocks, longest-running first, and returns how many.
 * `tiles` has room for one per block. With `workers`, cuts finer where that gives idle ones something to do.
 */
int fv_cut_query_tiles(const fv_span *spans, int count, int blocks, int heads, int workers,
                       fv_query_tile *tiles);

FV_END_C
#endif
