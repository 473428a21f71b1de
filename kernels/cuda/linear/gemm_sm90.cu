/* A linear layer on Hopper, with its norm, activation, RoPE and residual connection, in one kernel.
 *
 * The weights are wgmma's A operand and the inputs its B, so the kernel computes the output's transpose. That
 * makes a tile 128 features by 16 to 200 rows, which lets the launcher fit the tiles to the batch. A narrow
 * tile has 64 features, and leaves warps 4-7 idle.
 * Every sum runs over its inputs in order, whatever the tile, so a row's bits do not depend on the batch.
 *
 * Roles. Thread blocks are persistent, and their warps specialise:
 *
 *     warps 0-7    MMA        run wgmma, then store the scaled and biased tile in shared memory
 *     warps 8-14   epilogue   take it from there to the output, while the MMA warps work on the next tile
 *     warp 15      producer   fills a ring of stages by TMA
 *
 *               -- full[stage] -->             -- tile_full -->
 *     producer                      MMA warps                    epilogue warps
 *               <-- empty[stage] --            <-- tile_free --
 *
 * After the last tile, the MMA warps help with its epilogue, unless it is narrow or adds a residual.
 *
 * Shared memory, for a tile of R rows:
 *
 *     0            the barriers
 *     TERMS_AT     each row's terms, as gemm_terms.cuh has them
 *     TILE_AT      the tile: R rows of 128 16-bit features, each row padded by 16 bytes
 *     ...
 *     stage 1      as many stages as fit, counted down from the end
 *     stage 0      inputs:  R rows   x 128 bytes of K
 *                  weights: features x 128 bytes of K, 64 to a warpgroup; both with the 128-byte swizzle
 *
 * Registers. MMA warp w has features 16 w to 16 w + 15 of all R rows, in R / 2 accumulators to a lane. With
 * f = 16 w + lane / 4 and r = 2 (lane % 4):
 *
 *                       row r    r + 1     r + 8    r + 9     r + 16  ...
 *     feature f         acc[0]   acc[1]    acc[4]   acc[5]    acc[8]
 *     feature f + 8     acc[2]   acc[3]    acc[6]   acc[7]    acc[10]
 *
 * gemm_epilogues.cuh shows how the epilogue warps divide the tile. */
#include "kernels/cuda/linear/gemm_epilogues.cuh"
#include "kernels/cuda/linear/gemm_sm90.h"
#include "kernels/cuda/primitives/hopper.cuh"
#include "kernels/cuda/primitives/wgmma.cuh"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/runtime/tma.h"

namespace
{

constexpr int MMA_WARPS = 8, EPILOGUE_WARPS = 7, CONSUMER_WARPS = MMA_WARPS + EPILOGUE_WARPS;
constexpr int THREADS = 32 * (CONSUMER_WARPS + 1);
constexpr int PITCH = FV_SM90_STEP_BYTES, MAX_STAGES = 20;
constexpr int TILE_PITCH = FV_SM90_FEATURES * 2 + 16; /* the padding avoids bank conflicts */
static_assert(32 * EPILOGUE_WARPS >= FV_SM90_MAX_ROWS, "each row's terms need an epilogue thread");

constexpr int TERMS_AT = 384, TILE_AT = TERMS_AT + FV_SM90_MAX_ROWS * sizeof(float2);
static_assert((2 * MAX_STAGES + 2) * 8 <= TERMS_AT, "the barriers must fit before the terms");

struct GemmParams {
    CUtensorMap weights, inputs;
    fv_gemm_args args;
    fv_sm90_tiling tiling;
    int stages, stage_bytes, steps;
    int cluster_tiles, tiles_across; /* a cluster tile is one tile for each member, with the same features */
};

extern __shared__ __align__(1024) uint8_t shared[];

struct Tile {
    int feature, row; /* where it starts */
    int parity;       /* of tile_full and tile_free */
    bool last;        /* of this thread block's */
};

/* A thread block's barriers, stages and sequence of tiles, on which all three roles agree. */
struct GemmCta {
    const GemmParams &p;
    const int cluster = p.tiling.cluster, rank = blockIdx.x % cluster;
    const uint32_t base = shared_address(shared);
    const MBarrier full = {base}, empty = full[MAX_STAGES], tile_full = empty[MAX_STAGES],
                   tile_free = tile_full[1];

    __device__ uint32_t stage(int index, int bytes) const
    {
        return base + SHARED_BYTES - (index + 1) * bytes;
    }

