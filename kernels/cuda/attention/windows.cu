/* Attention within small windows, for every GPU from Ampere on.
 *
 * Roles. A strip is the same 64 query slots of one head, in every window. A thread block of four warps stays
 * with one strip for as long as it can, and streams window after window through shared memory, 64 keys to a
 * step. All warps are alike: each copies 16 of a step's queries, keys and values, and attends with its 16
 * queries to all 64 keys. With windows of up to 64 slots, each operand is read once, and the bias never
 * leaves the registers.
 *
 * Shared memory is a ring of one or two stages. Heads are padded with zeros to the compiled width D, and rows
 * are swizzled as mma.cuh shows.
 *
 *     stage    0            Q   [ 64 rows x D ]   later the output, on its way to device memory
 *              KEYS_AT      K   [ 64 rows x D ]
 *              VALUES_AT    V   [ 64 rows x D ]
 *              SLOTS_AT     the fv_slot of each of the 64 keys, then of each of the 64 queries
 *
 * Registers. A lane has 32 scores, which turn into probabilities in place; 32 addends, which are the bias for
 * those scores; and D / 2 floats of output. All have the layout of softmax.cuh, in which a lane has columns 2
 * t, 2 t + 1, 2 t + 8 and 2 t + 9 of every 16, for t = lane % 4. A stage holds each 16 slots out of order, so
 * that those four are adjacent slots, and their bias comes in one load:
 *
 *     row of the stage    0  1   2  3   4  5   6  7     8  9  10 11  12 13  14 15
 *     slot                0  1   4  5   8  9  12 13     2  3   6  7  10 11  14 15
 *     t                    0      1      2      3        0      1      2      3 */
#include <initializer_list>

#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/attention/window_products.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/runtime/launch.cuh"

namespace
{

constexpr int SLOTS = KEYS, WARP_SLOTS = 16, THREADS = 32 * SLOTS / WARP_SLOTS;
constexpr fv_slot EMPTY = FV_NO_ROW * FV_MASK_GROUPS;

/* A LONG window has more than 64 slots, and so takes several steps. A unit is 16 bytes. */
template <typename T, int D, bool LONG>
struct WindowLayout {
    static_assert(D % 16 == 0, "the products take 16 columns at a time: round the compiled width up");
    static_assert(
        D <= 128,
        "choose MOST_STAGES and BLOCKS for the wider head, so that its stages fit shared memory and "
        "its output fits the registers");
    static constexpr int UNITS = D * sizeof(T) / 16, PITCH = D * sizeof(T);
    static constexpr int KEYS_AT = SLOTS * PITCH, VALUES_AT = 2 * KEYS_AT, SLOTS_AT = 3 * KEYS_AT;
    static constexpr int STAGE_BYTES = SLOTS_AT + 2 * SLOTS * sizeof(fv_slot); /* of keys, then of queries */
    static constexpr int MOST_STAGES = UNITS <= 10 ? 2 : 1;
    /* How many thread blocks the registers of a multiprocessor hold. */
    static constexpr int BLOCKS = UNITS <= 4 ? 4 : UNITS <= 10 ? 3 : 2;
};

extern __shared__ __align__(16) uint8_t shared[];

/* The same as fv_slot_row, in one instruction. */
DEVICE int row_in(fv_slot slot)
{
    static_assert(FV_MASK_GROUPS == 1 << 4);
    return slot >> 4;
}

/* The slot that a row of a stage holds, in the order shown at the top of this file. */
DEVICE uint32_t slot_at(uint32_t row)
{
    return row / 16 * 16 + row / 2 % 4 * 4 + row / 8 % 2 * 2 + row % 2;
}

/* One head of an operand. */
template <typename T>
struct Head {
    char *data;
    uint32_t pitch;

    __device__ Head(const fv_heads &of, int head)
        : data(static_cast<char *>(of.data) + head * of.head_stride * sizeof(T)),
          pitch(of.row_stride * sizeof(T))
    {
    }

    __device__ char *at(int row, uint32_t unit) const
    {
        return data + (uint64_t)(uint32_t)row * pitch + (uint64_t)unit * 16;
    }
};

/* Copies a warp's 16 rows of a stage, which begin at `first_row`, in from device memory and out again. */
template <typename T, int D, bool LONG>
struct WarpCopier {
    using L = WindowLayout<T, D, LONG>;
    const fv_window_args &args;
    const int head, first_query;
    const Head<T> q = {args.q, head}, k = {args.k, head}, v = {args.v, head}, out = {args.out, head};
    const uint32_t lane = threadIdx.x % 32, first_row = threadIdx.x / 32 * WARP_SLOTS;

