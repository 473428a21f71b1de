/* A linear layer with mma.sync, with its norm, activation, RoPE and residual connection, in one kernel.
 *
 * Every sum runs over its inputs in order, 32 bytes to an instruction, whatever the tile. So a row's bits do
 * not depend on the batch.
 *
 * Roles. A thread block takes one tile, and its warps are alike. They fetch the operands together, and each
 * multiplies 16 M rows by 64 features and then writes those out. While one thread block writes, another on
 * the same multiprocessor has the tensor cores.
 *
 * Shared memory is first a ring of stages, each a step along K. mma.cuh shows how rows are swizzled.
 *
 *     stage    inputs    [ ROWS     x STEP bytes ]
 *              weights   [ FEATURES x STEP bytes ]
 *
 * After the last step, the same memory carries the results to the epilogue, whose lanes need adjacent
 * columns:
 *
 *     0              the terms of each row, and then of each feature
 *     RESULTS_AT     for each warp, 16 M rows of 64 16-bit features, each row padded by 16 bytes
 *
 * Registers. A lane has M x 8 C fragments of sums. It also has two sets of the M A fragments and 8 B
 * fragments that make up 32 bytes of K, and loads one set while it multiplies the other. */
#include <utility>

#include "kernels/cuda/linear/gemm_epilogues.cuh"
#include "kernels/cuda/linear/gemm_sm80.h"
#include "kernels/cuda/primitives/mma.cuh"
#include "kernels/cuda/runtime/launch.cuh"

namespace
{

constexpr int WARP_FEATURES = FV_SM80_WARP_FEATURES, RESULT_PITCH = WARP_FEATURES * 2 + 16;

template <int SHAPE>
struct Layout {
    static constexpr int ROWS = fv_sm80_tiles[SHAPE].rows, FEATURES = fv_sm80_tiles[SHAPE].features,
                         WARP_ROWS = fv_sm80_tiles[SHAPE].warp_rows, STEP = fv_sm80_tiles[SHAPE].step_bytes,
                         STAGES = fv_sm80_tiles[SHAPE].stages, BLOCKS = fv_sm80_tiles[SHAPE].blocks;
    static constexpr int M = WARP_ROWS / 16, WARPS_ACROSS = FEATURES / WARP_FEATURES;
    static constexpr int WARPS = ROWS / WARP_ROWS * WARPS_ACROSS, THREADS = 32 * WARPS;
    static constexpr int WEIGHTS_AT = ROWS * STEP, STAGE_BYTES = (ROWS + FEATURES) * STEP;
    static constexpr int RESULTS_AT = (ROWS + FEATURES) * sizeof(float2);
    static constexpr int BYTES = STAGES * STAGE_BYTES;
    static_assert(RESULTS_AT + WARPS * WARP_ROWS * RESULT_PITCH <= BYTES, "the results must fit the ring");
    static_assert(THREADS >= ROWS && THREADS >= FEATURES,
                  "each row and feature needs a thread for its terms");
};

extern __shared__ __align__(128) uint8_t shared[];

/* Copies this thread's share of an operand's ROWS rows to a stage. Every other instruction in the main loop
 * takes time from the tensor cores. So each row has a pointer that moves only once for each lap of the ring,
 * and rows beyond the operand mirror those before its end, where repeating the last would crowd one line of
 * the cache. Bytes beyond a row become zeros. */
template <typename L, int ROWS>
struct Fetcher {
    static constexpr int UNITS = L::STEP / 16, ROWS_AT_ONCE = L::THREADS / UNITS,
                         PASSES = ROWS / ROWS_AT_ONCE;
    static_assert(ROWS % ROWS_AT_ONCE == 0 && ROWS_AT_ONCE % 8 == 0);
    const char *from[PASSES];
    uint32_t to;

    __device__ Fetcher(const fv_operand &m, int first_row, uint32_t address)
    {
        const int row = threadIdx.x / UNITS, unit = threadIdx.x % UNITS;
        to = address + swizzled<L::STEP>(row, unit);
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            const int wanted = first_row + row + pass * ROWS_AT_ONCE;
            const uint32_t mirrored = max(min(wanted, 2 * m.rows - 1 - wanted), 0);
            from[pass] =
                static_cast<const char *>(m.data) + unit * 16 + (uint64_t)mirrored * (uint32_t)m.pitch;
        }
    }

    /* Starts one of `parts` parts of the copy for a step, which counts from the start of the lap. `left` is
     * the bytes that a row has from this thread's place in the lap's first step. */
    __device__ __forceinline__ void fetch(int step, int left, int part = 0, int parts = 1) const
    {
#pragma unroll
        for (int pass = PASSES * part / parts; pass < PASSES * (part + 1) / parts; pass++)
            cp_async(to + step % L::STAGES * L::STAGE_BYTES + pass * ROWS_AT_ONCE * L::STEP,
                     from[pass] + step * L::STEP, step * L::STEP < left);
    }

