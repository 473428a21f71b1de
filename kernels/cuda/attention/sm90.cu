/* Attention on Hopper, in the manner of FlashAttention: S = Q K', P = softmax(S) and O += P V, for one block
 * of keys after another.
 *
 * Roles. Thread blocks are persistent, and take a tile of up to 192 queries of one head at a time.
 *
 *     warpgroups 0-2   consumers   take 64 queries each, and share the keys and values
 *     warpgroup 3      producer    gives most of its registers to the others; one thread issues the TMA loads
 *
 * A consumer issues P V for one block together with Q K' for the next, waits for both, and does the softmax.
 * While one has the tensor cores, the other two can do their softmax. They fall into that order by
 * themselves, and barriers that enforce it make the kernel no faster.
 *
 * Shared memory. Heads lie unpadded in device memory, and TMA pads them with zeros. It loads them in panels,
 * each as wide as its swizzle: 64 columns are 128 bytes, and 16 columns are 32. Only heads that are wider
 * than 64 have the second panels, and REST is 16 columns for heads of up to 80, and 64 for wider ones.
 *
 *     0             the barriers
 *     QUERIES_AT    two buffers, so that the next tile's queries load early, each
 *                       Q   [ 192 rows x 64 columns ] [ 192 rows x REST columns ]
 *     STAGES_AT     a ring of stages, each a block of keys
 *                       K   [ KEYS rows x 64 columns ] [ KEYS rows x REST columns ]
 *                       V   [ KEYS rows x 64 columns ] [ KEYS rows x 64 columns ]
 *
 * Q K' takes 16 columns to a wgmma, so each panel can have its own swizzle. P V takes all of V's columns in
 * one wgmma, so V's panels must be alike. Two wide ones are faster than five narrow ones.
 *
 * Registers. Consumer warp w has queries 16 w to 16 w + 15 of the tile, in the layout of softmax.cuh.
 * Of its 160 registers, a lane uses these for the three matrices:
 *
 *     head width D                      64     72     80    128
 *     KEYS in a block                  128    112     96     80
 *     S: KEYS / 2 floats                64     56     48     40
 *     P: KEYS / 4 packed pairs          32     28     24     20
 *     O: D / 2 floats                   32     36     40     64 */
#include "kernels/cuda/attention/head_widths.cuh"
#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/attention/work_list.cuh"
#include "kernels/cuda/primitives/hopper.cuh"
#include "kernels/cuda/primitives/wgmma.cuh"
#include "kernels/cuda/runtime/tma.h"

namespace
{

constexpr int CONSUMERS = FV_QUERY_BLOCKS_SM90, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int QUERIES = CONSUMERS * FV_QUERY_BLOCK;

template <int D>
struct SharedLayout {
    static_assert(
        D == 64 || D == 72 || D == 80 || D == 128,
        "choose KEYS for the new width so that nothing spills, and add its wgmma to FROM_REGISTERS");
    static constexpr bool WIDE = D > 64;
    static constexpr int REST = D > 80 ? 64 : WIDE ? 16 : 0, ROW_BYTES = 2 * (64 + REST); /* of Q and K */
    static constexpr int KEYS = D == 64   ? 128
                                : D == 72 ? 112
                                : D == 80 ? 96
                                          : 80; /* as many as fit the registers */
    static constexpr int QUERY_BYTES = QUERIES * ROW_BYTES, KEY_BYTES = FV_ROUND_UP(KEYS * ROW_BYTES, 1024);
    static constexpr int VALUE_PANELS = WIDE ? 2 : 1, VALUE_BYTES = VALUE_PANELS * KEYS * 128;
    static constexpr int STAGE_BYTES = FV_ROUND_UP(KEY_BYTES + VALUE_BYTES, 1024);
    static constexpr int QUERIES_AT = 1024, STAGES_AT = QUERIES_AT + 2 * QUERY_BYTES;
    static constexpr int STAGES = (SHARED_BYTES - STAGES_AT) / STAGE_BYTES;
};

struct AttentionParams {
    CUtensorMap queries[2], keys[2], values; /* by panel */
    fv_work_list list;
    fv_attention_args args;
};

extern __shared__ __align__(1024) uint8_t shared[];

/* A thread block's barriers, buffers and sequence of tiles, on which the producer and the consumers agree. */
template <int D>
struct AttentionCta : SharedLayout<D> {
    using L = SharedLayout<D>;
    const AttentionParams &p;
    const uint32_t base = shared_address(shared);
    const MBarrier full = {base}, empty = full[L::STAGES], queries_full = empty[L::STAGES],
                   queries_empty = queries_full[2];