    /* Lanes 0 to 15 get the warp's key slots, and lanes 16 to 31 its query slots. */
    __device__ fv_slot look_up(int window_start, int first_key) const
    {
        const int index =
            (lane < WARP_SLOTS ? first_key : first_query) + first_row + slot_at(lane % WARP_SLOTS);
        if (index >= args.size)
            return EMPTY;
        return args.slots ? args.slots[window_start + index] : fv_make_slot(window_start + index, 0);
    }

    /* Calls f(row among the warp's 16, unit, whether the head reaches that unit) for this lane's share. */
    template <typename F>
    __device__ __forceinline__ void for_each_unit(F f) const
    {
        constexpr uint32_t ROW_LANES = L::UNITS % 8 == 0 ? 8 : L::UNITS % 4 == 0 ? 4 : 2;
#pragma unroll
        for (uint32_t slot = 0; slot < WARP_SLOTS; slot += 32 / ROW_LANES) {
#pragma unroll
            for (uint32_t first = 0; first < L::UNITS; first += ROW_LANES) {
                const uint32_t unit = first + lane % ROW_LANES;
                f(slot + lane / ROW_LANES, unit, unit * (uint32_t)(16 / sizeof(T)) < args.head_dim);
            }
        }
    }

    /* Starts the copies. `slot` is this lane's result from look_up. */
    __device__ __forceinline__ void fetch(uint8_t *stage, fv_slot slot) const
    {
        fv_slot *slots = reinterpret_cast<fv_slot *>(stage + L::SLOTS_AT);
        slots[lane / WARP_SLOTS * SLOTS + first_row + lane % WARP_SLOTS] = slot;
        const int row = row_in(slot);
        const uint32_t rows = shared_address(stage) + first_row * L::PITCH;
        for_each_unit([&](uint32_t index, uint32_t unit, bool within) {
            const uint32_t to = rows + swizzled<L::PITCH>(index, unit);
            const int key = __shfl_sync(ALL_LANES, row, index);
            const int query = LONG ? __shfl_sync(ALL_LANES, row, WARP_SLOTS + index) : key;
            cp_async(to, q.at(query, unit), within && query >= 0);
            if (key != FV_PADDING_ROW) {
                cp_async(to + L::KEYS_AT, k.at(key, unit), within && key >= 0);
                cp_async(to + L::VALUES_AT, v.at(key, unit), within && key >= 0);
            }
        });
        if (!__any_sync(ALL_LANES, row == FV_PADDING_ROW))
            return;
        for_each_unit([&](uint32_t index, uint32_t unit, bool within) {
            const uint32_t to = rows + swizzled<L::PITCH>(index, unit);
            const T *from =
                static_cast<const T *>(args.padding) + head * args.head_dim + unit * (16 / sizeof(T));
            if (__shfl_sync(ALL_LANES, row, index) == FV_PADDING_ROW) {
                cp_async(to + L::KEYS_AT, from, within);
                cp_async(to + L::VALUES_AT, from + args.heads * args.head_dim, within);
            }
        });
    }

    /* Normalises and writes the output. It passes through the warp's queries in the stage, which are no
     * longer needed, so that every store to device memory is a whole unit. */
    __device__ __forceinline__ void write(uint8_t *stage, const float (&acc)[D / 2],
                                          const float (&sum)[2]) const
    {
        uint8_t *rows = stage + first_row * L::PITCH;
        __syncwarp();
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const float inverse = __fdividef(1, lanes_sum<4>(sum[half]));
#pragma unroll
            for (int col = 0; col < D; col += 8) {
                const float a = acc[col / 2 + 2 * half] * inverse, b = acc[col / 2 + 2 * half + 1] * inverse;
                const uint32_t byte = (col + lane % 4 * 2) * sizeof(T);
                uint8_t *to =
                    rows + 8 * half * L::PITCH + swizzled<L::PITCH>(lane / 4, byte / 16) + byte % 16;
                if constexpr (std::is_same_v<T, float>)
                    *reinterpret_cast<float2 *>(to) = {a, b};
                else
                    *reinterpret_cast<uint32_t *>(to) = pack_pair<T>(a, b);
            }
        }
        __syncwarp();
        const fv_slot *queries = reinterpret_cast<const fv_slot *>(stage + L::SLOTS_AT) + SLOTS + first_row;
        for_each_unit([&](uint32_t index, uint32_t unit, bool within) {
            const int row = row_in(queries[index]);
            const uint4 bits = *reinterpret_cast<const uint4 *>(rows + swizzled<L::PITCH>(index, unit));
            if (within && row >= 0)
                *reinterpret_cast<uint4 *>(out.at(row, unit)) = bits;
        });
    }
};

