/* Our GEMMs' epilogues, which take a tile of results from shared memory to the output.
 *
 * Each lane has eight columns of four adjacent rows. So a warp takes 16 rows at a time of a tile of 64
 * features, and eight rows of this one of 128:
 *
 *     columns      0-7       8-15     ...   120-127
 *     rows 0-3   lane 0    lane 1     ...   lane 15
 *     rows 4-7   lane 16   lane 17    ...   lane 31
 *
 * An epilogue has two methods. prefetch() loads whatever else those rows need from device memory, and is
 * called early to hide the latency. write() gets that and the products, and stores the results. */
#pragma once

#include "kernels/cuda/linear/epilogue.cuh"
#include "kernels/cuda/linear/gemm_terms.cuh"
#include "kernels/cuda/primitives/warp.cuh"

constexpr int LANE_ROWS = 4;

/* A lane's share of the output: eight columns from `col` on, in LANE_ROWS rows from `row` on. Only the first
 * `count` of those rows exist, and that may be zero or negative. */
struct Place {
    int row, col, count;
};

template <typename T>
DEVICE uint4 *bits_at(const fv_matrix &m, Place at, int i)
{
    return reinterpret_cast<uint4 *>(row_of<T>(m, at.row) + at.col) + i * (unsigned)(m.stride / 8);
}

/* A predicated store. With `if`, the compiler would move the arithmetic for the value into the branch, and
 * the work on different rows would no longer overlap. */
DEVICE void store_if(bool exists, uint4 *to, uint4 bits)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2,%3,%4,%5}; }" ::"r"((int)exists),
        "l"(to), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w));
}

DEVICE void store_if(bool exists, uint2 *to, uint2 bits)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2,%3}; }" ::"r"((int)exists),
        "l"(to), "r"(bits.x), "r"(bits.y));
}

template <typename T, fv_activation KIND>
struct ActivationEpilogue {
    struct Prefetched {
    };
    const fv_linear_args &call;

    __device__ ActivationEpilogue(const fv_gemm_args &args, int) : call(args.call)
    {
    }

    __device__ Prefetched prefetch(Place) const
    {
        return {};
    }

    __device__ __forceinline__ void write(Place at, uint4 (&bits)[LANE_ROWS], Prefetched) const
    {
#pragma unroll
        for (uint4 &b : bits) {
            if constexpr (KIND == FV_SWIGLU) {
                const float4 x = apply_swiglu<T>(unpack_float8<T>(b));
                b = {pack_pair<T>(x.x, x.y), pack_pair<T>(x.z, x.w)};
            } else if constexpr (KIND != FV_IDENTITY) {
                b = pack_float8<T>(activate<T, KIND>(unpack_float8<T>(b)));
            }
        }
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++) {
            if constexpr (KIND == FV_SWIGLU)
                store_if(i < at.count,
                         reinterpret_cast<uint2 *>(bits_at<T>(call.out, {at.row, at.col / 2}, i)),
                         {bits[i].x, bits[i].y});
            else
                store_if(i < at.count, bits_at<T>(call.out, at, i), bits[i]);
        }
    }
};

template <typename T>
struct RopeEpilogue {
    struct Prefetched {
        Float8 cos_sin[LANE_ROWS];
    };
    const fv_linear_args &call;
    const float *cos_sin; /* of this lane's column, in row 0 */
    bool has_rope;

    __device__ RopeEpilogue(const fv_gemm_args &args, int col)
        : call(args.call), cos_sin(cos_sin_at(call.rope, 0, col)), has_rope(col < call.rope.cols)
    {
    }

    /* A row that does not exist loads row 0's angles, which needs no branch. */
    __device__ __forceinline__ Prefetched prefetch(Place at) const
    {
        Prefetched fetched;
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++)
            fetched.cos_sin[i] = load_float8(cos_sin + (i < at.count ? at.row + i : 0u) * call.rope.head_dim);
        return fetched;
    }

    __device__ __forceinline__ void write(Place at, uint4 (&bits)[LANE_ROWS], const Prefetched &fetched) const
    {
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++) {
            const uint4 with_rope = pack_float8<T>(apply_rope(unpack_float8<T>(bits[i]), fetched.cos_sin[i]));
            store_if(i < at.count, bits_at<T>(call.out, at, i), has_rope ? with_rope : bits[i]);
        }
    }
};

/* Sums each of eight values over eight lanes, and leaves sum i in lane i: 7 shuffles in place of 24. */
DEVICE float reduce_scatter(float (&values)[8])
{
#pragma unroll
    for (int half = 4; half; half /= 2) {
        const bool upper = threadIdx.x & half;
#pragma unroll
        for (int i = 0; i < half; i++)
            values[i] = (upper ? values[i + half] : values[i]) +
                        __shfl_xor_sync(ALL_LANES, upper ? values[i] : values[i + half], half);
    }
    return values[0];
}

/* Writes the residual stream, or adds to it, and begins the next layer's norm if `norm_out` asks for that. */
template <typename T>
struct ResidualEpilogue {
    struct Prefetched {
        uint4 residual[LANE_ROWS];
    };
    const fv_linear_args &call;
    const fv_partial_norm &norm_out;
    const Float8 gain;

    __device__ ResidualEpilogue(const fv_gemm_args &args, int col)
        : call(args.call), norm_out(args.norm_out),
          gain(norm_out.data && col < call.out.cols ? load_float8(norm_out.gain + col) : Float8{})
    {
    }

