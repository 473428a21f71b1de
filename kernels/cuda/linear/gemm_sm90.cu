/* A linear layer on Hopper, with its norm, activation, RoPE and residual connection, in one kernel.
 *
 * The weights are wgmma's A operand and the inputs its B, so the kernel computes the output's transpose. That
 * makes a tile 128 features by any multiple of 16 rows, which lets the launcher fit the tiles to the batch.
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
 * After the last tile, the MMA warps help with its epilogue.
 *
 * Shared memory, for a tile of R rows:
 *
 *     0            the barriers
 *     SCALES_AT    a scale and a mean for each row
 *     TILE_AT      the tile: R rows of 128 16-bit features, each row padded by 16 bytes
 *     ...
 *     stage 1      as many stages as fit, counted down from the end
 *     stage 0      weights: 128 features x 128 bytes of K, of which each warpgroup takes 64 features
 *                  inputs:    R rows     x 128 bytes of K; both with the 128-byte swizzle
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
constexpr int PITCH = FV_SM90_STEP_BYTES, WEIGHT_BYTES = FV_SM90_FEATURES * PITCH, MAX_STAGES = 10;
constexpr int TILE_PITCH = FV_SM90_FEATURES * 2 + 16; /* the padding avoids bank conflicts */
static_assert(32 * EPILOGUE_WARPS >= FV_SM90_MAX_ROWS, "each row's scale needs an epilogue thread");

constexpr int SCALES_AT = 256, TILE_AT = SCALES_AT + FV_SM90_MAX_ROWS * sizeof(float2);

struct GemmParams {
    CUtensorMap weights, inputs;
    fv_gemm_args args;
    fv_sm90_tiling tiling;
    int stages, steps;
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

    __device__ uint32_t stage(int index, int rows) const
    {
        return base + SHARED_BYTES - (index + 1) * (WEIGHT_BYTES + rows * PITCH);
    }

    /* Features vary fastest, so that the inputs come from memory once, and the weights stay in the cache. */
    template <typename F>
    __device__ __forceinline__ void for_each_tile(F f) const
    {
        const int clusters = gridDim.x / cluster;
        for (int next = blockIdx.x / cluster, parity = 0; next < p.cluster_tiles;
             next += clusters, parity ^= 1)
            f(Tile{next % p.tiles_across * FV_SM90_FEATURES,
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
    const int share = FV_SM90_FEATURES / cta.cluster;
    const uint16_t multicast = cta.cluster > 1 ? (1 << cta.cluster) - 1 : 0;

    RingState ring;
    cta.for_each_tile([&](Tile tile) {
        for (int step = 0; step < p.steps; step++, ring.advance(p.stages)) {
            const uint32_t stage = cta.stage(ring.index, t.rows);
            const MBarrier full = cta.full[ring.index];
            cta.empty[ring.index].wait(ring.parity ^ 1);
            full.arrive_expecting(WEIGHT_BYTES + t.rows * PITCH);
            tma_load(stage + cta.rank * share * PITCH, p.weights, full, step * PITCH,
                     tile.feature + cta.rank * share, multicast);
            tma_load(stage + WEIGHT_BYTES, p.inputs, full, step * PITCH, tile.row, 0);
        }
    });
    /* The other member arrives at our `empty` barriers, so our shared memory must last until it has. */
    for (int i = 0; cta.cluster > 1 && i < p.stages; i++, ring.advance(p.stages))
        cta.empty[ring.index].wait(ring.parity ^ 1);
}

/* ---- The MMA warps ---- */

/* The values for a lane's two features, or zero for one that does not exist. */
DEVICE float2 lane_features(const float *values, const fv_gemm_args &args, int first)
{
    return {first < args.weights.rows ? values[first] : 0,
            first + 8 < args.weights.rows ? values[first + 8] : 0};
}

/* Completes the products, and stores them transposed, so that the tile's rows are the output's.
 *
 * `factor` is each feature's scale in FP8, where the result is product x factor x the row's scale + bias.
 * Otherwise it is w . gain, and the result is (product - the row's mean x factor) x the row's scale + bias.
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
template <typename T, bool FP8, int ROWS>
DEVICE void store_tile(const GemmCta &cta, const float (&acc)[ROWS / 2], float2 factor, float2 bias, int warp)
{
    const int lane = threadIdx.x % 32;
    /* A float4 is the scale and the mean of the two adjacent rows that a pair of accumulators holds. */
    const float4 *two_rows = reinterpret_cast<const float4 *>(shared + SCALES_AT) + lane % 4;
    const uint32_t to =
        cta.base + TILE_AT + (lane / 16 * 8 + lane % 8) * TILE_PITCH + (2 * warp + lane / 8 % 2) * 16;
#pragma unroll
    for (int row = 0; row < ROWS; row += 16) {
        uint32_t pairs[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float4 both = two_rows[row / 2 + i / 2 * 4];
            const float *sum = acc + row / 2 + 2 * i, own = i % 2 ? factor.y : factor.x;
            auto result = [&](float product, float scale, float mean) {
                return fmaf(FP8 ? product * own : fmaf(-mean, own, product), scale, i % 2 ? bias.y : bias.x);
            };
            pairs[i] = pack_pair<T>(result(sum[0], both.x, both.y), result(sum[1], both.z, both.w));
        }
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(
                         to + row * TILE_PITCH),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]));
    }
}