    __device__ __forceinline__ void next_lap()
    {
#pragma unroll
        for (const char *&row : from) /* the compiler would rather work out each address afresh */
            asm volatile("add.u64 %0, %0, %1;" : "+l"(row) : "n"(L::STAGES * L::STEP));
    }
};

/* A warp's operands for 32 bytes of K. */
template <typename L>
struct Fragments {
    uint4 inputs[L::M], weights[WARP_FEATURES / 16];

    /* `at` has the addresses that this lane gives to ldmatrix for the first 32 bytes of stage 0. */
    __device__ __forceinline__ void load(uint2 at, int stage, int slice)
    {
        const uint32_t offset = stage * L::STAGE_BYTES;
#pragma unroll
        for (int m = 0; m < L::M; m++)
            inputs[m] = ldmatrix_x4<false>((at.x ^ 32 * slice) + offset + 16 * m * L::STEP);
#pragma unroll
        for (int n = 0; n < WARP_FEATURES / 16; n++)
            weights[n] = ldmatrix_x4<false>((at.y ^ 32 * slice) + offset + 16 * n * L::STEP);
    }

    template <typename In>
    __device__ __forceinline__ void multiply(SumOf<In> (&sums)[L::M][WARP_FEATURES / 2]) const
    {
#pragma unroll
        for (int n = 0; n < WARP_FEATURES / 8; n++) {
            const uint4 w = weights[n / 2];
#pragma unroll
            for (int i = 0; i < L::M; i++) {
                const int m = n % 2 ? L::M - 1 - i : i; /* back and forth, so that an operand stays latched */
                const uint32_t a[] = {inputs[m].x, inputs[m].y, inputs[m].z, inputs[m].w};
                if constexpr (std::is_same_v<In, int8_t>)
                    mma_int8(sums[m] + 4 * n, a, n % 2 ? w.z : w.x, n % 2 ? w.w : w.y);
                else
                    mma_k16<In>(sums[m] + 4 * n, a, n % 2 ? w.z : w.x, n % 2 ? w.w : w.y);
            }
        }
    }
};

/* Completes a warp's products, and stores them as rows of T. The terms are those of its first row and
 * feature. */
template <typename T, typename In, int M>
DEVICE void store_results(uint8_t *results, const SumOf<In> (&sums)[M][WARP_FEATURES / 2],
                          const float2 *row_terms, const float2 *feature_terms)
{
    const int lane = threadIdx.x % 32;
    float2 rows[2 * M];
#pragma unroll
    for (int i = 0; i < 2 * M; i++)
        rows[i] = row_terms[8 * i + lane / 4];
#pragma unroll
    for (int n = 0; n < WARP_FEATURES / 8; n++) {
        const float4 two = reinterpret_cast<const float4 *>(feature_terms)[4 * n + lane % 4];
#pragma unroll
        for (int i = 0; i < 2 * M; i++) {
            const auto *sum = sums[i / 2] + 4 * n + i % 2 * 2;
            *reinterpret_cast<uint32_t *>(results + (8 * i + lane / 4) * RESULT_PITCH + 16 * n +
                                          lane % 4 * 4) =
                pack_pair<T>(complete<In>(sum[0], rows[i], {two.x, two.y}),
                             complete<In>(sum[1], rows[i], {two.z, two.w}));
        }
    }
}