/* ---- Scores ----
 *
 * They stay unscaled until the exponential, so whatever is added to them is first divided by the scale. */

/* Loads what is added to the scores in every window: the bias, and minus infinity beyond the last slot. */
DEVICE void load_addends(float (&addends)[SLOTS / 2], const fv_window_args &args, int head, int warp_query,
                         int first_key)
{
    const int lane = threadIdx.x % 32, first = first_key + lane % 4 * 4, keys = args.size - first;
    auto key_of = [](int i) { return i / 8 * 16 + i / 4 % 2 * 2 + i % 2; }; /* counted from `first` */
#pragma unroll
    for (int i = 0; i < SLOTS / 2; i++)
        addends[i] = key_of(i) < keys ? 0 : -INFINITY;
    if (!args.bias)
        return;

    const float *rows[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int query = min(warp_query + (int)slot_at(lane / 4 + 8 * half), args.size - 1);
        rows[half] = args.bias + ((size_t)(head % args.bias_heads) * args.size + query) * args.size + first;
    }
    if ((args.size | (uintptr_t)args.bias / sizeof(float)) % 4 == 0) { /* every row of the bias is aligned */
#pragma unroll
        for (int load = 0; load < SLOTS / 8; load++) {
            const int i = load / 2 * 8 + load % 2 * 2;
            const float4 four = key_of(i) < keys
                                    ? *reinterpret_cast<const float4 *>(rows[i / 2 % 2] + key_of(i))
                                    : float4{-INFINITY, -INFINITY, -INFINITY, -INFINITY};
            addends[i] = four.x;
            addends[i + 1] = four.y;
            addends[i + 4] = four.z;
            addends[i + 5] = four.w;
        }
    } else {
#pragma unroll
        for (int i = 0; i < SLOTS / 2; i++)
            addends[i] = key_of(i) < keys ? rows[i / 2 % 2][key_of(i)] : -INFINITY;
    }
}

/* Hides the keys of empty slots, and adds `penalty` between different mask groups. Most windows are full and
 * of one group, so this first checks for anything to do. The counts are of slots that exist. */
DEVICE void mask(float (&scores)[SLOTS / 2], const fv_slot *keys, int key_count, const fv_slot *queries,
                 int query_count, float penalty)
{
    const int lane = threadIdx.x % 32, group = fv_slot_group(queries[0]);
    auto alike = [&](const fv_slot *slots, int index, int count) {
        return ((int)slot_at(index) >= count) |
               ((row_in(slots[index]) != FV_NO_ROW) & (fv_slot_group(slots[index]) == group));
    };
    if (__all_sync(ALL_LANES, alike(keys, lane, key_count) & alike(keys, lane + 32, key_count) &
                                  alike(queries, lane % WARP_SLOTS, query_count)))
        return;
#pragma unroll
    for (int i = 0; i < SLOTS / 2; i++) {
        const fv_slot key = keys[i / 4 * 8 + lane % 4 * 2 + i % 2], query = queries[lane / 4 + i / 2 % 2 * 8];
        scores[i] += row_in(key) == FV_NO_ROW ? -INFINITY : fv_slot_group(key ^ query) ? penalty : 0;
    }
}

