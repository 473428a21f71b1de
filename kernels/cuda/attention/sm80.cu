/* Attention with mma.sync, for every GPU from Ampere on.
 *
 * A block of four warps takes 128 queries of one head, 32 to a warp, and streams the keys and values through
 * shared memory. The ragged block of keys goes first, so that the loop needs no masks. */
#include "kernels/cuda/primitives/mma.cuh"
#include "kernels/cuda/attention/softmax.cuh"

namespace
{

constexpr int THREADS = 128, KEYS = 64, STAGES = 3;
static_assert(THREADS == FV_QUERY_BLOCKS_SM80 * FV_QUERY_BLOCK);

/* An odd number of 16-byte units, so that ldmatrix meets no bank conflicts. */
template <int D>
constexpr int PITCH = (D / 8 | 1) * 16;
template <int D>
constexpr int STAGE_BYTES = PITCH<D> * 2 * KEYS;

/* Starts copying `rows` keys and their values to a stage, with zeros beyond them and beyond the head. */
template <typename T, int D>
DEVICE void fetch_block(uint32_t stage, const fv_attention_args &args, const T *keys, int rows)
{
    constexpr int UNITS = D / 8, ROWS_AT_ONCE = THREADS / UNITS;
    const int unit = threadIdx.x % UNITS, first = threadIdx.x / UNITS, stride = args.qkv.stride;
    if (first >= ROWS_AT_ONCE)
        return;
#pragma unroll
    for (int pass = 0; pass < FV_DIV_UP(KEYS, ROWS_AT_ONCE); pass++) {
        const int row = first + pass * ROWS_AT_ONCE;
        const bool exists = row < rows && unit * 8 < args.head_dim;
        const T *from = keys + (exists ? row * stride + unit * 8 : 0);
        const uint32_t to = stage + row * PITCH<D> + unit * 16;
        if ((pass + 1) * ROWS_AT_ONCE <= KEYS || row < KEYS) {
            start_copy(to, from, exists);
            start_copy(to + KEYS * PITCH<D>, from + args.out.cols, exists);
        }
    }
}

template <typename T, int D>
DEVICE void score(float (&scores)[2][KEYS / 2], const uint32_t (&q)[2][D / 4], uint32_t keys)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < KEYS / 2; i++)
        scores[0][i] = scores[1][i] = 0;
#pragma unroll
    for (int step = 0; step < D / 16; step++) {
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            const uint4 k = load_matrices<false>(keys + (key + lane / 16 * 8 + lane % 8) * PITCH<D> +
                                                 step * 32 + lane / 8 % 2 * 16);
#pragma unroll
            for (int m = 0; m < 2; m++) {
                mma_16<T>(scores[m] + key / 2, q[m] + 4 * step, k.x, k.y);
                mma_16<T>(scores[m] + key / 2 + 4, q[m] + 4 * step, k.z, k.w);
            }
        }
    }
    if constexpr (D % 16) {
#pragma unroll
        for (int key = 0; key < KEYS; key += 32) {
            const uint4 k = load_matrices<false>(keys + (key + lane) * PITCH<D> + (D - 8) * 2);
            const uint32_t groups[] = {k.x, k.y, k.z, k.w};
#pragma unroll
            for (int i = 0; i < 8; i++)
                mma_8<T>(scores[i % 2] + key / 2 + i / 2 * 4, q[i % 2] + D / 4 - 2, groups[i / 2]);
        }
    }
}

template <typename T, int D>
DEVICE void mix(float (&out)[2][D / 2], const uint32_t (&weights)[2][KEYS / 4], uint32_t values)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
#pragma unroll
        for (int step = 0; step < D / 16; step++) {
            const uint4 v =
                load_matrices<true>(values + (key + lane % 16) * PITCH<D> + step * 32 + lane / 16 * 16);
#pragma unroll
            for (int m = 0; m < 2; m++) {
                mma_16<T>(out[m] + 8 * step, weights[m] + key / 4, v.x, v.y);
                mma_16<T>(out[m] + 8 * step + 4, weights[m] + key / 4, v.z, v.w);
            }
        }
    }
    if constexpr (D % 16) {
#pragma unroll
        for (int key = 0; key < KEYS; key += 32) {
            const uint4 v = load_matrices<true>(values + (key + lane) * PITCH<D> + (D - 8) * 2);
#pragma unroll
            for (int m = 0; m < 2; m++) {
                mma_16<T>(out[m] + D / 2 - 4, weights[m] + key / 4, v.x, v.y);
                mma_16<T>(out[m] + D / 2 - 4, weights[m] + key / 4 + 4, v.z, v.w);
            }
        }
    }
}

