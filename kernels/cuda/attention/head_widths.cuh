/* The widths of head that the tensor-core attention kernels are compiled for. A narrower head runs at the
 * next of them, padded with zeros. */
#pragma once

#include "kernels/cuda/runtime/launch.cuh"

/* Calls `f` with a value of the heads' type, and the narrowest compiled width that holds them. */
template <typename F>
static void with_head_layout(const fv_attention_args &args, F f)
{
    constexpr int WIDEST = 128;
    static_assert(FV_MAX_HEAD_DIM <= WIDEST, "add a compiled width for the wider heads");
    with_16_bit_type(args.qkv.dtype, [&](auto t) {
        args.head_dim <= 64   ? f(t, std::integral_constant<int, 64>())
        : args.head_dim <= 72 ? f(t, std::integral_constant<int, 72>())
        : args.head_dim <= 80 ? f(t, std::integral_constant<int, 80>())
                              : f(t, std::integral_constant<int, WIDEST>());
    });
}
