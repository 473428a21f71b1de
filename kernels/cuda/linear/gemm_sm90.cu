/* A linear layer on Hopper, with its norm, activation, rotation and residual connection, in one kernel.
 *
 * The weights are wgmma's left operand, so a tile is 128 features by any multiple of 16 rows, and the
 * launcher can fit the tiles to the batch. Every sum runs over its inputs in order, whatever the tile, so a
 * row's bits do not depend on the batch. Blocks are persistent, and their warps specialise:
 *
 *   loader      1 warp   fills a ring of stages through the copy engine
 *   multipliers 8 warps  run wgmma, then leave the scaled and biased tile in shared memory
 *   finishers   7 warps  take it from there to the output, while the multipliers work on the next one
 *
 * With no next one, the multipliers help to finish. */
#include "kernels/cuda/linear/gemm_epilogues.cuh"
#include "kernels/cuda/primitives/hopper.cuh"
#include "kernels/cuda/primitives/wgmma.cuh"

namespace
{

constexpr int MULTIPLIER_WARPS = 8, FINISHER_WARPS = 7, WORKER_WARPS = MULTIPLIER_WARPS + FINISHER_WARPS;
constexpr int THREADS = 32 * (WORKER_WARPS + 1);
constexpr int PITCH = FV_GEMM_STEP_BYTES, WEIGHT_BYTES = FV_GEMM_FEATURES * PITCH, MAX_STAGES = 10;
constexpr int TILE_PITCH = FV_GEMM_FEATURES * 2 + 16; /* clear of bank conflicts */
static_assert(32 * FINISHER_WARPS >= FV_GEMM_MAX_ROWS, "a finisher for each row's scale");

/* Shared memory: barriers, row scales and means, the finished tile; and at the end the stages, each weights
 * and inputs.
 */
constexpr int SCALES_AT = 256, TILE_AT = SCALES_AT + FV_GEMM_MAX_ROWS * sizeof(float2);

struct Params {
    CUtensorMap weights, inputs;
    fv_gemm_args args;
    fv_gemm_tiling tiling;
    int stages, steps;
    int jobs, jobs_across; /* a job is one cluster's tiles */
};

extern __shared__ __align__(1024) uint8_t shared[];

struct Tile {
    int feature, row; /* the first */
    int parity;       /* of its barriers */
    bool last;
};

/* What all three roles agree on. */
struct Block {
    const Params &p;
    const int cluster = p.tiling.cluster, rank = blockIdx.x % cluster;
    const uint32_t base = shared_address(shared);
    const Barrier full = {base}, empty = full[MAX_STAGES], tile_full = empty[MAX_STAGES],
                  tile_free = tile_full[1];

    __device__ uint32_t stage(int slot, int rows) const
    {
        return base + SHARED_BYTES - (slot + 1) * (WEIGHT_BYTES + rows * PITCH);
    }