    __device__ uint32_t queries(int index) const
    {
        return base + L::QUERIES_AT + index * L::QUERY_BYTES;
    }

    __device__ uint32_t stage(int index) const
    {
        return base + L::STAGES_AT + index * L::STAGE_BYTES;
    }

    /* Calls f(tile, head, the state of the two query buffers). The longest tiles come first in the list, so
     * the thread blocks get even shares by taking them in alternating order: 0, 1, 2, then 2, 1, 0. */
    template <typename F>
    __device__ __forceinline__ void for_each_tile(F f) const
    {
        const int total = work_count(p.list);
        for (int round = 0;; round++) {
            const int next = round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
            if (next >= total)
                break;
            f(tile_of_work(p.list, next), next % p.list.heads, RingState{round % 2, round / 2 % 2});
        }
    }
};

/* ---- The producer ---- */

/* A box always has ROWS rows, but must not load those that follow its span: they could hold a NaN, which a
 * probability of zero would not hide. TMA fills with zeros only at the edge of a tensor, so the maps put an
 * edge after every row. They see the matrix as [range][row][head][column], where range e is the ROWS rows
 * that end just before row e. To load n rows from row f on, a box starts n rows before the end of
 * range f + n:
 *
 *     range f + n    |. . . . . . f f+1 ... f+n-1|
 *     box                        |f f+1 ... f+n-1 0 0 0 0 0 0|
 *
 * Heads are counted across the whole row: those of Q, then of K, then of V. */
template <int ROWS>
DEVICE int4 box_of(fv_span rows, int head, int col)
{
    return {col, head, ROWS - rows.rows, rows.first + rows.rows};
}

bool map_ranges(fv_cuda *cuda, const fv_attention_args &args, int rows, int cols, CUtensorMap *map)
{
    const cuuint64_t pitch = args.qkv.stride * 2, head_dim = args.head_dim;
    const fv_tma_tensor tensor = {
        (const char *)args.qkv.data - rows * pitch,
        2,
        4,
        {head_dim, args.qkv.cols / head_dim, (cuuint64_t)rows, (cuuint64_t)args.qkv.rows + 1},
        {head_dim * 2, pitch, pitch},
        {(cuuint32_t)cols, 1, (cuuint32_t)rows, 1}};
    return fv_tma_encode(cuda, &tensor, map);
}

template <int D, int ROWS>
DEVICE void load_panels(uint32_t to, const CUtensorMap (&maps)[2], MBarrier done, fv_span rows, int head)
{
    tma_load(to, maps[0], done, box_of<ROWS>(rows, head, 0));
    if constexpr (SharedLayout<D>::WIDE)
        tma_load(to + ROWS * 128, maps[1], done, box_of<ROWS>(rows, head, 64));
}

template <int D>
DEVICE void produce(const AttentionCta<D> &cta)
{
    constexpr int KEYS = SharedLayout<D>::KEYS;
    const AttentionParams &p = cta.p;
    RingState ring;
    cta.for_each_tile([&](const fv_query_tile tile, int head, RingState q) {
        await_previous_kernel(); /* the consumers touch nothing but the work list until these loads arrive */
        cta.queries_empty[q.index].wait(q.parity ^ 1);
        cta.queries_full[q.index].arrive_expecting(cta.QUERY_BYTES);
        load_panels<D, QUERIES>(cta.queries(q.index), p.queries, cta.queries_full[q.index], tile.queries,
                                head);

#pragma unroll 1
        for (int key = 0; key < tile.keys.rows; key += KEYS, ring.advance(cta.STAGES)) {
            const fv_span rows = {tile.keys.first + key, min(KEYS, tile.keys.rows - key)};
            const MBarrier full = cta.full[ring.index];
            cta.empty[ring.index].wait(ring.parity ^ 1);
            full.arrive_expecting(KEYS * cta.ROW_BYTES + cta.VALUE_BYTES);
            load_panels<D, KEYS>(cta.stage(ring.index), p.keys, full, rows, p.list.heads + head);
#pragma unroll
            for (int panel = 0; panel < cta.VALUE_PANELS; panel++)
                tma_load(cta.stage(ring.index) + cta.KEY_BYTES + panel * KEYS * 128, p.values, full,
                         box_of<KEYS>(rows, 2 * p.list.heads + head, panel * 64));
        }
    });
    await_previous_kernel(); /* with no tile too, or the next kernel could overtake the previous one */
}

/* ---- The consumers ---- */

/* One warpgroup's work on one tile. */
template <typename T, int D>
struct Consumer {
    static constexpr int KEYS = SharedLayout<D>::KEYS;
    /* A last block of up to this many keys runs at the narrowest of three sizes that holds it. */
    static constexpr int SHORT_BLOCK = 80;
    static_assert(SHORT_BLOCK <= KEYS, "a short block is read from a stage of KEYS keys");

