/* The activations and RoPE, for both our GEMMs' epilogues and the pass that follows cuBLASLt. */
#pragma once

#include "kernels/cuda/primitives/float8.cuh"

/* Returns x sigmoid(2 half). Each type gets the cheapest form whose error disappears in its rounding. */
template <typename T>
DEVICE float times_sigmoid(float x, float half)
{
    if constexpr (is_bf16<T>) {
        asm("tanh.approx.f32 %0, %0;" : "+f"(half));
        return fmaf(0.5f * x, half, 0.5f * x);
    } else if constexpr (std::is_same_v<T, f16>) {
        return __fdividef(x, 1 + fast_exp2(-2 * LOG2_E * half));
    } else {
        return x / (1 + expf(-2 * half));
    }
}

template <typename T, fv_activation KIND>
DEVICE Float8 activate(Float8 x)
{
#pragma unroll
    for (float &v : x.v) {
        if constexpr (KIND == FV_GELU_QUICK)
            v = times_sigmoid<T>(v, 0.851f * v);
        else if constexpr (KIND == FV_GELU_ERF && !is_bf16<T>)
            v *= 0.5f + 0.5f * erff(0.70710678f * v);
        else if constexpr (KIND == FV_GELU_ERF || KIND == FV_GELU_TANH)
            v = times_sigmoid<T>(v, v * fmaf(v * v, 0.0356774081f, 0.797884561f));
    }
    return x;
}

/* The columns alternate between gate and value, so eight of them give four results. */
template <typename T>
DEVICE float4 apply_swiglu(const Float8 &x)
{
    auto swiglu = [&](int i) { return times_sigmoid<T>(x.v[i], 0.5f * x.v[i]) * x.v[i + 1]; };
    return {swiglu(0), swiglu(2), swiglu(4), swiglu(6)};
}

DEVICE Float8 apply_rope(Float8 x, const Float8 &cos_sin)
{
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
        const float a = x.v[i], b = x.v[i + 1], cos = cos_sin.v[i], sin = cos_sin.v[i + 1];
        x.v[i] = fmaf(a, cos, -b * sin);
        x.v[i + 1] = fmaf(b, cos, a * sin);
    }
    return x;
}

DEVICE const float *cos_sin_at(const fv_rope &rope, int row, int col)
{
    return rope.cos_sin + (size_t)row * rope.head_dim + col % rope.head_dim;
}
