/* Attention with mma.sync, for every GPU from Ampere on: S = Q K', P = softmax(S) and O += P V, for one block
 * of 64 keys after another.
 *
 * Roles. A thread block takes a tile of up to 128 queries of one head. All warps are alike: they fetch the
 * next block of keys and values together, and each attends with 16 M of the queries. The last block of keys,
 * which may be short, goes first, so that the loop needs no masks.
 *
 * Shared memory is a ring of two stages, which lets two thread blocks share the 100 KB of the smallest
 * multiprocessors. Heads are padded with zeros to the compiled width D.
 *
 *     stage    K   [ 64 rows x PITCH bytes ]
 *              V   [ 64 rows x PITCH bytes ]
 *
 * Registers. A warp's queries are M tiles of 16. With M = 2, each fragment of K or V that it loads serves two
 * products. M = 1 takes twice the warps and half the registers, and gives the same bits. mma.cuh has the
 * layout of a fragment.
 *
 *     q[m][D / 4]              A fragments, of 4 registers for each 16 columns; loaded once
 *     scores[m][32]            C fragments, of 4 registers for each 8 keys
 *     probabilities[m][16]     A fragments, of 4 registers for each 16 keys
 *     out[m][D / 2]            C fragments, of 4 registers for each 8 columns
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

constexpr int QUERIES = FV_QUERY_BLOCKS_SM80 * FV_QUERY_BLOCK, KEYS = 64, STAGES = 2;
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

/* Starts copying `rows` keys and their values to a stage, with zeros beyond them and beyond the head. */
template <typename T, int D, int M>
DEVICE void fetch_block(uint32_t stage, const fv_attention_args &args, const T *keys, int rows)
{
    constexpr int UNITS = D / 8, ROWS_AT_ONCE = THREADS<M> / UNITS;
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
            cp_async(to, from, exists);
            cp_async(to + KEYS * PITCH<D>, from + args.out.cols, exists);
        }
    }
}

template <typename T, int D, int M>
DEVICE void multiply_qk(float (&scores)[M][KEYS / 2], const uint32_t (&q)[M][D / 4], uint32_t keys)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < M * KEYS / 2; i++)
        scores[i % M][i / M] = 0;
#pragma unroll
    for (int step = 0; step < D / 16; step++) {
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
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
        for (int key = 0; key < KEYS; key += 32) {
            const uint4 k = ldmatrix_x4<false>(keys + (key + lane) * PITCH<D> + (D - 8) * 2);
            const uint32_t groups[] = {k.x, k.y, k.z, k.w};
#pragma unroll
            for (int i = 0; i < 4 * M; i++)
                mma_k8<T>(scores[i % M] + key / 2 + i / M * 4, q[i % M] + D / 4 - 2, groups[i / M]);
        }
    }
}

template <typename T, int D, int M>
DEVICE void add_pv(float (&out)[M][D / 2], const uint32_t (&probabilities)[M][KEYS / 4], uint32_t values)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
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
        for (int key = 0; key < KEYS; key += 32) {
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
    const int blocks = FV_DIV_UP(tile.keys.rows, KEYS), ragged = tile.keys.rows - (blocks - 1) * KEYS;
    const T *keys = row_of<T>(args.qkv, tile.keys.first) + args.out.cols + head * args.head_dim;
    auto stage = [&](int block) { return ring + block % STAGES * STAGE_BYTES<D>; };
    auto fetch = [&](int block) {
        if (block == 0)
            fetch_block<T, D, M>(ring, args, keys + (size_t)(blocks - 1) * KEYS * args.qkv.stride, ragged);
        else if (block < blocks)
            fetch_block<T, D, M>(stage(block), args, keys + (size_t)(block - 1) * KEYS * args.qkv.stride,
                                 KEYS);
        cp_async_commit();
    };
#pragma unroll
    for (int block = 0; block < STAGES - 1; block++)
        fetch(block);

    const int first = tile.queries.first + threadIdx.x / 32 * 16 * M,
              end = tile.queries.first + tile.queries.rows;
    uint32_t q[M][D / 4], probabilities[M][KEYS / 4];
    float scores[M][KEYS / 2], out[M][D / 2] = {};
    Softmax<T> softmax[M];
    load_queries<T, D>(q, args, head, first, end);

    cp_async_wait<STAGES - 2>();
    fetch(STAGES - 1);
    multiply_qk<T, D>(scores, q, ring);
#pragma unroll
    for (int m = 0; m < M; m++) {
        softmax[m].scale = args.scale * LOG2_E;
        mask_scores(scores[m], ragged);
        softmax[m].start(scores[m], probabilities[m]);
    }
    add_pv<T, D>(out, probabilities, ring + KEYS * PITCH<D>);

    for (int block = 1; block < blocks; block++) {
        cp_async_wait<STAGES - 2>();
        fetch(block + STAGES - 1);
        if (first >= end) /* a warp with no queries still has to fetch */
            continue;
        multiply_qk<T, D>(scores, q, stage(block));
#pragma unroll
        for (int m = 0; m < M; m++)
            softmax[m].advance(scores[m], probabilities[m], out[m]);
        add_pv<T, D>(out, probabilities, stage(block) + KEYS * PITCH<D>);
    }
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