    const AttentionCta<D> &cta;
    RingState &ring;
    const int consumer;
    const uint32_t queries;
    Softmax<T> softmax;
    float out[D / 2];

    template <int N>
    __device__ __forceinline__ void issue_qk(float (&scores)[N], int index) const
    {
        const Descriptor<128> q(queries + consumer * FV_QUERY_BLOCK * 128), k(cta.stage(index));
#pragma unroll
        for (int step = 0; step < 4; step++)
            wgmma<T>(scores, q.plus(32 * step), k.plus(32 * step), step);
        if constexpr (SharedLayout<D>::WIDE) {
            constexpr int PITCH = 2 * SharedLayout<D>::REST;
            const Descriptor<PITCH> q_rest(queries + QUERIES * 128 + consumer * FV_QUERY_BLOCK * PITCH),
                k_rest(cta.stage(index) + KEYS * 128);
#pragma unroll
            for (int at = 0; at < PITCH; at += 32)
                wgmma<T>(scores, q_rest.plus(at), k_rest.plus(at), true);
        }
    }

    template <int N>
    __device__ __forceinline__ void issue_pv(const uint32_t (&probabilities)[N], int index)
    {
        const Descriptor<128> v(cta.stage(index) + cta.KEY_BYTES, KEYS * 128);
#pragma unroll
        for (int step = 0; step < N / 4; step++)
            wgmma<T>(out, probabilities + 4 * step, v.plus(step * 16 * 128), true);
    }

    template <typename F>
    __device__ __forceinline__ void run(F issue) const
    {
        wgmma_fence();
        issue();
        wgmma_commit();
        wgmma_wait<0>();
    }

    /* Runs P V on the current stage together with Q K' on the next, and releases the current one. */
    template <int N>
    __device__ __forceinline__ void pv_and_next_qk(uint32_t (&probabilities)[KEYS / 4], float (&scores)[N])
    {
        const int index = ring.index;
        ring.advance(cta.STAGES);
        cta.full[ring.index].wait(ring.parity);
        fence_registers(probabilities);
        fence_registers(out);
        run([&] {
            issue_pv(probabilities, index);
            issue_qk(scores, ring.index);
        });
        fence_registers(out);
        fence_registers(scores);
        cta.empty[index].arrive_warp();
    }

    template <int N>
    __device__ __forceinline__ void last_pv(uint32_t (&probabilities)[N])
    {
        fence_registers(probabilities);
        fence_registers(out);
        run([&] { issue_pv(probabilities, ring.index); });
        fence_registers(out);
        cta.empty[ring.index].arrive_warp();
        ring.advance(cta.STAGES);
    }

    /* `earlier` is the previous block's probabilities, whose P V is still to be done. */
    template <int WIDTH>
    __device__ __forceinline__ void last_block(uint32_t (&earlier)[KEYS / 4], int keys)
    {
        float scores[WIDTH / 2];
        uint32_t probabilities[WIDTH / 4];
        pv_and_next_qk(earlier, scores);
        mask_scores(scores, keys);
        softmax.advance(scores, probabilities, out);
        last_pv(probabilities);
    }

