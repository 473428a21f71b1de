/* Eight adjacent columns as floats, the unit in which threads read and write rows. In 16 bits they are one
 * 16-byte access. The name follows CUDA's float4, and has nothing to do with FP8. */
#pragma once

#include "kernels/cuda/primitives/types.cuh"

struct Float8 {
    float v[8];
};

template <typename T>
DEVICE Float8 unpack_float8(uint4 bits)
{
    const float2 a = unpack_pair<T>(bits.x), b = unpack_pair<T>(bits.y);
    const float2 c = unpack_pair<T>(bits.z), d = unpack_pair<T>(bits.w);
    return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

template <typename T>
DEVICE uint4 pack_float8(const Float8 &x)
{
    return {pack_pair<T>(x.v[0], x.v[1]), pack_pair<T>(x.v[2], x.v[3]), pack_pair<T>(x.v[4], x.v[5]),
            pack_pair<T>(x.v[6], x.v[7])};
}

template <typename T>
DEVICE Float8 load_float8(const T *from)
{
    if constexpr (std::is_same_v<T, float>) {
        const float4 a = reinterpret_cast<const float4 *>(from)[0],
                     b = reinterpret_cast<const float4 *>(from)[1];
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    } else {
        return unpack_float8<T>(*reinterpret_cast<const uint4 *>(from));
    }
}

template <typename T>
DEVICE Float8 plus(Float8 x, const T *from)
{
    const Float8 y = load_float8(from);
#pragma unroll
    for (int i = 0; i < 8; i++)
        x.v[i] += y.v[i];
    return x;
}

template <typename T>
DEVICE void store_float8(T *to, const Float8 &x)
{
    if constexpr (std::is_same_v<T, float>) {
        reinterpret_cast<float4 *>(to)[0] = {x.v[0], x.v[1], x.v[2], x.v[3]};
        reinterpret_cast<float4 *>(to)[1] = {x.v[4], x.v[5], x.v[6], x.v[7]};
    } else {
        *reinterpret_cast<uint4 *>(to) = pack_float8<T>(x);
    }
}

DEVICE uint2 pack_e4m3(const Float8 &x)
{
    auto pair = [&](int i) -> uint32_t {
        return __nv_cvt_float2_to_fp8x2({x.v[i], x.v[i + 1]}, __NV_SATFINITE, __NV_E4M3);
    };
    return {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16};
}

DEVICE Float8 times(Float8 x, const Float8 &factors)
{
#pragma unroll
    for (int i = 0; i < 8; i++)
        x.v[i] *= factors.v[i];
    return x;
}

/* `moments` is a running sum, and a running sum of squares. */
DEVICE float2 add_moments(float2 moments, const Float8 &x)
{
#pragma unroll
    for (float v : x.v)
        moments = {moments.x + v, fmaf(v, v, moments.y)};
    return moments;
}
