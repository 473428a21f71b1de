/* Attention with mma.sync, for every GPU from Ampere on: S = Q K', P = softmax(S) and O += P V, for one block
 * of 64 keys after another.
 *
 * Roles. A thread block takes a tile of up to 128 queries of one head. All warps are alike: they fetch the
 * next block of keys and values together, and each attends with 16 M of the queries. The last block of keys,
 * which may be short, goes first, so that the loop needs no masks.
 *
 * The tensor cores and the exponentials take about equally long, so a warp does both at once. It works in
 * halves of a block, and takes the softmax of one half beside the P V of the half before and the Q K' of the
 * half after.
 *
 * Shared memory is a ring of two stages, which lets two thread blocks share the 100 KB of the smallest
 * multiprocessors. Heads are padded with zeros to the compiled width D.
 *
 *     stage    K of block b + 1   [ 64 rows x PITCH bytes ]
 *              V of block b       [ 64 rows x PITCH bytes ]
 *
 * Registers. A warp's queries are M tiles of 16. With M = 2, each fragment of K or V that it loads serves two
 * products. M = 1 takes twice the warps and half the registers, and gives the same bits. mma.cuh has the
 * layout of a fragment.
 *
 *     q[m][D / 4]                 A fragments, of 4 registers for each 16 columns; loaded once
 *     scores[half][m][16]         C fragments, of 4 registers for each 8 keys
 *     probabilities[half][m][8]   A fragments, of 4 registers for each 16 keys
 *     out[m][D / 2]               C fragments, of 4 registers for each 8 columns
 *
 * One ldmatrix loads 16 keys by 16 columns, as two B fragments: (x, y) and (z, w). The lanes named give the
 * addresses of the rows.
 *
 *     K            columns 0-7      8-15               V, transposed   columns 0-7     8-15
 *     keys 0-7     x: lanes 0-7     y: lanes 8-15      keys 0-7        x: lanes 0-7    z: lanes 16-23
 *     keys 8-15    z: lanes 16-23   w: lanes 24-31     keys 8-15       y: lanes 8-15   w: lanes 24-31
 *
 * A width of 72 leaves 8 columns over. For those, one ldmatrix loads 32 keys, and lane l points to key l. */
#include "kernels/cuda/attention/head_widths.cuh"
#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/attention/work_list.cuh"
#include "kernels/cuda/primitives/mma.cuh"

namespace
{

constexpr int QUERIES = FV_QUERY_BLOCKS_SM80 * FV_QUERY_BLOCK, KEYS = 64, HALF = KEYS / 2, STAGES = 2;
template <int M>
constexpr int THREADS = QUERIES / (16 * M) * 32;

/* What the four arrays take of a thread's 255 registers. */
constexpr int MOST_REGISTERS = 216;
constexpr int registers(int width, int tiles)
{
    return tiles * (width / 4 + KEYS / 2 + KEYS / 4 + width / 2);
}

/* A row takes an odd number of 16-byte units, so that ldmatrix meets no bank conflicts. */
template <int D>
constexpr int PITCH = (D / 8 | 1) * 16;
template <int D>
constexpr int STAGE_BYTES = PITCH<D> * 2 * KEYS;

/* Starts copying `rows` keys or values to a stage, with zeros beyond them and beyond the head. */
template <typename T, int D, int M>
DEVICE void fetch_rows(uint32_t to, const fv_attention_args &args, const T *from, int rows)
{
    constexpr int UNITS = D / 8, ROWS_AT_ONCE = THREADS<M> / UNITS;
    const int unit = threadIdx.x % UNITS, first = threadIdx.x / UNITS, stride = args.qkv.stride;
    if (THREADS<M> % UNITS && first >= ROWS_AT_ONCE)
        return;
#pragma unroll
    for (int pass = 0; pass < FV_DIV_UP(KEYS, ROWS_AT_ONCE); pass++) {
        const int row = first + pass * ROWS_AT_ONCE;
        if ((pass + 1) * ROWS_AT_ONCE <= KEYS || row < KEYS)
            cp_async(to + row * PITCH<D> + unit * 16, from + (row * stride + unit * 8),
                     row < rows && unit * 8 < args.head_dim);
    }
}

template <typename T, int D, int M>
DEVICE void multiply_qk(float (&scores)[M][HALF / 2], const uint32_t (&q)[M][D / 4], uint32_t keys)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < M * HALF / 2; i++)
        scores[i % M][i / M] = 0;