template <typename T, typename In, int ROWS>
DEVICE void multiply(const GemmCta &cta, int warp)
{
    constexpr bool FP8 = std::is_same_v<In, e4m3>;
    const GemmParams &p = cta.p;
    const int lane = threadIdx.x % 32;

    RingState ring;
    float acc[ROWS / 2] = {};
    cta.for_each_tile([&](Tile tile) {
        const int feature = tile.feature + 16 * warp + lane / 4;
        const float2 bias = lane_features(p.args.bias, p.args, feature);
        const float *factors = FP8                            ? p.args.weights.scales
                               : p.args.norm == FV_NORM_LAYER ? p.args.gain_weight_sums
                                                              : nullptr;
        const float2 factor = factors ? lane_features(factors, p.args, feature) : float2{};

#pragma unroll 1
        for (int step = 0; step < p.steps; step++, ring.advance(p.stages)) {
            const uint32_t stage = cta.stage(ring.index, ROWS);
            const Descriptor<PITCH> weights(stage + warp / 4 * (WEIGHT_BYTES / 2)),
                inputs(stage + WEIGHT_BYTES);
            cta.full[ring.index].wait(ring.parity);
            wgmma_fence();
#pragma unroll
            for (int k = 0; k < PITCH; k += 32)
                wgmma<In>(acc, weights.plus(k), inputs.plus(k), step || k);
            wgmma_commit();
            wgmma_wait<0>();        /* the other warpgroup keeps the tensor cores busy meanwhile */
            if (lane < cta.cluster) /* every member's producer writes into this stage */
                cta.empty[ring.index].arrive_at(lane);
        }
        fence_registers(acc);

        cta.tile_free.wait(tile.parity);
        store_tile<T, FP8, ROWS>(cta, acc, factor, bias, warp);
        cta.tile_full.arrive_warp();
    });
}

/* wgmma's N is part of the instruction, so there is a copy of the main loop for each height of tile. */
template <typename T, typename In, int ROWS = FV_SM90_MAX_ROWS>
DEVICE void multiply_for_tiling(const GemmCta &cta, int warp)
{
    if (cta.p.tiling.rows == ROWS)
        multiply<T, In, ROWS>(cta, warp);
    else if constexpr (ROWS > FV_SM90_ROW_STEP)
        multiply_for_tiling<T, In, ROWS - FV_SM90_ROW_STEP>(cta, warp);
}

/* ---- The epilogue warps ---- */

/* What store_tile needs for a row. In FP8 that is the row's scale. For a fused norm it is one over the row's
 * deviation, and its mean. */