    /* Features vary fastest, so that the inputs come from memory once, and the weights stay in the cache. */
    template <typename F>
    __device__ __forceinline__ void for_each_tile(F f) const
    {
        const int clusters = gridDim.x / cluster;
        for (int next = blockIdx.x / cluster, parity = 0; next < p.cluster_tiles;
             next += clusters, parity ^= 1)
            f(Tile{next % p.tiles_across * p.tiling.features,
                   (next / p.tiles_across * cluster + rank) * p.tiling.rows, parity,
                   next + clusters >= p.cluster_tiles});
    }
};

/* ---- The producer ---- */

DEVICE void produce(const GemmCta &cta)
{
    const GemmParams &p = cta.p;
    const fv_sm90_tiling t = p.tiling;
    /* Each member of a cluster loads its share of the weights, and multicasts it to all of them. */
    const int share = t.features / cta.cluster;
    const uint16_t multicast = cta.cluster > 1 ? (1 << cta.cluster) - 1 : 0;

    auto load_weights = [&](int index, int step, int feature) {
        cta.full[index].arrive_expecting(p.stage_bytes);
        tma_load(cta.stage(index, p.stage_bytes) + (t.rows + cta.rank * share) * PITCH, p.weights,
                 cta.full[index], step * PITCH, feature + cta.rank * share, multicast);
    };

    /* The first tile's weights need not wait for the previous kernel. */
    int early = p.args.constant_weights ? min(p.stages, p.steps) : 0;
    for (int step = 0; step < early; step++)
        load_weights(step, step, blockIdx.x / cta.cluster % p.tiles_across * p.tiling.features);
    await_previous_kernel();

    RingState ring;
    cta.for_each_tile([&](Tile tile) {
        for (int step = 0; step < p.steps; step++, early--, ring.advance(p.stages)) {
            if (early <= 0) {
                cta.empty[ring.index].wait(ring.parity ^ 1);
                load_weights(ring.index, step, tile.feature);
            }
            tma_load(cta.stage(ring.index, p.stage_bytes), p.inputs, cta.full[ring.index], step * PITCH,
                     tile.row, 0);
        }
    });
    /* The other member arrives at our `empty` barriers, so our shared memory must last until it has. */
    for (int i = 0; cta.cluster > 1 && i < p.stages; i++, ring.advance(p.stages))
        cta.empty[ring.index].wait(ring.parity ^ 1);
}

/* ---- The MMA warps ---- */

/* Completes the products, and stores them transposed, so that the tile's rows are the output's.
 *
 * One stmatrix stores 16 rows of the warp's 16 features, as four matrices of 8 x 8. Matrix i comes from
 * accumulators 2 i and 2 i + 1 of those rows, and lands here:
 *
 *                   features 0-7              features 8-15
 *     rows 0-7      matrix 0, lanes 0-7       matrix 1, lanes 8-15
 *     rows 8-15     matrix 2, lanes 16-23     matrix 3, lanes 24-31
 *
 * Each of the lanes named gives the address of one 16-byte row. So lane l points to row 8 (l / 16) + l % 8,
 * and to unit l / 8 % 2 of the warp's two. */
template <typename T, typename In, int ROWS>
DEVICE void store_tile(const GemmCta &cta, const SumOf<In> (&acc)[ROWS / 2], const float2 (&features)[2],
                       int warp)
{
    const int lane = threadIdx.x % 32;
    /* A float4 is the terms of the two adjacent rows that a pair of accumulators holds. */
    const float4 *two_rows = reinterpret_cast<const float4 *>(shared + TERMS_AT) + lane % 4;
    const uint32_t to =
        cta.base + TILE_AT + (lane / 16 * 8 + lane % 8) * TILE_PITCH + (2 * warp + lane / 8 % 2) * 16;
#pragma unroll
    for (int row = 0; row < ROWS; row += 16) {
        uint32_t pairs[4] = {};
#pragma unroll
        for (int i = 0; i < 4 && row + i / 2 * 8 < ROWS; i++) {
            const float4 both = two_rows[row / 2 + i / 2 * 4];
            const SumOf<In> *sum = acc + row / 2 + 2 * i;
            pairs[i] = pack_pair<T>(complete<In>(sum[0], {both.x, both.y}, features[i % 2]),
                                    complete<In>(sum[1], {both.z, both.w}, features[i % 2]));
        }
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(
                         to + row * TILE_PITCH),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]));
    }
}