/* T is the output's type, and In that of both operands. */
template <typename T, typename In, int SHAPE>
__global__
__launch_bounds__(Layout<SHAPE>::THREADS,
                  Layout<SHAPE>::BLOCKS) void gemm_sm80_kernel(const __grid_constant__ fv_gemm_args args)
{
    using L = Layout<SHAPE>;
    /* A step is multiplied in slices of 32 bytes. The largest tiles spread their copies over all but the
     * last. */
    constexpr int SLICES = L::STEP / 32, PARTS = L::M == 4 ? SLICES - 1 : 1;
    /* Thread blocks go down a band of rows before they move across, so that those that run together share
     * both their inputs and their weights in the cache. */
    const int first_row = (blockIdx.z * gridDim.x + blockIdx.x) * L::ROWS,
              first_feature = blockIdx.y * L::FEATURES;
    if (first_row >= args.inputs.rows)
        return await_previous_kernel();
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int warp_row = warp / L::WARPS_ACROSS * L::WARP_ROWS,
              warp_feature = warp % L::WARPS_ACROSS * WARP_FEATURES;
    const uint32_t ring = shared_address(shared);

    /* All stages but one start to fill. */
    Fetcher<L, L::ROWS> inputs(args.inputs, first_row, ring);
    Fetcher<L, L::FEATURES> weights(args.weights, first_feature, ring + L::WEIGHTS_AT);
    const int unit_at = threadIdx.x % (L::STEP / 16) * 16, own_bytes = args.inputs.row_bytes - unit_at;
    if (!args.constant_weights)
        await_previous_kernel();
#pragma unroll
    for (int stage = 0; OVERLAPS_LAUNCHES && stage < L::STAGES - 1; stage++)
        weights.fetch(stage, own_bytes);
    await_previous_kernel();
#pragma unroll
    for (int stage = 0; stage < L::STAGES - 1; stage++) {
        if (!OVERLAPS_LAUNCHES)
            weights.fetch(stage, own_bytes);
        inputs.fetch(stage, own_bytes);
        cp_async_commit();
    }

    const float2 feature_terms = terms_of_feature(args, first_feature + threadIdx.x);
    float2 row_terms = {};
    if (threadIdx.x < min(L::ROWS, args.inputs.rows - first_row)) {
        prefetch_residual(args.call, first_row + threadIdx.x, first_feature, L::FEATURES);
        row_terms = terms_of_row(args, first_row + threadIdx.x);
    }

    const uint2 at = {ring + swizzled<L::STEP>(warp_row + lane % 16, lane / 16),
                      ring + L::WEIGHTS_AT +
                          swizzled<L::STEP>(warp_feature + lane / 16 * 8 + lane % 8, lane / 8 % 2)};
    SumOf<In> sums[L::M][WARP_FEATURES / 2] = {};
    Fragments<L> fragments[2];
    cp_async_wait<L::STAGES - 2>();
    fragments[0].load(at, 0, 0);

    /* A step refills the stage of the step before it. It waits for the next stage just before its last slice,
     * whose fragments it already has, so the tensor cores have work across the barrier. */
    int done = 0; /* bytes of K */
#pragma unroll 1
    do {
        const int left = own_bytes - done;
#pragma unroll
        for (int step = 0; step < L::STAGES; step++) {
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++) {
                const bool last = slice == SLICES - 1;
                if (last) {
                    cp_async_commit();
                    cp_async_wait<L::STAGES - 2>();
                }
                fragments[(slice + 1) % 2].load(at, (step + last) % L::STAGES, (slice + 1) % SLICES);
                if (slice < PARTS) {
                    inputs.fetch(step + L::STAGES - 1, left, slice, PARTS);
                    weights.fetch(step + L::STAGES - 1, left, slice, PARTS);
                }
                fragments[slice % 2].template multiply<In>(sums);
            }
            if ((done += L::STEP) >= (int)args.inputs.row_bytes)
                break;
        }
        inputs.next_lap();
        weights.next_lap();
    } while (done < (int)args.inputs.row_bytes);
    cp_async_wait<0>(); /* the copies past the last step write zeros */

    float2 *terms = reinterpret_cast<float2 *>(shared);
    if (threadIdx.x < L::ROWS)
        terms[threadIdx.x] = row_terms;
    if (threadIdx.x < L::FEATURES)
        terms[L::ROWS + threadIdx.x] = feature_terms;
    __syncthreads();
    uint8_t *results = shared + L::RESULTS_AT + warp * L::WARP_ROWS * RESULT_PITCH;
    store_results<T, In>(results, sums, terms + warp_row, terms + L::ROWS + warp_feature);

    const Results own = {results, first_row + warp_row, first_feature + warp_feature, L::WARP_ROWS,
                         WARP_FEATURES};
    write_results<T, WARP_FEATURES, RESULT_PITCH>(args, own, 0, 1, [] { __syncwarp(); });
}

template <typename T, typename In, int SHAPE>
void launch_gemm(fv_stream *s, const fv_gemm_args *args, fv_sm80_tiling tiling)
{
    using L = Layout<SHAPE>;
    const dim3 grid(tiling.band, FV_DIV_UP(args->weights.rows, L::FEATURES),
                    FV_DIV_UP(args->inputs.rows, tiling.band * L::ROWS));
    /* Thread blocks that start beside the previous kernel would crowd onto the first multiprocessors to have
     * room. Asking for more shared memory than they need spreads them evenly. */
    const fv_gpu_shape &gpu = s->cuda->shape;
    const int each = FV_DIV_UP(FV_DIV_UP(args->inputs.rows, L::ROWS) * grid.y, gpu.multiprocessors);
    const size_t bytes = FV_MAX(L::BYTES, s->cuda->overlap_launches ? gpu.shared_bytes / (each + 1) : 0);
    launch(s, "GEMM", gemm_sm80_kernel<T, In, SHAPE>, {grid, L::THREADS, bytes}, *args);
}

template <typename T, typename In, int... SHAPES>
auto launcher_for(int shape, std::integer_sequence<int, SHAPES...>)
{
    constexpr decltype(&launch_gemm<T, In, 0>) launchers[] = {launch_gemm<T, In, SHAPES>...};
    return launchers[shape];
}

} // namespace

void fv_cuda_gemm_sm80(fv_stream *s, const fv_gemm_args *args, fv_sm80_tiling tiling)
{
    constexpr std::make_integer_sequence<int, FV_COUNT(fv_sm80_tiles)> all;
    const auto launcher = args->weights.format == FV_WEIGHTS_INT8
                              ? launcher_for<bf16, int8_t>(tiling.tile, all)
                          : args->call.out.dtype == FV_BF16 ? launcher_for<bf16, bf16>(tiling.tile, all)
                                                            : launcher_for<f16, f16>(tiling.tile, all);
    launcher(s, args, tiling);
}