DEVICE float2 scale_and_mean(const fv_gemm_args &args, int row)
{
    if (args.inputs.scales)
        return {args.inputs.scales[row], 0};
    if (args.norm == FV_NORM_NONE)
        return {1, 0};
    constexpr int IN_FLIGHT = 20; /* loads that are issued before the first is used */
    const float2 *chunks =
        reinterpret_cast<const float2 *>(args.norm_in.moments) + (size_t)row * args.norm_in.chunks;
    float sum = 0, squares = 0;
#pragma unroll 1
    for (int first = 0; first < args.norm_in.chunks; first += IN_FLIGHT) {
        float2 some[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            some[i] = first + i < args.norm_in.chunks ? chunks[first + i] : float2{};
#pragma unroll
        for (float2 chunk : some) {
            sum += chunk.x;
            squares += chunk.y;
        }
    }
    const float share = __fdividef(1, args.call.in.cols), mean = args.norm == FV_NORM_LAYER ? sum * share : 0;
    return {rsqrtf(fmaxf(fmaf(-mean, mean, squares * share), 0) + args.epsilon), mean};
}

/* Runs while the tile is being multiplied, with a thread for each row. By now this warp has written out the
 * previous tile, so its arrival at tile_free says both that the scales are ready and that the tile's memory
 * is free. It then prefetches the residual. */
DEVICE void prepare_epilogue(const GemmCta &cta, Tile tile, int row)
{
    const fv_linear_args &call = cta.p.args.call;
    const bool exists = row < min(cta.p.tiling.rows, call.out.rows - tile.row);
    if (exists)
        reinterpret_cast<float2 *>(shared + SCALES_AT)[row] = scale_and_mean(cta.p.args, tile.row + row);
    cta.tile_free.arrive_warp();

    for (int col = tile.feature;
         exists && call.accumulate && col < min(tile.feature + FV_SM90_FEATURES, call.out.cols); col += 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(row_of<f16>(call.out, tile.row + row) + col));
}

/* `warp` counts among the `warps` that share this tile's epilogue. */
template <typename Epilogue>
DEVICE void run_epilogue(const GemmCta &cta, Tile tile, int warp, int warps)
{
    const int lane = threadIdx.x % 32, col = tile.feature + lane % 16 * 8, offset = lane / 16 * LANE_ROWS;
    const int height = min(cta.p.tiling.rows, cta.p.args.call.out.rows - tile.row),
              gap = warps * 2 * LANE_ROWS;
    const int rows = col < cta.p.args.weights.rows ? height : 0;
    auto place = [&](int first) { return Place{tile.row + first + offset, col, rows - first - offset}; };

    const Epilogue epilogue(cta.p.args, col);
    auto next = epilogue.prefetch(place(warp * 2 * LANE_ROWS));
    cta.tile_full.wait(tile.parity);
#pragma unroll 1
    for (int first = warp * 2 * LANE_ROWS; first < height; first += gap) {
        const auto fetched = next;
        next = epilogue.prefetch(place(first + gap));
        const uint8_t *from = shared + TILE_AT + (first + offset) * TILE_PITCH + lane % 16 * 16;
        uint4 bits[LANE_ROWS];
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++)
            bits[i] = *reinterpret_cast<const uint4 *>(from + i * TILE_PITCH);
        epilogue.write(place(first), bits, fetched);
    }
}

template <typename T>
DEVICE void choose_epilogue(const GemmCta &cta, Tile tile, int warp, int warps)
{
    const fv_linear_args &call = cta.p.args.call;
    if (call.rope.cos_sin && tile.feature < call.rope.cols)
        return run_epilogue<RopeEpilogue<T>>(cta, tile, warp, warps);
    switch (cta.p.args.activation) {
    case FV_IDENTITY:
        if (call.accumulate || cta.p.args.norm_out.data)
            return run_epilogue<ResidualEpilogue<T>>(cta, tile, warp, warps);
        return run_epilogue<ActivationEpilogue<T, FV_IDENTITY>>(cta, tile, warp, warps);
    case FV_GELU_ERF:
        if constexpr (!is_bf16<T>)
            return run_epilogue<ActivationEpilogue<T, FV_GELU_ERF>>(cta, tile, warp, warps);
        [[fallthrough]]; /* bf16 cannot tell the two forms apart */
    case FV_GELU_TANH: return run_epilogue<ActivationEpilogue<T, FV_GELU_TANH>>(cta, tile, warp, warps);
    case FV_GELU_QUICK: return run_epilogue<ActivationEpilogue<T, FV_GELU_QUICK>>(cta, tile, warp, warps);
    case FV_SWIGLU: return run_epilogue<ActivationEpilogue<T, FV_SWIGLU>>(cta, tile, warp, warps);
    }
}