/* Turns scores into probabilities, in place, and brings earlier steps' results to the same offset. */
template <bool LONG, int M>
DEVICE void exponentiate(float (&scores)[SLOTS / 2], float scale, float (&offset)[2], float (&sum)[2],
                         float (&acc)[M])
{
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float top[2] = {scores[2 * half], scores[2 * half + 1]}, added[2];
#pragma unroll
        for (int i = 4 + 2 * half; i < SLOTS / 2; i += 4) {
            top[0] = fmaxf(top[0], scores[i]);
            top[1] = fmaxf(top[1], scores[i + 1]);
        }
        const float moved = fminf(offset[half], -scale * lanes_max<4>(fmaxf(top[0], top[1])));
        const float rescale = LONG ? fast_exp2(moved - offset[half]) : 1;
        offset[half] = moved;
#pragma unroll
        for (int i = 0; i < SLOTS / 2; i++) {
            if (i / 2 % 2 == half) {
                scores[i] = fast_exp2(fmaf(scores[i], scale, moved));
                added[i % 2] = i < 4 ? scores[i] : added[i % 2] + scores[i];
            }
        }
        sum[half] = LONG ? fmaf(sum[half], rescale, added[0] + added[1]) : added[0] + added[1];
#pragma unroll
        for (int i = 0; LONG && i < M; i++)
            acc[i] *= i / 2 % 2 == half ? rescale : 1;
    }
}

/* Works through one strip, in the windows from `first` to just before `end`. */
template <typename T, int D, bool LONG>
DEVICE void attend(const fv_window_args &args, int window_rows, int stages, int strip, int first, int end)
{
    using L = WindowLayout<T, D, LONG>;
    const WarpCopier<T, D, LONG> copier = {args, LONG ? strip % args.heads : strip,
                                           LONG ? strip / args.heads * SLOTS : 0};
    const int query = copier.first_query + copier.first_row;

    /* The bias is loaded first, or it would have to wait behind the copies of the rows. */
    float addends[SLOTS / 2];
    if (!LONG)
        load_addends(addends, args, copier.head, query, 0);
    await_previous_kernel();

    /* Slots are looked up a step before their rows are fetched. */
    int window_ahead = first, key_ahead = 0;
    auto look_ahead = [&] {
        return window_ahead < end ? copier.look_up(window_ahead * window_rows, key_ahead) : EMPTY;
    };
    fv_slot slot_ahead = look_ahead();
    auto fetch_ahead = [&](int stage) {
        if (window_ahead < end)
            copier.fetch(shared + stage * L::STAGE_BYTES, slot_ahead);
        cp_async_commit();
        key_ahead = LONG && key_ahead + SLOTS < args.size ? key_ahead + SLOTS : 0;
        window_ahead += !key_ahead;
        slot_ahead = look_ahead();
    };
#pragma unroll 1
    for (int stage = 0; stage < stages; stage++)
        fetch_ahead(stage);

    const float unscale = 1 / args.scale;
    auto unscale_addends = [&] {
#pragma unroll
        for (float &addend : addends) {
            asm volatile("" : "+f"(addend)::"memory"); /* waits for the load only now */
            addend *= unscale;
        }
    };
    if (!LONG)
        unscale_addends();

    int current = 0;
    for (int window = first; window < end; window++) {
        float acc[D / 2] = {}, offset[2] = {FLT_MAX, FLT_MAX}, sum[2] = {};
        uint8_t *stage;
#pragma unroll 1
        for (int key = 0; key < (LONG ? args.size : 1); key += SLOTS, current ^= stages - 1) {
            if (window > first || key) { /* refills the last step's stage */
                __syncthreads();
                fetch_ahead(current ^ (stages - 1));
            }
            if (LONG) {
                load_addends(addends, args, copier.head, query, key);
                unscale_addends();
            }
            stages > 1 ? cp_async_wait<1>() : cp_async_wait<0>();
            stage = shared + current * L::STAGE_BYTES;

            /* Starting from the addends saves adding them, but the tensor cores truncate their sums, which
             * would show in fp32. */
            constexpr bool EXACT = std::is_same_v<T, float>;
            float scores[SLOTS / 2];
#pragma unroll
            for (int i = 0; i < SLOTS / 2; i++)
                scores[i] = EXACT ? 0 : addends[i];
            add_qk<T, D>(scores, shared_address(stage) + copier.first_row * L::PITCH,
                         shared_address(stage) + L::KEYS_AT);
#pragma unroll
            for (int i = 0; EXACT && i < SLOTS / 2; i++)
                scores[i] += addends[i];

            const fv_slot *slots = reinterpret_cast<const fv_slot *>(stage + L::SLOTS_AT);
            if (args.slots)
                mask(scores, slots, args.size - key, slots + SLOTS + copier.first_row, args.size - query,
                     FV_GROUP_MASK * unscale);
            exponentiate<LONG>(scores, args.scale * LOG2_E, offset, sum, acc);
            add_pv<T, D>(acc, scores, stage + L::VALUES_AT);
        }
        copier.write(stage, acc, sum);
    }
}