#pragma unroll
    for (int step = 0; step < D / 16; step++) {
#pragma unroll
        for (int key = 0; key < HALF; key += 16) {
            const uint4 k = ldmatrix_x4<false>(keys + (key + lane / 16 * 8 + lane % 8) * PITCH<D> +
                                               step * 32 + lane / 8 % 2 * 16);
#pragma unroll
            for (int m = 0; m < M; m++) {
                mma_k16<T>(scores[m] + key / 2, q[m] + 4 * step, k.x, k.y);
                mma_k16<T>(scores[m] + key / 2 + 4, q[m] + 4 * step, k.z, k.w);
            }
        }
    }
    if constexpr (D % 16) {
#pragma unroll
        for (int key = 0; key < HALF; key += 32) {
            const uint4 k = ldmatrix_x4<false>(keys + (key + lane) * PITCH<D> + (D - 8) * 2);
            const uint32_t groups[] = {k.x, k.y, k.z, k.w};
#pragma unroll
            for (int i = 0; i < 4 * M; i++)
                mma_k8<T>(scores[i % M] + key / 2 + i / M * 4, q[i % M] + D / 4 - 2, groups[i / M]);
        }
    }
}

template <typename T, int D, int M>
DEVICE void add_pv(float (&out)[M][D / 2], const uint32_t (&probabilities)[M][HALF / 4], uint32_t values)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int key = 0; key < HALF; key += 16) {
#pragma unroll
        for (int step = 0; step < D / 16; step++) {
            const uint4 v =
                ldmatrix_x4<true>(values + (key + lane % 16) * PITCH<D> + step * 32 + lane / 16 * 16);
#pragma unroll
            for (int m = 0; m < M; m++) {
                mma_k16<T>(out[m] + 8 * step, probabilities[m] + key / 4, v.x, v.y);
                mma_k16<T>(out[m] + 8 * step + 4, probabilities[m] + key / 4, v.z, v.w);
            }
        }
    }
    if constexpr (D % 16) {
#pragma unroll
        for (int key = 0; key < HALF; key += 32) {
            const uint4 v = ldmatrix_x4<true>(values + (key + lane) * PITCH<D> + (D - 8) * 2);
#pragma unroll
            for (int m = 0; m < M; m++) {
                mma_k16<T>(out[m] + D / 2 - 4, probabilities[m] + key / 4, v.x, v.y);
                mma_k16<T>(out[m] + D / 2 - 4, probabilities[m] + key / 4 + 4, v.z, v.w);
            }
        }
    }
}

template <typename T, int D, int M>
DEVICE void load_queries(uint32_t (&q)[M][D / 4], const fv_attention_args &args, int head, int first, int end)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int m = 0; m < M; m++) {
#pragma unroll
        for (int i = 0; i < D / 4; i++) {
            const int row = first + 16 * m + i % 2 * 8 + lane / 4, col = i / 2 * 8 + lane % 4 * 2;
            const T *from = row_of<T>(args.qkv, row) + head * args.head_dim + col;
            q[m][i] = row < end && col < args.head_dim ? *reinterpret_cast<const uint32_t *>(from) : 0;
        }
    }
}

