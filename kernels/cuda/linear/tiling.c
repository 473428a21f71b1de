#include "kernels/cuda/linear/tiling.h"

#include <math.h>
#include <stdlib.h>

/* Cycles, from a model fitted to fovea-sweep-gemm on an H200. A step waits for the tensor cores or for the
 * multiprocessor's intake, and all that the blocks fetch from the second-level cache slows everyone. */
static double gemm_cost(const fv_gpu_shape *gpu, fv_gemm_tiling t, int rows, int features, int steps)
{
    const int jobs = FV_DIV_UP(features, FV_GEMM_FEATURES) * FV_DIV_UP(rows, t.rows * t.cluster);
    const int waves = FV_DIV_UP(jobs, gpu->clusters[t.cluster]);
    const double step = fmax(4.0 * t.rows, 120 + 2.5 * t.rows);
    const double fetched =
        (double)jobs * t.cluster * steps * (t.rows + FV_GEMM_FEATURES * (t.cluster > 1 ? 0.87 : 1));
    return waves * (steps * step + 1030) + 0.009 * fetched + 14.0 * t.rows + 110.0 * t.cluster;
}

fv_gemm_tiling fv_choose_gemm_tiling(const fv_gpu_shape *gpu, int rows, int features, int steps)
{
    fv_gemm_tiling best = {0};
    double least = INFINITY;
    for (int cluster = 1; cluster <= FV_MAX_CLUSTER && gpu->clusters[cluster]; cluster++) {
        for (fv_gemm_tiling t = {FV_GEMM_ROW_STEP, cluster}; t.rows <= FV_GEMM_MAX_ROWS;
             t.rows += FV_GEMM_ROW_STEP) {
            const double cost = gemm_cost(gpu, t, rows, features, steps);
            if (cost < least) {
                least = cost;
                best = t;
            }
        }
    }
    return best;
}

static int longest_first(const void *left, const void *right)
{
    const fv_query_tile *a = left, *b = right;
    const int64_t work_a = (int64_t)a->keys.rows * FV_DIV_UP(a->queries.rows, FV_QUERY_BLOCK);
    const int64_t work_b = (int64_t)b->keys.rows * FV_DIV_UP(b->queries.rows, FV_QUERY_BLOCK);
    if (work_a != work_b)
        return work_a > work_b ? -1 : 1;
    return a->queries.first - b->queries.first; /* neighbours share their keys in the cache */
}

int fv_cut_query_tiles(const fv_span *spans, int count, int blocks, int heads, int workers,
                       fv_query_tile *tiles)
{
    int fewest = 0, made = 0;
    for (int i = 0; i < count; i++)
        fewest += FV_DIV_UP(spans[i].rows, blocks * FV_QUERY_BLOCK);
    int spare = workers ? FV_ROUND_UP(fewest * heads, workers) / heads - fewest : 0;

    for (int i = 0; i < count; i++) {
        const fv_span span = spans[i];
        const int total = FV_DIV_UP(span.rows, FV_QUERY_BLOCK), least = FV_DIV_UP(total, blocks);
        const int extra = FV_MIN(FV_DIV_UP(spare, count - i), total - least), pieces = least + extra;
        spare -= extra;
        for (int piece = 0, at = 0; piece < pieces; piece++) {
            const int share = (total / pieces + (piece < total % pieces)) * FV_QUERY_BLOCK;
            tiles[made++] = (fv_query_tile){span, {span.first + at, FV_MIN(share, span.rows - at)}};
            at += share;
        }
    }
    qsort(tiles, (size_t)made, sizeof *tiles, longest_first);
    return made;
}
