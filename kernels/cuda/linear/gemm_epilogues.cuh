/* The last stage of the Hopper GEMM: from a tile of products in shared memory to the output.
 *
 * Sixteen lanes span a row of the tile, an octet each, and work on a few adjacent rows at once. An ending
 * reads what it needs from memory for those rows well before it gets their products to write. */
#pragma once

#include "kernels/cuda/linear/epilogue.cuh"

constexpr int AT_ONCE = 4;

/* A lane's octets: a column of the output, from one row on. The first `count` exist. */
struct Place {
    int row, col, count;
};

template <typename T>
DEVICE uint4 *octet_at(const fv_matrix &m, Place at, int i)
{
    return reinterpret_cast<uint4 *>(row_of<T>(m, at.row) + at.col) + i * (unsigned)(m.stride / 8);
}

/* An `if` would become a branch with the value's arithmetic inside it, and the rows would not overlap. */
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
struct Activate {
    struct Extra {
    };
    const fv_linear_args &call;

    __device__ Activate(const fv_gemm_args &args, int) : call(args.call)
    {
    }

    __device__ Extra read(Place) const
    {
        return {};
    }

    __device__ __forceinline__ void write(Place at, uint4 (&bits)[AT_ONCE], Extra) const
    {
#pragma unroll
        for (uint4 &b : bits) {
            if constexpr (KIND == FV_SWIGLU) {
                const float4 x = gate<T>(unpack_octet<T>(b));
                b = {pack_pair<T>(x.x, x.y), pack_pair<T>(x.z, x.w)};
            } else if constexpr (KIND != FV_IDENTITY) {
                b = pack_octet<T>(activate<T, KIND>(unpack_octet<T>(b)));
            }
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if constexpr (KIND == FV_SWIGLU)
                store_if(i < at.count,
                         reinterpret_cast<uint2 *>(octet_at<T>(call.out, {at.row, at.col / 2}, i)),
                         {bits[i].x, bits[i].y});
            else
                store_if(i < at.count, octet_at<T>(call.out, at, i), bits[i]);
        }
    }
};

template <typename T>
struct Rotate {
    struct Extra {
        Octet cos_sin[AT_ONCE];
    };
    const fv_linear_args &call;
    const float *cos_sin; /* of this lane's column, in row 0 */
    bool rotated;

    __device__ Rotate(const fv_gemm_args &args, int col)
        : call(args.call), cos_sin(turns_at(call.rope, 0, col)), rotated(col < call.rope.cols)
    {
    }

    /* Any row's turns will do for a row that does not exist. */
    __device__ __forceinline__ Extra read(Place at) const
    {
        Extra extra;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            extra.cos_sin[i] = load_octet(cos_sin + (i < at.count ? at.row + i : 0u) * call.rope.head_dim);
        return extra;
    }

    __device__ __forceinline__ void write(Place at, uint4 (&bits)[AT_ONCE], const Extra &extra) const
    {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const uint4 turned = pack_octet<T>(rotate(unpack_octet<T>(bits[i]), extra.cos_sin[i]));
            store_if(i < at.count, octet_at<T>(call.out, at, i), rotated ? turned : bits[i]);
        }
    }
};

/* Sums each of eight values over eight lanes, and leaves sum i in lane i: 7 shuffles in place of 24. */
DEVICE float sum_and_scatter(float (&values)[8])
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

/* Writes the residual stream, or adds to it, and begins its reader's norm. */
template <typename T>
struct Accumulate {
    struct Extra {
        uint4 before[AT_ONCE];
    };
    const fv_linear_args &call;
    const fv_half_normed &normed;
    const Octet gain;

    __device__ Accumulate(const fv_gemm_args &args, int col)
        : call(args.call), normed(args.for_reader),
          gain(normed.data && col < call.out.cols ? load_octet(normed.gain + col) : Octet{})
    {
    }

    __device__ __forceinline__ Extra read(Place at) const
    {
        Extra extra;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            extra.before[i] = call.accumulate && i < at.count ? *octet_at<T>(call.out, at, i) : uint4{};
        return extra;
    }

    __device__ __forceinline__ void write(Place at, uint4 (&bits)[AT_ONCE], const Extra &extra) const
    {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const uint4 a = bits[i], b = extra.before[i];
            bits[i] = {add_pair<T>(a.x, b.x), add_pair<T>(a.y, b.y), add_pair<T>(a.z, b.z),
                       add_pair<T>(a.w, b.w)};
            store_if(i < at.count, octet_at<T>(call.out, at, i), bits[i]);
        }
        if (!normed.data)
            return;

        static_assert(2 * AT_ONCE == 8 && FV_MOMENT_SPAN == 8 * 8);
        const fv_matrix gained = {normed.data, call.out.dtype, call.out.rows, call.out.cols,
                                  (unsigned)call.out.cols};
        float moments[2 * AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const Octet x = unpack_octet<T>(bits[i]);
            store_if(i < at.count, octet_at<T>(gained, at, i), pack_octet<T>(times(x, gain)));
            const float2 own = add_moments({}, x);
            moments[2 * i] = own.x;
            moments[2 * i + 1] = own.y;
        }
        const float moment = sum_and_scatter(moments);
        const int i = threadIdx.x % 8 / 2;
        if (i < at.count)
            normed.moments[((size_t)(at.row + i) * normed.parts + (unsigned)at.col / FV_MOMENT_SPAN) * 2 +
                           threadIdx.x % 2] = moment;
    }
};