    /* Features vary fastest, so that the inputs come from memory once, and the weights stay in the cache. */
    template <typename F>
    __device__ __forceinline__ void for_each_tile(F f) const
    {
        const int clusters = gridDim.x / cluster;
        for (int job = blockIdx.x / cluster, parity = 0; job < p.jobs; job += clusters, parity ^= 1)
            f(Tile{job % p.jobs_across * FV_GEMM_FEATURES,
                   (job / p.jobs_across * cluster + rank) * p.tiling.rows, parity, job + clusters >= p.jobs});
    }
};

/* ---- The loader ---- */

DEVICE void load(const Block &b)
{
    const Params &p = b.p;
    const fv_gemm_tiling t = p.tiling;
    /* Each block fetches its share of the weights for the whole cluster. */
    const int share = FV_GEMM_FEATURES / b.cluster;
    const uint16_t everyone = b.cluster > 1 ? (1 << b.cluster) - 1 : 0;

    Cursor at;
    b.for_each_tile([&](Tile tile) {
        for (int step = 0; step < p.steps; step++, at.advance(p.stages)) {
            const uint32_t stage = b.stage(at.slot, t.rows);
            const Barrier full = b.full[at.slot];
            b.empty[at.slot].wait(at.parity ^ 1);
            full.arrive_expecting(WEIGHT_BYTES + t.rows * PITCH);
            copy_box(stage + b.rank * share * PITCH, p.weights, full, step * PITCH,
                     tile.feature + b.rank * share, everyone);
            copy_box(stage + WEIGHT_BYTES, p.inputs, full, step * PITCH, tile.row, 0);
        }
    });
    /* The block must outlive its neighbour's last arrivals at its barriers. */
    for (int i = 0; b.cluster > 1 && i < p.stages; i++, at.advance(p.stages))
        b.empty[at.slot].wait(at.parity ^ 1);
}

/* ---- The multipliers. A thread has two features. ---- */

DEVICE float2 of_features(const float *values, const fv_gemm_args &args, int first)
{
    return {first < args.weights.rows ? values[first] : 0,
            first + 8 < args.weights.rows ? values[first + 8] : 0};
}

/* A feature's factor is its scale in FP8. Otherwise it is what a mean of one in the inputs adds to the
 * product. */
template <typename T, bool FP8, int ROWS>
DEVICE void leave_tile(const Block &b, const float (&sums)[ROWS / 2], float2 factor, float2 bias, int warp)
{
    const int lane = threadIdx.x % 32;
    const float4 *two_rows = reinterpret_cast<const float4 *>(shared + SCALES_AT) + lane % 4;
    const uint32_t to =
        b.base + TILE_AT + (lane / 16 * 8 + lane % 8) * TILE_PITCH + (2 * warp + lane / 8 % 2) * 16;
#pragma unroll
    for (int row = 0; row < ROWS; row += 16) {
        uint32_t pairs[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float4 both = two_rows[row / 2 + i / 2 * 4];
            const float *sum = sums + row / 2 + 2 * i, own = i % 2 ? factor.y : factor.x;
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
DEVICE void multiply(const Block &b, int warp)
{
    constexpr bool FP8 = std::is_same_v<In, e4m3>;
    const Params &p = b.p;
    const int lane = threadIdx.x % 32;

    Cursor at;
    float sums[ROWS / 2] = {};
    b.for_each_tile([&](Tile tile) {
        const int feature = tile.feature + 16 * warp + lane / 4;
        const float2 bias = of_features(p.args.bias, p.args, feature);
        const float *factors = FP8                            ? p.args.weights.scales
                               : p.args.norm == FV_NORM_LAYER ? p.args.gained_sums
                                                              : nullptr;
        const float2 factor = factors ? of_features(factors, p.args, feature) : float2{};

#pragma unroll 1
        for (int step = 0; step < p.steps; step++, at.advance(p.stages)) {
            const uint32_t stage = b.stage(at.slot, ROWS);
            const Operand<PITCH> weights(stage + warp / 4 * (WEIGHT_BYTES / 2)), inputs(stage + WEIGHT_BYTES);
            b.full[at.slot].wait(at.parity);
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < PITCH; k += 32)
                wgmma<In>(sums, weights.plus(k), inputs.plus(k), step || k);
            wgmma_commit();
            wgmma_wait<0>(); /* the other warpgroup keeps the tensor cores busy meanwhile */
            if (lane < b.cluster)
                b.empty[at.slot].arrive_at(lane);
        }
        pin(sums);

        b.tile_free.wait(tile.parity);
        leave_tile<T, FP8, ROWS>(b, sums, factor, bias, warp);
        b.tile_full.arrive_warp();
    });
}

template <typename T, typename In, int ROWS = FV_GEMM_MAX_ROWS>
DEVICE void multiply_any(const Block &b, int warp)
{
    if (b.p.tiling.rows == ROWS)
        multiply<T, In, ROWS>(b, warp);
    else if constexpr (ROWS > FV_GEMM_ROW_STEP)
        multiply_any<T, In, ROWS - FV_GEMM_ROW_STEP>(b, warp);
}

/* ---- The finishers ---- */

/* An FP8 row's own scale; or what is left of the norm: one over the row's deviation, and its mean. */
DEVICE float2 scale_and_mean(const fv_gemm_args &args, int row)
{
    if (args.inputs.scales)
        return {args.inputs.scales[row], 0};
    if (args.norm == FV_NORM_NONE)
        return {1, 0};
    constexpr int IN_FLIGHT = 20;
    const float2 *parts =
        reinterpret_cast<const float2 *>(args.normed.moments) + (size_t)row * args.normed.parts;
    float sum = 0, squares = 0;
#pragma unroll 1
    for (int first = 0; first < args.normed.parts; first += IN_FLIGHT) {
        float2 some[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            some[i] = first + i < args.normed.parts ? parts[first + i] : float2{};
#pragma unroll
        for (float2 part : some) {
            sum += part.x;
            squares += part.y;
        }
    }
    const float share = __fdividef(1, args.call.in.cols), mean = args.norm == FV_NORM_LAYER ? sum * share : 0;
    return {rsqrtf(fmaxf(fmaf(-mean, mean, squares * share), 0) + args.epsilon), mean};
}

/* The finishers' work while a tile is being multiplied. The multipliers read the scales just before they fill
 * the tile's memory, so one barrier tells them of both. */
DEVICE void prepare(const Block &b, Tile tile, int row)
{
    const fv_linear_args &call = b.p.args.call;
    const bool exists = row < min(b.p.tiling.rows, call.out.rows - tile.row);
    if (exists)
        reinterpret_cast<float2 *>(shared + SCALES_AT)[row] = scale_and_mean(b.p.args, tile.row + row);
    b.tile_free.arrive_warp();

    for (int col = tile.feature;
         exists && call.accumulate && col < min(tile.feature + FV_GEMM_FEATURES, call.out.cols); col += 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(row_of<f16>(call.out, tile.row + row) + col));
}

template <typename Ending>
DEVICE void finish(const Block &b, Tile tile, int warp, int warps)
{
    const int lane = threadIdx.x % 32, col = tile.feature + lane % 16 * 8, offset = lane / 16 * AT_ONCE;
    const int height = min(b.p.tiling.rows, b.p.args.call.out.rows - tile.row), gap = warps * 2 * AT_ONCE;
    const int rows = col < b.p.args.weights.rows ? height : 0;
    auto place = [&](int first) { return Place{tile.row + first + offset, col, rows - first - offset}; };

    const Ending ending(b.p.args, col);
    auto next = ending.read(place(warp * 2 * AT_ONCE));
    b.tile_full.wait(tile.parity);
#pragma unroll 1
    for (int first = warp * 2 * AT_ONCE; first < height; first += gap) {
        const auto extra = next;
        next = ending.read(place(first + gap));
        const uint8_t *from = shared + TILE_AT + (first + offset) * TILE_PITCH + lane % 16 * 16;
        uint4 bits[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            bits[i] = *reinterpret_cast<const uint4 *>(from + i * TILE_PITCH);
        ending.write(place(first), bits, extra);
    }
}

template <typename T>
DEVICE void finish_any(const Block &b, Tile tile, int warp, int warps)
{
    const fv_linear_args &call = b.p.args.call;
    if (call.rope.cos_sin && tile.feature < call.rope.cols)
        return finish<Rotate<T>>(b, tile, warp, warps);
    switch (b.p.args.activation) {
    case FV_IDENTITY:
        if (call.accumulate || b.p.args.for_reader.data)
            return finish<Accumulate<T>>(b, tile, warp, warps);
        return finish<Activate<T, FV_IDENTITY>>(b, tile, warp, warps);
    case FV_GELU_ERF:
        if constexpr (!is_bf16<T>)
            return finish<Activate<T, FV_GELU_ERF>>(b, tile, warp, warps);
        [[fallthrough]];
    case FV_GELU_TANH: return finish<Activate<T, FV_GELU_TANH>>(b, tile, warp, warps);
    case FV_GELU_QUICK: return finish<Activate<T, FV_GELU_QUICK>>(b, tile, warp, warps);
    case FV_SWIGLU: return finish<Activate<T, FV_SWIGLU>>(b, tile, warp, warps);
    }
}

/* T is the output's type, and In that of both operands. */
template <typename T, typename In>
__global__ __launch_bounds__(THREADS, 1) void gemm_kernel(const __grid_constant__ Params p)
{
    const Block b = {p};
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        prefetch_map(p.weights);
        prefetch_map(p.inputs);
        b.tile_full.init(MULTIPLIER_WARPS);
        b.tile_free.init(FINISHER_WARPS);
    }
    if (threadIdx.x < p.stages) {
        b.full[threadIdx.x].init(1);
        b.empty[threadIdx.x].init(MULTIPLIER_WARPS * b.cluster);
    }
    publish_barriers(b.cluster > 1);
    await_previous_kernel();

    if (warp == WORKER_WARPS) {
        if (elect_one())
            load(b);
        return;
    }
    const bool finisher = warp >= MULTIPLIER_WARPS;
    if (!finisher)
        multiply_any<T, In>(b, warp);
    b.for_each_tile([&](Tile tile) {
        if (finisher)
            prepare(b, tile, threadIdx.x - 32 * MULTIPLIER_WARPS);
        const int resting = tile.last ? 0 : MULTIPLIER_WARPS;
        if (finisher || tile.last)
            finish_any<T>(b, tile, WORKER_WARPS - 1 - warp, WORKER_WARPS - resting);
    });
}

bool map_operand(fv_cuda *cuda, const fv_operand &m, int box_rows, CUtensorMap *map)
{
    const fv_tensor_view view = {
        m.data, 1, 2, {m.row_bytes, (cuuint64_t)m.rows}, {m.pitch}, {PITCH, (cuuint32_t)box_rows}};
    return fv_tensor_map(cuda, &view, map);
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

void fv_cuda_gemm_sm90(fv_stream *s, const fv_gemm_args *args, fv_gemm_tiling tiling)
{
    Params p;
    if (!map_operand(s->cuda, args->weights, FV_GEMM_FEATURES / tiling.cluster, &p.weights) ||
        !map_operand(s->cuda, args->inputs, tiling.rows, &p.inputs))
        return;
    p.args = *args;
    p.tiling = tiling;
    p.stages = FV_MIN(MAX_STAGES, (SHARED_BYTES - TILE_AT - tiling.rows * TILE_PITCH) /
                                      (WEIGHT_BYTES + tiling.rows * PITCH));
    p.steps = FV_DIV_UP(args->inputs.row_bytes, PITCH);
    p.jobs_across = FV_DIV_UP(args->weights.rows, FV_GEMM_FEATURES);
    p.jobs = p.jobs_across * FV_DIV_UP(args->inputs.rows, tiling.rows * tiling.cluster);

    const int cluster = tiling.cluster, blocks = FV_MIN(p.jobs, s->cuda->shape.clusters[cluster]) * cluster;
    launch(s, "GEMM", kernel_for(args->call.out.dtype, args->weights.scales),
           {blocks, THREADS, SHARED_BYTES, cluster}, p);
}
