/* Number types and addresses, for every kernel. */
#pragma once

#include <cfloat>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <type_traits>

#include "kernels/backend.h"

#define DEVICE static __device__ __forceinline__

using f16 = __half;
using bf16 = __nv_bfloat16;
using e4m3 = __nv_fp8_e4m3;

template <typename T>
constexpr bool is_bf16 = std::is_same_v<T, bf16>;

/* The type in which tensor cores sum the products of two In. */
template <typename In>
using SumOf = std::conditional_t<std::is_same_v<In, int8_t>, int32_t, float>;

/* ---- Addresses ---- */

template <typename T>
DEVICE T *row_of(const fv_matrix &m, int row)
{
    return static_cast<T *>(m.data) + (size_t)row * m.stride;
}

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* ---- Two 16-bit numbers in one register. The first column is in the low half. ---- */

template <typename T>
DEVICE uint32_t pack_pair(float low, float high)
{
    uint32_t pair;
    if constexpr (is_bf16<T>)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <typename T>
DEVICE float2 unpack_pair(uint32_t pair)
{
    if constexpr (is_bf16<T>)
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    else
        return __half22float2(*reinterpret_cast<const __half2 *>(&pair));
}

template <typename T>
DEVICE uint32_t add_pair(uint32_t a, uint32_t b)
{
    using Pair = std::conditional_t<is_bf16<T>, __nv_bfloat162, __half2>;
    const Pair sum = __hadd2(reinterpret_cast<Pair &>(a), reinterpret_cast<Pair &>(b));
    return reinterpret_cast<const uint32_t &>(sum);
}

/* ---- Floats ---- */

constexpr float LOG2_E = 1.4426950408889634f;

DEVICE float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* The largest magnitude among `largest` and `values`. NaNs are ignored. */
template <int N>
DEVICE float largest_of(float largest, const float (&values)[N])
{
#pragma unroll
    for (float v : values)
        largest = fmaxf(largest, fabsf(v));
    return largest;
}