    __device__ __forceinline__ Prefetched prefetch(Place at) const
    {
        Prefetched fetched;
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++)
            fetched.residual[i] = call.accumulate && i < at.count ? *bits_at<T>(call.out, at, i) : uint4{};
        return fetched;
    }

    __device__ __forceinline__ void write(Place at, uint4 (&bits)[LANE_ROWS], const Prefetched &fetched) const
    {
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++) {
            const uint4 a = bits[i], b = fetched.residual[i];
            bits[i] = {add_pair<T>(a.x, b.x), add_pair<T>(a.y, b.y), add_pair<T>(a.z, b.z),
                       add_pair<T>(a.w, b.w)};
            store_if(i < at.count, bits_at<T>(call.out, at, i), bits[i]);
        }
        if (!norm_out.data)
            return;

        /* Eight lanes cover one chunk of columns, and between them produce two moments for each of four rows.
         * Lane j of the eight ends up with moment j % 2 of row j / 2. */
        static_assert(2 * LANE_ROWS == 8 && FV_MOMENT_COLS == 8 * 8);
        const fv_matrix gained = {norm_out.data, call.out.dtype, call.out.rows, call.out.cols,
                                  (unsigned)call.out.cols};
        float moments[2 * LANE_ROWS];
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++) {
            const Float8 x = unpack_float8<T>(bits[i]);
            store_if(i < at.count, bits_at<T>(gained, at, i), pack_float8<T>(times(x, gain)));
            const float2 own = add_moments({}, x);
            moments[2 * i] = own.x;
            moments[2 * i + 1] = own.y;
        }
        const float moment = reduce_scatter(moments);
        const int i = threadIdx.x % 8 / 2;
        if (i < at.count)
            norm_out.moments[((size_t)((unsigned)at.col / FV_MOMENT_COLS) * call.out.rows + at.row + i) * 2 +
                             threadIdx.x % 2] = moment;
    }
};

/* ---- Writing a tile ---- */

/* Starts bringing part of a row of the residual into the L2 cache, well before the epilogue needs it. */
DEVICE void prefetch_residual(const fv_linear_args &call, int row, int first, int cols)
{
    for (int col = first; call.accumulate && col < min(first + cols, call.out.cols); col += 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(row_of<f16>(call.out, row) + col));
}

/* Completed products in shared memory, as 16-bit numbers. */
struct Results {
    const uint8_t *data;
    int row, feature; /* where they start in the output */
    int rows, features;
};

template <typename Epilogue, int FEATURES, int PITCH, typename Wait>
DEVICE void run_epilogue(const fv_gemm_args &args, Results tile, int warp, int warps, Wait wait)
{
    constexpr int ROW_LANES = FEATURES / 8, WARP_ROWS = 32 / ROW_LANES * LANE_ROWS;
    const int lane = threadIdx.x % 32, col = tile.feature + lane % ROW_LANES * 8,
              offset = lane / ROW_LANES * LANE_ROWS;
    const int height = min(tile.rows, args.call.out.rows - tile.row), gap = warps * WARP_ROWS;
    const int rows = col < min(tile.feature + tile.features, args.weights.rows) ? height : 0;
    auto place = [&](int first) { return Place{tile.row + first + offset, col, rows - first - offset}; };

    const Epilogue epilogue(args, col);
    auto fetched = epilogue.prefetch(place(warp * WARP_ROWS)),
         next = epilogue.prefetch(place(warp * WARP_ROWS + gap));
    wait();
#pragma unroll 1
    for (int first = warp * WARP_ROWS; first < height; first += gap) {
        const uint8_t *from = tile.data + (first + offset) * PITCH + lane % ROW_LANES * 16;
        uint4 bits[LANE_ROWS];
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++)
            bits[i] = *reinterpret_cast<const uint4 *>(from + i * PITCH);
        epilogue.write(place(first), bits, fetched);
        fetched = next;
        next = epilogue.prefetch(place(first + 2 * gap));
    }
}

/* Writes out this warp's share of a tile whose rows are FEATURES wide and PITCH bytes apart. `warp` counts
 * among the `warps` that share it. wait() returns once the tile may be read. */
template <typename T, int FEATURES, int PITCH, typename Wait>
DEVICE void write_results(const fv_gemm_args &args, Results tile, int warp, int warps, Wait wait)
{
#define RUN(...) return run_epilogue<__VA_ARGS__, FEATURES, PITCH>(args, tile, warp, warps, wait)
    if (args.call.rope.cos_sin && tile.feature < args.call.rope.cols)
        RUN(RopeEpilogue<T>);
    switch (args.activation) {
    case FV_IDENTITY:
        if (args.call.accumulate || args.norm_out.data)
            RUN(ResidualEpilogue<T>);
        RUN(ActivationEpilogue<T, FV_IDENTITY>);
    case FV_GELU_ERF:
        if constexpr (!is_bf16<T>)
            RUN(ActivationEpilogue<T, FV_GELU_ERF>);
        [[fallthrough]]; /* bf16 cannot tell the two forms apart */
    case FV_GELU_TANH: RUN(ActivationEpilogue<T, FV_GELU_TANH>);
    case FV_GELU_QUICK: RUN(ActivationEpilogue<T, FV_GELU_QUICK>);
    case FV_SWIGLU: RUN(ActivationEpilogue<T, FV_SWIGLU>);
    }
#undef RUN
}