template <typename T, typename In, int ROWS>
DEVICE void multiply(const GemmCta &cta, int warp)
{
    const GemmParams &p = cta.p;
    const int lane = threadIdx.x % 32;
    /* While a warpgroup waits for a tall tile's step, the other keeps the tensor cores busy. A short tile's
     * step is too brief for that, so it stays in flight while the next is issued. */
    constexpr bool RUNS_AHEAD = ROWS <= FV_SM90_SHORT_ROWS;
    /* A tall tile is never narrow, so its main loop has this as a constant. */
    const int stage_bytes = ROWS <= FV_SM90_SHORT_ROWS ? p.stage_bytes : (ROWS + FV_SM90_FEATURES) * PITCH;
    auto release = [&](int stage) {
        if (lane < cta.cluster) /* every member's producer writes into this stage */
            cta.empty[stage].arrive_at(lane);
    };

    RingState ring;
    SumOf<In> acc[ROWS / 2] = {};
    cta.for_each_tile([&](Tile tile) {
        const int feature = tile.feature + 16 * warp + lane / 4;
        const float2 features[] = {terms_of_feature(p.args, feature), terms_of_feature(p.args, feature + 8)};

        int previous = 0;
#pragma unroll 1
        for (int step = 0; step < p.steps; step++, ring.advance(p.stages)) {
            const uint32_t stage = cta.stage(ring.index, stage_bytes);
            const Descriptor<PITCH> inputs(stage),
                weights(stage + (ROWS + warp / 4 * FV_SM90_NARROW_FEATURES) * PITCH);
            cta.full[ring.index].wait(ring.parity);
            wgmma_fence();
#pragma unroll
            for (int k = 0; k < PITCH; k += 32)
                wgmma<In>(acc, weights.plus(k), inputs.plus(k), step || k);
            wgmma_commit();
            wgmma_wait<RUNS_AHEAD>();
            if (!RUNS_AHEAD || step)
                release(RUNS_AHEAD ? previous : ring.index);
            previous = ring.index;
        }
        if constexpr (RUNS_AHEAD) {
            wgmma_wait<0>();
            release(previous);
        }
        fence_registers(acc);

        cta.tile_free.wait(tile.parity);
        store_tile<T, In, ROWS>(cta, acc, features, warp);
        cta.tile_full.arrive_warp();
    });
}

/* wgmma's N is part of the instruction, so there is a copy of the main loop for each height of tile. */
template <typename T, typename In, int ROWS = fv_sm90_most_rows(sizeof(In) == 1)>
DEVICE void multiply_for_tiling(const GemmCta &cta, int warp)
{
    if (cta.p.tiling.rows == ROWS)
        multiply<T, In, ROWS>(cta, warp);
    else if constexpr (ROWS > FV_SM90_ROW_STEP)
        multiply_for_tiling<T, In, fv_sm90_fewer_rows(ROWS)>(cta, warp);
}

/* ---- The epilogue warps ---- */

/* Runs while the tile is being multiplied, with a thread for each row. By now this warp has written out the
 * previous tile, so its arrival at tile_free says both that the scales are ready and that the tile's memory
 * is free. It then prefetches the residual. */
DEVICE void prepare_epilogue(const GemmCta &cta, Tile tile, int row)
{
    const fv_linear_args &call = cta.p.args.call;
    const bool exists = row < min(cta.p.tiling.rows, call.out.rows - tile.row);
    if (exists)
        reinterpret_cast<float2 *>(shared + TERMS_AT)[row] = terms_of_row(cta.p.args, tile.row + row);
    cta.tile_free.arrive_warp();
    if (exists)
        prefetch_residual(call, tile.row + row, tile.feature, cta.p.tiling.features);
}

