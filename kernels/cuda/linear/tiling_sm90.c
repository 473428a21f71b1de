#include "kernels/cuda/linear/tiling_sm90.h"

#include <math.h>

/* The cost model, in cycles. Its constants were fitted to the output of fovea-sweep-gemm on an H200.
 *
 * One step along K waits either for the tensor cores or for its operands to enter the multiprocessor. */
static const double MMA_PER_ROW = 4.0;
static const double LOAD_WEIGHTS = 170, LOAD_PER_ROW = 2.5;
/* Between two tiles, the MMA warps hand their results to the epilogue warps. */
static const double TILE_HANDOVER = 1000;
/* Every line of FV_SM90_STEP_BYTES that any thread block fetches from L2 slows all of them. Multicast within
 * a cluster makes a line of weights a little cheaper. */
static const double L2_PER_LINE = 0.018, MULTICAST_FACTOR = 0.95;
/* Paid once: the last tile's epilogue, which nothing hides, and the start of a cluster. */
static const double LAST_EPILOGUE_PER_ROW = 6.0, START_PER_CLUSTER_MEMBER = 120.0;

/* A few rows against a deep K wait for the weights to enter a few multiprocessors, and narrow tiles use twice
 * as many. They must leave half of the device free, or they could not start beside the previous kernel. The
 * weights of a shallow K are mostly loaded before that kernel ends, so there they gain nothing. */
static bool may_be_narrow(const fv_gpu_shape *gpu, fv_sm90_tiling t, int tiles, int steps)
{
    enum { SHALLOW_STEPS = 18 };
    return t.rows <= FV_SM90_SHORT_ROWS && t.cluster == 1 && 2 * tiles <= gpu->multiprocessors &&
           steps > SHALLOW_STEPS;
}

static double gemm_cost(const fv_gpu_shape *gpu, fv_sm90_tiling t, int rows, int features, int steps)
{
    const int cluster_tiles = FV_DIV_UP(features, t.features) * FV_DIV_UP(rows, t.rows * t.cluster);
    if (t.features < FV_SM90_FEATURES && !may_be_narrow(gpu, t, cluster_tiles, steps))
        return INFINITY;
    const int waves = FV_DIV_UP(cluster_tiles, gpu->clusters[t.cluster]);
    const double step =
        fmax(MMA_PER_ROW * t.rows, LOAD_WEIGHTS * t.features / FV_SM90_FEATURES + LOAD_PER_ROW * t.rows);
    const double lines = (double)cluster_tiles * t.cluster * steps *
                         (t.rows + t.features * (t.cluster > 1 ? MULTICAST_FACTOR : 1));
    return waves * (steps * step + TILE_HANDOVER) + L2_PER_LINE * lines + LAST_EPILOGUE_PER_ROW * t.rows +
           START_PER_CLUSTER_MEMBER * t.cluster;
}

fv_sm90_tiling fv_choose_sm90_tiling(const fv_gpu_shape *gpu, int rows, int features, int steps,
                                     bool quantized)
{
    fv_sm90_tiling best = {0}, t;
    double least = INFINITY;
    for (t.features = FV_SM90_FEATURES; t.features >= FV_SM90_NARROW_FEATURES; t.features /= 2) {
        for (t.cluster = 1; t.cluster <= FV_MAX_CLUSTER && gpu->clusters[t.cluster]; t.cluster++) {
            for (t.rows = fv_sm90_most_rows(quantized); t.rows; t.rows = fv_sm90_fewer_rows(t.rows)) {
                const double cost = gemm_cost(gpu, t, rows, features, steps);
                if (cost < least) {
                    least = cost;
                    best = t;
                }
            }
        }
    }
    return best;
}