template <typename T, int D, int M>
DEVICE void attend(const fv_attention_args &args, const fv_query_tile tile, int head, uint32_t ring)
{
    constexpr int SECOND = HALF * PITCH<D>, VALUES_AT = KEYS * PITCH<D>;
    const int blocks = FV_DIV_UP(tile.keys.rows, KEYS), ragged = tile.keys.rows - (blocks - 1) * KEYS;
    const size_t block_stride = KEYS * args.qkv.stride;
    const T *keys = row_of<T>(args.qkv, tile.keys.first) + args.out.cols + head * args.head_dim;
    const T *last_keys = keys + (blocks - 1) * block_stride;
    auto stage = [&](int block) { return ring + block % STAGES * STAGE_BYTES<D>; };

    fetch_rows<T, D, M>(stage(1), args, last_keys, ragged);
    cp_async_commit();
    fetch_rows<T, D, M>(stage(0), args, keys, blocks > 1 ? KEYS : 0);
    fetch_rows<T, D, M>(stage(0) + VALUES_AT, args, last_keys + args.out.cols, ragged);
    cp_async_commit();

    const int first = tile.queries.first + threadIdx.x / 32 * 16 * M,
              end = tile.queries.first + tile.queries.rows;
    uint32_t q[M][D / 4], probabilities[2][M][HALF / 4];
    float scores[2][M][HALF / 2], out[M][D / 2] = {};
    Softmax<T> softmax[M];
    load_queries<T, D>(q, args, head, first, end);

    cp_async_wait<1>();
    multiply_qk<T, D>(scores[0], q, stage(1));
    multiply_qk<T, D>(scores[1], q, stage(1) + SECOND);
#pragma unroll
    for (int m = 0; m < M; m++) {
        softmax[m].scale = args.scale * LOG2_E;
        mask_scores(scores[0][m], ragged);
        mask_scores(scores[1][m], ragged - HALF);
        softmax[m].start(scores[0][m], probabilities[0][m]);
    }

    /* One half's softmax, beside P V for the half before it and, if there is `more`, Q K' for the one after.
     */
    auto advance = [&](int half, uint32_t at, bool more) {
        add_pv<T, D>(out, probabilities[1 - half], at + VALUES_AT);
        if (more)
            multiply_qk<T, D>(scores[1 - half], q, at);
        advance_together(softmax, scores[half], probabilities[half], out);
    };
#pragma unroll 1
    for (int block = 0; block < blocks - 1; block++, keys += block_stride) {
        cp_async_wait<0>();
        fetch_rows<T, D, M>(stage(block + 1), args, keys + block_stride, block + 2 < blocks ? KEYS : 0);
        fetch_rows<T, D, M>(stage(block + 1) + VALUES_AT, args, keys + args.out.cols, KEYS);
        cp_async_commit();
        if (first >= end) /* a warp with no queries still has to fetch */
            continue;
        advance(1, stage(block), true);
        advance(0, stage(block) + SECOND, true);
    }
    cp_async_wait<0>();
    advance(1, stage(blocks - 1), false);
    add_pv<T, D>(out, probabilities[1], stage(blocks - 1) + VALUES_AT + SECOND);
#pragma unroll
    for (int m = 0; m < M; m++)
        softmax[m].write_rows(out[m], args, head, first + 16 * m, end);
}

template <typename T, int D, int M>
__global__ __launch_bounds__(THREADS<M>,
                             M) void attention_sm80_kernel(const fv_work_list list,
                                                           const __grid_constant__ fv_attention_args args)
{
    extern __shared__ uint4 ring[];
    for (int work = blockIdx.x, total = work_count(list); work < total; work += gridDim.x) {
        const fv_query_tile tile = tile_of_work(list, work);
        await_previous_kernel();
        attend<T, D, M>(args, tile, work % list.heads, shared_address(ring));
        __syncthreads();
    }
    await_previous_kernel(); /* with no tile too, or the next kernel could overtake the previous one */
}

template <typename T, int D>
void launch_attention(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    /* The list's length is not known when a graph is recorded, so this is a generous guess. If there are more
     * tiles, thread blocks take several. */
    const int likely = FV_DIV_UP(args->qkv.rows + args->qkv.rows / 4, QUERIES) * list->heads;
    static_assert((D > 80 ? 1 : 2) * (STAGES * STAGE_BYTES<D> + FV_RESERVED_SHARED_BYTES) <=
                  FV_LEAST_SHARED_BYTES);
    auto run = [&](auto kernel, int threads) {
        launch(s, "attention", kernel, {likely, threads, STAGES * STAGE_BYTES<D>}, *list, *args);
    };
    /* A thread block that has its multiprocessor to itself needs eight warps to hide their latencies. */
    const bool alone = FV_DIV_UP(args->qkv.rows, QUERIES) * list->heads <= s->cuda->shape.multiprocessors;
    if constexpr (registers(D, 2) <= MOST_REGISTERS)
        if (!alone)
            return run(attention_sm80_kernel<T, D, 2>, THREADS<2>);
    run(attention_sm80_kernel<T, D, 1>, THREADS<1>);
}

} // namespace

void fv_cuda_attention_sm80(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    with_head_layout(*args, [&](auto t, auto d) { launch_attention<decltype(t), d>(s, list, args); });
}