/* T is the output's type, and In that of both operands. */
template <typename T, typename In>
__global__ __launch_bounds__(THREADS, 1) void gemm_kernel(const __grid_constant__ GemmParams p)
{
    const GemmCta cta = {p};
    const int warp = warp_index(), mma_warps = p.tiling.features / 16;
    if (threadIdx.x == 0) {
        tma_prefetch_map(p.weights);
        tma_prefetch_map(p.inputs);
        cta.tile_full.init(mma_warps);
        cta.tile_free.init(EPILOGUE_WARPS);
    }
    if (threadIdx.x < p.stages) {
        cta.full[threadIdx.x].init(1);
        cta.empty[threadIdx.x].init(mma_warps * cta.cluster);
    }
    publish_barriers(cta.cluster > 1);

    if (warp == CONSUMER_WARPS) {
        if (elect_one())
            produce(cta);
        return;
    }
    const bool is_epilogue_warp = warp >= MMA_WARPS;
    if (!is_epilogue_warp && warp >= mma_warps)
        return;
    /* Multiplying reads only the layer's constants and what the producer loads, so it may begin early. */
    if (!p.args.constant_weights)
        await_previous_kernel();
    if (!is_epilogue_warp)
        multiply_for_tiling<T, In>(cta, warp);
    await_previous_kernel();
    cta.for_each_tile([&](Tile tile) {
        if (is_epilogue_warp)
            prepare_epilogue(cta, tile, threadIdx.x - 32 * MMA_WARPS);
        /* To help with a residual, the MMA warps would first have to wait for it to load.
         * The warps are numbered backwards, so that the epilogue warps come before the MMA warps. */
        const bool help = tile.last && !p.args.call.accumulate && mma_warps == MMA_WARPS;
        const int busy = help ? 0 : MMA_WARPS;
        if (is_epilogue_warp || help)
            write_results<T, FV_SM90_FEATURES, TILE_PITCH>(
                p.args, {shared + TILE_AT, tile.row, tile.feature, p.tiling.rows, p.tiling.features},
                CONSUMER_WARPS - 1 - warp, CONSUMER_WARPS - busy, [&] { cta.tile_full.wait(tile.parity); });
    });
}

/* The map is of bytes, so that it serves every type. TMA pads a ragged edge with zeros. */
bool map_operand(fv_cuda *cuda, const fv_operand &m, int box_rows, CUtensorMap *map)
{
    const fv_tma_tensor tensor = {
        m.data, 1, 2, {m.row_bytes, (cuuint64_t)m.rows}, {m.pitch}, {PITCH, (cuuint32_t)box_rows}};
    return fv_tma_encode(cuda, &tensor, map);
}

auto kernel_for(fv_dtype dtype, fv_weight_format operands)
{
    return operands == FV_WEIGHTS_FP8    ? gemm_kernel<bf16, e4m3>
           : operands == FV_WEIGHTS_INT8 ? gemm_kernel<bf16, int8_t>
           : dtype == FV_BF16            ? gemm_kernel<bf16, bf16>
                                         : gemm_kernel<f16, f16>;
}

} // namespace

cudaError_t fv_cuda_gemm_sm90_prepare(fv_dtype dtype, fv_gpu_shape *gpu)
{
    const auto kernel = kernel_for(dtype, FV_WEIGHTS_FLOAT);
    cudaError_t result =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
    gpu->clusters[1] = gpu->multiprocessors;
    for (unsigned size = 2; size <= FV_MAX_CLUSTER && result == cudaSuccess; size++) {
        cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
        cluster.val.clusterDim = {size, 1, 1};
        const cudaLaunchConfig_t config = {
            dim3(size * gpu->multiprocessors), dim3(THREADS), SHARED_BYTES, nullptr, &cluster, 1};
        result = cudaOccupancyMaxActiveClusters(&gpu->clusters[size], kernel, &config);
    }
    return result;
}

void fv_cuda_gemm_sm90(fv_stream *s, const fv_gemm_args *args, fv_sm90_tiling tiling)
{
    GemmParams p;
    if (!map_operand(s->cuda, args->weights, tiling.features / tiling.cluster, &p.weights) ||
        !map_operand(s->cuda, args->inputs, tiling.rows, &p.inputs))
        return;
    p.args = *args;
    p.tiling = tiling;
    p.stage_bytes = (tiling.rows + tiling.features) * PITCH;
    p.stages = FV_MIN(MAX_STAGES,
                      (SHARED_BYTES - TILE_AT - FV_ROUND_UP(tiling.rows, FV_SM90_ROW_STEP) * TILE_PITCH) /
                          p.stage_bytes);
    p.steps = FV_DIV_UP(args->inputs.row_bytes, PITCH);
    p.tiles_across = FV_DIV_UP(args->weights.rows, tiling.features);
    p.cluster_tiles = p.tiles_across * FV_DIV_UP(args->inputs.rows, tiling.rows * tiling.cluster);

    const int cluster = tiling.cluster,
              blocks = FV_MIN(p.cluster_tiles, s->cuda->shape.clusters[cluster]) * cluster;
    launch(s, "GEMM", kernel_for(args->call.out.dtype, args->weights.format),
           {blocks, THREADS, SHARED_BYTES, cluster}, p);
}
