/* Attention on Hopper.
 *
 * Blocks are persistent. One warp loads through the copy engine; three warpgroups take 64 queries each and
 * share the keys and values. While one has the tensor cores, the other two are in their softmax. The ragged
 * last block of keys runs at the narrowest width that holds it.
 *
 * Heads lie unpadded in memory. The copy engine pads them with zeros, to 80 for the scores' product. */
#include "kernels/cuda/primitives/hopper.cuh"
#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/primitives/wgmma.cuh"

namespace
{

constexpr int GROUPS = FV_QUERY_BLOCKS_SM90, THREADS = (GROUPS + 1) * WARPGROUP;
constexpr int QUERIES = GROUPS * FV_QUERY_BLOCK;

/* Queries and keys are a slab of 64 columns and, for a wider head, one of 16. Values need one swizzle for the
 * whole head, so a wider head takes two full slabs, which is faster than five narrow ones. */
template <int D>
struct Layout {
    static constexpr bool WIDE = D > 64;
    static constexpr int KEYS = D == 64 ? 128 : D == 72 ? 112 : 96; /* as many as fit the registers */
    static constexpr int ROW_BYTES = WIDE ? 160 : 128;
    static constexpr int QUERY_BYTES = QUERIES * ROW_BYTES, KEY_BYTES = FV_ROUND_UP(KEYS * ROW_BYTES, 1024);
    static constexpr int VALUE_SLABS = WIDE ? 2 : 1, VALUE_BYTES = VALUE_SLABS * KEYS * 128;
    static constexpr int STAGE_BYTES = FV_ROUND_UP(KEY_BYTES + VALUE_BYTES, 1024);
    static constexpr int QUERIES_AT = 1024, STAGES_AT = QUERIES_AT + 2 * QUERY_BYTES;
    static constexpr int STAGES = (SHARED_BYTES - STAGES_AT) / STAGE_BYTES;
};

struct Params {
    CUtensorMap queries[2], keys[2], values; /* by slab */
    fv_query_list list;
    fv_attention_args args;
};

extern __shared__ __align__(1024) uint8_t shared[];

template <int D>
struct Block : Layout<D> {
    using L = Layout<D>;
    const Params &p;
    const uint32_t base = shared_address(shared);
    const Barrier full = {base}, empty = full[L::STAGES], queries_full = empty[L::STAGES],
                  queries_empty = queries_full[2];

    __device__ uint32_t queries(int slot) const
    {
        return base + L::QUERIES_AT + slot * L::QUERY_BYTES;
    }

    __device__ uint32_t stage(int slot) const
    {
        return base + L::STAGES_AT + slot * L::STAGE_BYTES;
    }

