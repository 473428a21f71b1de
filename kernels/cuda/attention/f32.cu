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

template <int QUADS>
DEVICE void attend(const fv_attention_args &args, const fv_query_tile tile, int col)
{
    __shared__ float4 keys[KEYS][QUADS], values[KEYS][QUADS];
    const int row = tile.queries.first + threadIdx.x;
    const bool active = threadIdx.x < tile.queries.rows;
    float4 q[QUADS], out[QUADS] = {};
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
            for (int i = 0; i < QUADS; i++) {
                float4 pv = {};
#pragma unroll
                for (int j = 0; j < RUN; j++)
                    pv = scaled_plus(scores[j], values[run + j][i], pv);
                out[i] = scaled_plus(rescale, out[i], pv);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < QUADS; i++)
        if (active && i * 4 < args.head_dim)
            reinterpret_cast<float4 *>(row_of<float>(args.out, row) + col)[i] =
                scaled_plus(1 / sum, out[i], {});
}

template <int D>
__global__
__launch_bounds__(THREADS) void attention_f32_kernel(const fv_work_list list,
                                                     const __grid_constant__ fv_attention_args args)
{
    await_previous_kernel();
    for (int work = blockIdx.x; work < *list.count * list.heads; work += gridDim.x)
        attend<D / 4>(args, list.tiles[work / list.heads], work % list.heads * args.head_dim);
}

} // namespace

void fv_cuda_attention_f32(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    constexpr int WIDEST = 80;
    static_assert(FV_MAX_HEAD_DIM <= WIDEST,
                  "add a compiled width for the wider heads here. A thread keeps a whole "
                  "query and a whole output in registers, so check that it does not spill");
    launch(s, "attention", args->head_dim <= 64 ? attention_f32_kernel<64> : attention_f32_kernel<WIDEST>,
           {FV_DIV_UP(args->qkv.rows, THREADS) * list->heads, THREADS}, *list, *args);
}