/* T is the output's type, and In that of both operands. */
template <typename T, typename In>
__global__ __launch_bounds__(THREADS, 1) void gemm_kernel(const __grid_constant__ GemmParams p)
{
    const GemmCta cta = {p};
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        tma_prefetch_map(p.weights);
        tma_prefetch_map(p.inputs);
        cta.tile_full.init(MMA_WARPS);
        cta.tile_free.init(EPILOGUE_WARPS);
    }
    if (threadIdx.x < p.stages) {
        cta.full[threadIdx.x].init(1);
        cta.empty[threadIdx.x].init(MMA_WARPS * cta.cluster);
    }
    publish_barriers(cta.cluster > 1);
    await_previous_kernel();

    if (warp == CONSUMER_WARPS) {
        if (elect_one())
            produce(cta);
        return;
    }
    const bool is_epilogue_warp = warp >= MMA_WARPS;
    if (!is_epilogue_warp)
        multiply_for_tiling<T, In>(cta, warp);
    cta.for_each_tile([&](Tile tile) {
        if (is_epilogue_warp)
            prepare_epilogue(cta, tile, threadIdx.x - 32 * MMA_WARPS);
        /* The warps are numbered backwards, so that the epilogue warps come before the MMA warps. */
        const int busy = tile.last ? 0 : MMA_WARPS;
        if (is_epilogue_warp || tile.last)
            choose_epilogue<T>(cta, tile, CONSUMER_WARPS - 1 - warp, CONSUMER_WARPS - busy);
    });
}

/* The map is of bytes, so that it serves every type. TMA pads a ragged edge with zeros. */
bool map_operand(fv_cuda *cuda, const fv_operand &m, int box_rows, CUtensorMap *map)
{
    const fv_tma_tensor tensor = {
        m.data, 1, 2, {m.row_bytes, (cuuint64_t)m.rows}, {m.pitch}, {PITCH, (cuuint32_t)box_rows}};
    return fv_tma_encode(cuda, &tensor, map);
}

auto kernel_for(fv_dtype dtype, bool fp8)
{
    return fp8 ? gemm_kernel<bf16, e4m3> : dtype == FV_BF16 ? gemm_kernel<bf16, bf16> : gemm_kernel<f16, f16>;
}

} // namespace

cudaError_t fv_cuda_gemm_sm90_prepare(fv_dtype dtype, fv_gpu_shape *gpu)
{
    const auto kernel = kernel_for(dtype, false);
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
    if (!map_operand(s->cuda, args->weights, FV_SM90_FEATURES / tiling.cluster, &p.weights) ||
        !map_operand(s->cuda, args->inputs, tiling.rows, &p.inputs))
        return;
    p.args = *args;
    p.tiling = tiling;
    p.stages = FV_MIN(MAX_STAGES, (SHARED_BYTES - TILE_AT - tiling.rows * TILE_PITCH) /
                                      (WEIGHT_BYTES + tiling.rows * PITCH));
    p.steps = FV_DIV_UP(args->inputs.row_bytes, PITCH);
    p.tiles_across = FV_DIV_UP(args->weights.rows, FV_SM90_FEATURES);
    p.cluster_tiles = p.tiles_across * FV_DIV_UP(args->inputs.rows, tiling.rows * tiling.cluster);

    const int cluster = tiling.cluster,
              blocks = FV_MIN(p.cluster_tiles, s->cuda->shape.clusters[cluster]) * cluster;
    launch(s, "GEMM", kernel_for(args->call.out.dtype, args->weights.scales),
           {blocks, THREADS, SHARED_BYTES, cluster}, p);
}