template <typename T, int D>
DEVICE void load_queries(uint32_t (&q)[2][D / 4], const fv_attention_args &args, int head, int first, int end)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int m = 0; m < 2; m++) {
#pragma unroll
        for (int i = 0; i < D / 4; i++) {
            const int row = first + 16 * m + i % 2 * 8 + lane / 4, col = i / 2 * 8 + lane % 4 * 2;
            const T *from = row_of<T>(args.qkv, row) + head * args.head_dim + col;
            q[m][i] = row < end && col < args.head_dim ? *reinterpret_cast<const uint32_t *>(from) : 0;
        }
    }
}

template <typename T, int D>
DEVICE void attend(const fv_attention_args &args, const fv_query_tile tile, int head, uint32_t ring)
{
    const int blocks = FV_DIV_UP(tile.keys.rows, KEYS), ragged = tile.keys.rows - (blocks - 1) * KEYS;
    const T *keys = row_of<T>(args.qkv, tile.keys.first) + args.out.cols + head * args.head_dim;
    auto stage = [&](int block) { return ring + block % STAGES * STAGE_BYTES<D>; };
    auto fetch = [&](int block) {
        if (block == 0)
            fetch_block<T, D>(ring, args, keys + (size_t)(blocks - 1) * KEYS * args.qkv.stride, ragged);
        else if (block < blocks)
            fetch_block<T, D>(stage(block), args, keys + (size_t)(block - 1) * KEYS * args.qkv.stride, KEYS);
        commit_copies();
    };
#pragma unroll
    for (int block = 0; block < STAGES - 1; block++)
        fetch(block);

    const int first = tile.queries.first + threadIdx.x / 32 * 32,
              end = tile.queries.first + tile.queries.rows;
    uint32_t q[2][D / 4], weights[2][KEYS / 4];
    float scores[2][KEYS / 2], out[2][D / 2] = {};
    Softmax<T> softmax[2] = {{args.scale * LOG2_E}, {args.scale * LOG2_E}};
    load_queries<T, D>(q, args, head, first, end);

    await_copies<STAGES - 2>();
    fetch(STAGES - 1);
    score<T, D>(scores, q, ring);
#pragma unroll
    for (int m = 0; m < 2; m++) {
        mask_scores(scores[m], ragged);
        softmax[m].start(scores[m], weights[m]);
    }
    mix<T, D>(out, weights, ring + KEYS * PITCH<D>);

    for (int block = 1; block < blocks; block++) {
        await_copies<STAGES - 2>();
        fetch(block + STAGES - 1);
        if (first >= end)
            continue;
        score<T, D>(scores, q, stage(block));
        softmax[0].advance(scores[0], weights[0], out[0]);
        softmax[1].advance(scores[1], weights[1], out[1]);
        mix<T, D>(out, weights, stage(block) + KEYS * PITCH<D>);
    }
    softmax[0].finish(out[0], args, head, first, end);
    softmax[1].finish(out[1], args, head, first + 16, end);
}

template <typename T, int D>
__global__ __launch_bounds__(THREADS, 2) void attention_kernel(const fv_query_list list,
                                                               const __grid_constant__ fv_attention_args args)
{
    extern __shared__ uint4 ring[];
    await_previous_kernel();
    for (int job = blockIdx.x; job < *list.count * list.heads; job += gridDim.x) {
        attend<T, D>(args, list.tiles[job / list.heads], job % list.heads, shared_address(ring));
        __syncthreads();
    }
}

template <typename T, int D>
void launch_attention(fv_stream *s, const fv_query_list *list, const fv_attention_args *args)
{
    /* The list's length is not known when a graph is recorded. Blocks loop if there is more. */
    const int likely = FV_DIV_UP(args->qkv.rows + args->qkv.rows / 4, THREADS) * list->heads;
    launch(s, "attention", attention_kernel<T, D>, {likely, THREADS, STAGES * STAGE_BYTES<D>}, *list, *args);
}

} // namespace

void fv_cuda_attention_sm80(fv_stream *s, const fv_query_list *list, const fv_attention_args *args)
{
    with_head_layout(*args, [&](auto t, auto d) { launch_attention<decltype(t), d>(s, list, args); });
}
