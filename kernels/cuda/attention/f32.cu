/* Attention in true fp32, without tensor cores. This is the precision that the others are measured against.
 * Each thread takes a query, and its thread block shares the keys and values. */
#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/runtime/launch.cuh"

namespace
{

constexpr int THREADS = FV_QUERY_BLOCKS_SM80 * FV_QUERY_BLOCK, KEYS = 32;
constexpr int RUN = 8; /* keys between two updates of the softmax */

DEVICE float4 load_quad(const fv_attention_args &args, int row, int col, int quad, bool exists)
{
    const float4 *from = reinterpret_cast<const float4 *>(row_of<float>(args.qkv, row) + col) + quad;
    return exists && quad * 4 < args.head_dim ? *from : float4{};
}

DEVICE float4 scaled_plus(float scale, float4 x, float4 y)
{
    return {fmaf(scale, x.x, y.x), fmaf(scale, x.y, y.y), fmaf(scale, x.z, y.z), fmaf(scale, x.w, y.w)};
}

/* Of the head's QUADS, this thread block computes OUT_QUADS of the output. */
template <int QUADS, int OUT_QUADS>
DEVICE void attend(const fv_attention_args &args, const fv_query_tile tile, int col)
{
    __shared__ float4 keys[KEYS][QUADS], values[KEYS][QUADS];
    const int first_out = blockIdx.y * OUT_QUADS;
    const int row = tile.queries.first + threadIdx.x;
    const bool active = threadIdx.x < tile.queries.rows;
    float4 q[QUADS], out[OUT_QUADS] = {};
#pragma unroll
    for (int i = 0; i < QUADS; i++)
        q[i] = load_quad(args, row, col, i, active);
    float top = -INFINITY, sum = 0;

    for (int first = 0; first < tile.keys.rows; first += KEYS) {
        const int count = min(KEYS, tile.keys.rows - first);
        __syncthreads();
        for (int i = threadIdx.x; i < KEYS * QUADS; i += THREADS) {
            const int key = i / QUADS, quad = i % QUADS, from = tile.keys.first + first + key;
            keys[key][quad] = load_quad(args, from, col + args.out.cols, quad, key < count);
            values[key][quad] = load_quad(args, from, col + 2 * args.out.cols, quad, key < count);
        }
        __syncthreads();

        for (int run = 0; run < count; run += RUN) {
            float scores[RUN], before = top;
#pragma unroll
            for (int j = 0; j < RUN; j++) {
                float4 dot = {}; /* four short sums round less than a long one */
#pragma unroll
                for (int i = 0; i < QUADS; i++) {
                    const float4 k = keys[run + j][i];
                    dot = {fmaf(q[i].x, k.x, dot.x), fmaf(q[i].y, k.y, dot.y), fmaf(q[i].z, k.z, dot.z),
                           fmaf(q[i].w, k.w, dot.w)};
                }
                scores[j] = run + j < count ? (dot.x + dot.y) + (dot.z + dot.w) : -INFINITY;
                top = fmaxf(top, scores[j]);
            }
            const float rescale = expf((before - top) * args.scale);
            float added = 0;
#pragma unroll
            for (float &score : scores)
                added += score = expf((score - top) * args.scale);
            sum = fmaf(sum, rescale, added);
#pragma unroll
            for (int i = 0; i < OUT_QUADS; i++) {
                float4 pv = {};
#pragma unroll
                for (int j = 0; j < RUN; j++)
                    pv = scaled_plus(scores[j], values[run + j][first_out + i], pv);
                out[i] = scaled_plus(rescale, out[i], pv);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < OUT_QUADS; i++)
        if (active && (first_out + i) * 4 < args.head_dim)
            reinterpret_cast<float4 *>(row_of<float>(args.out, row) + col)[first_out + i] =
                scaled_plus(1 / sum, out[i], {});
}

template <int D, int PARTS>
__global__
__launch_bounds__(THREADS) void attention_f32_kernel(const fv_work_list list,
                                                     const __grid_constant__ fv_attention_args args)
{
    await_previous_kernel();
    for (int work = blockIdx.x; work < *list.count * list.heads; work += gridDim.x)
        attend<D / 4, D / 4 / PARTS>(args, list.tiles[work / list.heads], work % list.heads * args.head_dim);
}

/* A thread keeps a whole query in registers. Where a whole output would not fit beside it, PARTS thread
 * blocks share the output's columns, and each finds the scores for itself. */
template <int D, int PARTS = 1>
void launch_attention(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    launch(s, "attention", attention_f32_kernel<D, PARTS>,
           {dim3(FV_DIV_UP(args->qkv.rows, THREADS) * list->heads, PARTS), THREADS}, *list, *args);
}

} // namespace

void fv_cuda_attention_f32(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    constexpr int WIDEST = 128;
    static_assert(FV_MAX_HEAD_DIM <= WIDEST, "add a compiled width for the wider heads");
    (args->head_dim <= 64   ? launch_attention<64>
     : args->head_dim <= 80 ? launch_attention<80>
                            : launch_attention<WIDEST, 2>)(s, list, args);
}