/* The strips lie end to end, and each thread block takes an equal stretch of their windows. */
template <typename T, int D, bool LONG>
__global__ __launch_bounds__(THREADS, WindowLayout<T, D, LONG>::BLOCKS) void windows_kernel(
    const __grid_constant__ fv_window_args args, int window_rows, int stages, int strips)
{
    if (args.live || !args.constant_bias) /* otherwise attend() waits, after it has loaded the bias */
        await_previous_kernel();
    const int windows = args.live ? min(*args.live, args.count) : args.count;
    const uint64_t all = (uint64_t)strips * windows, start = all * blockIdx.x / gridDim.x;
    int left = all * (blockIdx.x + 1) / gridDim.x - start;
    if (!left)
        return await_previous_kernel();
    for (int strip = start / windows, first = start % windows; left > 0; strip++, first = 0) {
        attend<T, D, LONG>(args, window_rows, stages, strip, first, min(first + left, windows));
        left -= windows - first;
        __syncthreads();
    }
}

template <typename T, int D, bool LONG>
void launch_windows(fv_stream *s, const fv_window_args &args, int window_rows)
{
    using L = WindowLayout<T, D, LONG>;
    static_assert(L::STAGE_BYTES + FV_RESERVED_SHARED_BYTES <= FV_LEAST_SHARED_BYTES);
    /* A second thread block hides more latency than a second stage does. */
    const fv_gpu_shape *gpu = &s->cuda->shape;
    const int stages = fv_blocks_that_fit(gpu, L::MOST_STAGES * L::STAGE_BYTES) >= 2 ? L::MOST_STAGES : 1;
    const int strips = args.heads * FV_DIV_UP(args.size, SLOTS),
              room =
                  gpu->multiprocessors * FV_MIN(L::BLOCKS, fv_blocks_that_fit(gpu, stages * L::STAGE_BYTES));
    /* With equally many thread blocks to each strip, none changes heads, and all heads of a row are read at
     * about the same time. That is worth leaving up to an eighth of the device idle, or a sixteenth in fp32,
     * which is bound by arithmetic. */
    constexpr int SPARE = sizeof(T) == 2 ? 8 : 16;
    const int blocks = room % strips < room / SPARE ? room - room % strips : room;
    launch(s, "window attention", windows_kernel<T, D, LONG>,
           {FV_MIN(blocks, (int64_t)strips * args.count), THREADS, (size_t)stages * L::STAGE_BYTES}, args,
           window_rows, stages, strips);
}

template <typename T, int D>
auto launcher_for(int size)
{
    return size > SLOTS ? launch_windows<T, D, true> : launch_windows<T, D, false>;
}

/* PyTorch's [windows][heads][size][head_dim] arrives as one window of very many heads. A thread block should
 * keep to one bias, so this recovers the windows. Returns how many rows apart windows lie. */
int regroup_heads(fv_window_args &args)
{
    const int heads = args.bias ? args.bias_heads : 1;
    bool stacked = !args.slots && !args.live && args.count == 1 && args.heads % heads == 0 &&
                   args.heads <= INT_MAX / FV_MASK_GROUPS / args.size;
    for (const fv_heads *of : {&args.q, &args.k, &args.v, &args.out})
        stacked = stacked && of->head_stride == args.size * of->row_stride;
    if (!stacked)
        return args.size;
    args.count = args.heads / heads;
    args.heads = heads;
    return heads * args.size;
}

} // namespace

void fv_cuda_window_attention(fv_stream *s, const fv_window_args *call)
{
    constexpr int WIDEST = 128;
    static_assert(FV_MAX_HEAD_DIM <= WIDEST, "add a compiled width for the wider heads to the choice below");
    fv_window_args args = *call;
    const int window_rows = regroup_heads(args), d = args.head_dim;
    if (args.count)
        with_type(s->cuda->base.activations, [&](auto t) {
            using T = decltype(t);
            (d <= 32   ? launcher_for<T, 32>
             : d <= 64 ? launcher_for<T, 64>
             : d <= 80 ? launcher_for<T, 80>
                       : launcher_for<T, WIDEST>)(args.size)(s, args, window_rows);
        });
}