    __device__ __forceinline__ void attend(int keys)
    {
        uint32_t probabilities[KEYS / 4];
        {
            float scores[KEYS / 2];
            cta.full[ring.index].wait(ring.parity);
            run([&] { issue_qk(scores, ring.index); });
            fence_registers(scores);
            if (keys < KEYS)
                mask_scores(scores, keys);
            softmax.start(scores, probabilities);
        }
#pragma unroll 1
        for (keys -= KEYS; keys > SHORT_BLOCK; keys -= KEYS) {
            float scores[KEYS / 2];
            pv_and_next_qk(probabilities, scores);
            if (keys < KEYS)
                mask_scores(scores, keys);
            softmax.advance(scores, probabilities, out);
        }
        if (keys <= 0)
            last_pv(probabilities);
        else if (keys <= 16)
            last_block<16>(probabilities, keys);
        else if (keys <= 48)
            last_block<48>(probabilities, keys);
        else
            last_block<SHORT_BLOCK>(probabilities, keys);
    }
};

template <typename T, int D>
DEVICE void consume(const AttentionCta<D> &cta, int warp)
{
    const int consumer = warp / 4;
    RingState ring;
    cta.for_each_tile([&](const fv_query_tile tile, int head, RingState q) {
        const int keys = __shfl_sync(ALL_LANES, tile.keys.rows, 0);
        cta.queries_full[q.index].wait(q.parity);
        if (consumer * FV_QUERY_BLOCK < __shfl_sync(ALL_LANES, tile.queries.rows, 0)) {
            Consumer<T, D> work = {cta, ring, consumer, cta.queries(q.index), {cta.p.args.scale * LOG2_E}};
            work.attend(keys);
            work.softmax.write_rows(work.out, cta.p.args, head, tile.queries.first + 16 * warp,
                                    tile.queries.first + tile.queries.rows);
        } else { /* this consumer has no queries, but the producer waits for its arrivals too */
            for (int key = 0; key < keys; key += cta.KEYS, ring.advance(cta.STAGES)) {
                cta.full[ring.index].wait(ring.parity);
                cta.empty[ring.index].arrive_warp();
            }
        }
        cta.queries_empty[q.index].arrive_warp();
    });
}

template <typename T, int D>
__global__ __launch_bounds__(THREADS, 1) void attention_sm90_kernel(const __grid_constant__ AttentionParams p)
{
    const AttentionCta<D> cta = {{}, p};
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        tma_prefetch_map(p.queries[0]);
        tma_prefetch_map(p.keys[0]);
        tma_prefetch_map(p.values);
        if constexpr (SharedLayout<D>::WIDE) {
            tma_prefetch_map(p.queries[1]);
            tma_prefetch_map(p.keys[1]);
        }
        for (int index = 0; index < cta.STAGES; index++) {
            cta.full[index].init(1);
            cta.empty[index].init(4 * CONSUMERS);
        }
        for (int index = 0; index < 2; index++) {
            cta.queries_full[index].init(1);
            cta.queries_empty[index].init(4 * CONSUMERS);
        }
    }
    publish_barriers(false);

    if (warp < 4 * CONSUMERS) {
        setmaxnreg_inc<160>();
        consume<T, D>(cta, warp);
    } else {
        setmaxnreg_dec<32>();
        if (warp == 4 * CONSUMERS && elect_one())
            produce(cta);
    }
}

template <typename T, int D>
void launch_attention(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    AttentionParams p = {};
    p.list = *list;
    p.args = *args;
    bool mapped = map_ranges(s->cuda, *args, SharedLayout<D>::KEYS, 64, &p.values);
    for (int panel = 0; panel <= SharedLayout<D>::WIDE; panel++) {
        const int cols = panel ? SharedLayout<D>::REST : 64;
        mapped = mapped && map_ranges(s->cuda, *args, QUERIES, cols, &p.queries[panel]) &&
                 map_ranges(s->cuda, *args, SharedLayout<D>::KEYS, cols, &p.keys[panel]);
    }
    if (mapped)
        launch(s, "attention", attention_sm90_kernel<T, D>,
               {s->cuda->shape.multiprocessors, THREADS, SHARED_BYTES}, p);
}

} // namespace

void fv_cuda_attention_sm90(fv_stream *s, const fv_work_list *list, const fv_attention_args *args)
{
    with_head_layout(*args, [&](auto t, auto d) { launch_attention<decltype(t), d>(s, list, args); });
}