    /* Calls f(tile, head, cursor for its queries). The list is sorted, so dealing back and forth is fair. */
    template <typename F>
    __device__ __forceinline__ void for_each_job(F f) const
    {
        const int jobs = *p.list.count * p.list.heads;
        for (int round = 0;; round++) {
            const int job = round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
            if (job >= jobs)
                break;
            f(p.list.tiles[job / p.list.heads], job % p.list.heads, Cursor{round % 2, round / 2 % 2});
        }
    }
};

/* ---- Loading ---- */

/* The maps see the matrix as overlapping windows of ROWS rows: window w ends just before row w. A box that
 * starts inside a window runs off its end, where the copy engine reads zeros. So nothing of the next span,
 * not even a NaN, is ever loaded. */
template <int ROWS>
DEVICE int4 box_of(fv_span rows, int head, int col)
{
    return {col, head, ROWS - rows.rows, rows.first + rows.rows};
}

bool map_windows(fv_cuda *cuda, const fv_attention_args &args, int rows, int cols, CUtensorMap *map)
{
    const cuuint64_t pitch = args.qkv.stride * 2, head_dim = args.head_dim;
    const fv_tensor_view view = {
        (const char *)args.qkv.data - rows * pitch,
        2,
        4,
        {head_dim, args.qkv.cols / head_dim, (cuuint64_t)rows, (cuuint64_t)args.qkv.rows + 1},
        {head_dim * 2, pitch, pitch},
        {(cuuint32_t)cols, 1, (cuuint32_t)rows, 1}};
    return fv_tensor_map(cuda, &view, map);
}

template <int D, int ROWS>
DEVICE void load_slabs(uint32_t to, const CUtensorMap (&maps)[2], Barrier done, fv_span rows, int head)
{
    copy_box(to, maps[0], done, box_of<ROWS>(rows, head, 0));
    if constexpr (Layout<D>::WIDE)
        copy_box(to + ROWS * 128, maps[1], done, box_of<ROWS>(rows, head, 64));
}

template <int D>
DEVICE void load(const Block<D> &b)
{
    constexpr int KEYS = Layout<D>::KEYS;
    const Params &p = b.p;
    Cursor at;
    b.for_each_job([&](const fv_query_tile tile, int head, Cursor q) {
        b.queries_empty[q.slot].wait(q.parity ^ 1);
        b.queries_full[q.slot].arrive_expecting(b.QUERY_BYTES);
        load_slabs<D, QUERIES>(b.queries(q.slot), p.queries, b.queries_full[q.slot], tile.queries, head);

#pragma unroll 1
        for (int key = 0; key < tile.keys.rows; key += KEYS, at.advance(b.STAGES)) {
            const fv_span rows = {tile.keys.first + key, min(KEYS, tile.keys.rows - key)};
            const Barrier full = b.full[at.slot];
            b.empty[at.slot].wait(at.parity ^ 1);
            full.arrive_expecting(KEYS * b.ROW_BYTES + b.VALUE_BYTES);
            load_slabs<D, KEYS>(b.stage(at.slot), p.keys, full, rows, p.list.heads + head);
#pragma unroll
            for (int slab = 0; slab < b.VALUE_SLABS; slab++)
                copy_box(b.stage(at.slot) + b.KEY_BYTES + slab * KEYS * 128, p.values, full,
                         box_of<KEYS>(rows, 2 * p.list.heads + head, slab * 64));
        }
    });
}

/* ---- Attending ---- */

/* One warpgroup's work on one job. */
template <typename T, int D>
struct Attender {
    static constexpr int KEYS = Layout<D>::KEYS;
    const Block<D> &b;
    Cursor &at;
    const int group;
    const uint32_t queries;
    Softmax<T> softmax;
    float out[D / 2];

    template <int N>
    __device__ __forceinline__ void issue_scores(float (&scores)[N], int slot) const
    {
        const Operand<128> q(queries + group * FV_QUERY_BLOCK * 128), k(b.stage(slot));
#pragma unroll
        for (int step = 0; step < 4; step++)
            wgmma<T>(scores, q.plus(32 * step), k.plus(32 * step), step);
        if constexpr (Layout<D>::WIDE) {
            const Operand<32> q_rest(queries + QUERIES * 128 + group * FV_QUERY_BLOCK * 32),
                k_rest(b.stage(slot) + KEYS * 128);
            wgmma<T>(scores, q_rest.plus(0), k_rest.plus(0), true);
        }
    }

    template <int N>
    __device__ __forceinline__ void issue_mix(const uint32_t (&weights)[N], int slot)
    {
        const Operand<128> v(b.stage(slot) + b.KEY_BYTES, KEYS * 128);
#pragma unroll
        for (int step = 0; step < N / 4; step++)
            wgmma<T>(out, weights + 4 * step, v.plus(step * 16 * 128), true);
    }

    template <typename F>
    __device__ __forceinline__ void run(F issue) const
    {
        wgmma_begin();
        issue();
        wgmma_commit();
        wgmma_wait<0>();
    }

    /* Mixes the current stage's values, and scores the next stage's keys at once. */
    template <int N>
    __device__ __forceinline__ void mix_and_score(uint32_t (&weights)[KEYS / 4], float (&scores)[N])
    {
        const int slot = at.slot;
        at.advance(b.STAGES);
        b.full[at.slot].wait(at.parity);
        pin(weights);
        pin(out);
        run([&] {
            issue_mix(weights, slot);
            issue_scores(scores, at.slot);
        });
        pin(out);
        pin(scores);
        b.empty[slot].arrive_warp();
    }

    template <int N>
    __device__ __forceinline__ void mix_last(uint32_t (&weights)[N])
    {
        pin(weights);
        pin(out);
        run([&] { issue_mix(weights, at.slot); });
        pin(out);
        b.empty[at.slot].arrive_warp();
        at.advance(b.STAGES);
    }

    template <int WIDTH>
    __device__ __forceinline__ void end_ragged(uint32_t (&earlier)[KEYS / 4], int keys)
    {
        float scores[WIDTH / 2];
        uint32_t weights[WIDTH / 4];
        mix_and_score(earlier, scores);
        mask_scores(scores, keys);
        softmax.advance(scores, weights, out);
        mix_last(weights);
    }

    __device__ __forceinline__ void attend(int keys)
    {
        uint32_t weights[KEYS / 4];
        {
            float scores[KEYS / 2];
            b.full[at.slot].wait(at.parity);
            run([&] { issue_scores(scores, at.slot); });
            pin(scores);
            if (keys < KEYS)
                mask_scores(scores, keys);
            softmax.start(scores, weights);
        }
#pragma unroll 1
        for (keys -= KEYS; keys > 80; keys -= KEYS) {
            float scores[KEYS / 2];
            mix_and_score(weights, scores);
            if (keys < KEYS)
                mask_scores(scores, keys);
            softmax.advance(scores, weights, out);
        }
        if (keys <= 0)
            mix_last(weights);
        else if (keys <= 16)
            end_ragged<16>(weights, keys);
        else if (keys <= 48)
            end_ragged<48>(weights, keys);
        else
            end_ragged<80>(weights, keys);
    }
};

template <typename T, int D>
DEVICE void attend_all(const Block<D> &b, int warp)
{
    const int group = warp / 4;
    Cursor at;
    b.for_each_job([&](const fv_query_tile tile, int head, Cursor q) {
        const int keys = __shfl_sync(ALL_LANES, tile.keys.rows, 0);
        b.queries_full[q.slot].wait(q.parity);
        if (group * FV_QUERY_BLOCK < __shfl_sync(ALL_LANES, tile.queries.rows, 0)) {
            Attender<T, D> a = {b, at, group, b.queries(q.slot), {b.p.args.scale * LOG2_E}};
            a.attend(keys);
            a.softmax.finish(a.out, b.p.args, head, tile.queries.first + 16 * warp,
                             tile.queries.first + tile.queries.rows);
        } else { /* no queries for this group, but the others count on its arrivals */
            for (int key = 0; key < keys; key += b.KEYS, at.advance(b.STAGES)) {
                b.full[at.slot].wait(at.parity);
                b.empty[at.slot].arrive_warp();
            }
        }
        b.queries_empty[q.slot].arrive_warp();
    });
}

template <typename T, int D>
__global__ __launch_bounds__(THREADS, 1) void attention_kernel(const __grid_constant__ Params p)
{
    const Block<D> b = {{}, p};
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        prefetch_map(p.queries[0]);
        prefetch_map(p.keys[0]);
        prefetch_map(p.values);
        for (int slot = 0; slot < b.STAGES; slot++) {
            b.full[slot].init(1);
            b.empty[slot].init(4 * GROUPS);
        }
        for (int slot = 0; slot < 2; slot++) {
            b.queries_full[slot].init(1);
            b.queries_empty[slot].init(4 * GROUPS);
        }
    }
    publish_barriers(false);
    await_previous_kernel();

    if (warp < 4 * GROUPS) {
        claim_registers<160>();
        attend_all<T, D>(b, warp);
    } else {
        yield_registers<32>();
        if (warp == 4 * GROUPS && elect_one())
            load(b);
    }
}

template <typename T, int D>
void launch_attention(fv_stream *s, const fv_query_list *list, const fv_attention_args *args)
{
    Params p = {};
    p.list = *list;
    p.args = *args;
    bool mapped = map_windows(s->cuda, *args, Layout<D>::KEYS, 64, &p.values);
    for (int slab = 0; slab <= Layout<D>::WIDE; slab++)
        mapped = mapped && map_windows(s->cuda, *args, QUERIES, slab ? 16 : 64, &p.queries[slab]) &&
                 map_windows(s->cuda, *args, Layout<D>::KEYS, slab ? 16 : 64, &p.keys[slab]);
    if (mapped)
        launch(s, "attention", attention_kernel<T, D>,
               {s->cuda->shape.multiprocessors, THREADS, SHARED_BYTES}, p);
}

} // namespace

void fv_cuda_attention_sm90(fv_stream *s, const fv_query_list *list, const fv_attention_args *args)
{
    with_head_layout(*args, [&](auto t, auto d) { launch_attention<decltype(t), d>(s, list, args); });
}
