/* The pass that follows cuBLASLt, with a warp for each row. */
#include "kernels/cuda/linear/epilogue.cuh"
#include "kernels/cuda/linear/epilogue_pass.h"
#include "kernels/cuda/runtime/launch.cuh"

template <typename T>
DEVICE Float8 product_at(const fv_epilogue_args &args, int row, int col)
{
    Float8 x = load_float8(row_of<T>(args.product, row) + col);
    if (args.row_scales) {
        const Float8 gain = load_float8(args.feature_scales + col), bias = load_float8(args.bias + col);
#pragma unroll
        for (int i = 0; i < 8; i++)
            x.v[i] = fmaf(x.v[i] * gain.v[i], args.row_scales[row], bias.v[i]);
    } else if (args.bias) {
        x = plus(x, args.bias + col);
    }
    return x;
}

template <typename T>
DEVICE Float8 activated_at(const fv_epilogue_args &args, int row, int col)
{
    const Float8 x = product_at<T>(args, row, args.activation == FV_SWIGLU ? 2 * col : col);
    switch (args.activation) {
    case FV_GELU_ERF: return activate<T, FV_GELU_ERF>(x);
    case FV_GELU_TANH: return activate<T, FV_GELU_TANH>(x);
    case FV_GELU_QUICK: return activate<T, FV_GELU_QUICK>(x);
    case FV_SWIGLU: {
        const float4 a = apply_swiglu<T>(x), b = apply_swiglu<T>(product_at<T>(args, row, 2 * col + 8));
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
    default: return x;
    }
}

template <typename T>
static __global__ void epilogue_kernel(const __grid_constant__ fv_epilogue_args args, int cols)
{
    await_previous_kernel();
    const fv_linear_args &call = args.call;
    const int row = warp_row();
    if (row >= call.out.rows)
        return;
    for (int col = lane_col(); col < cols; col += WARP_COLS) {
        T *to = row_of<T>(call.out, row) + col;
        Float8 x = activated_at<T>(args, row, col);
        if (call.rope.cos_sin && col < call.rope.cols)
            x = apply_rope(x, load_float8(cos_sin_at(call.rope, row, col)));
        if (args.bias && call.accumulate)
            x = plus(x, to);
        store_float8(to, x);
    }
}

void fv_cuda_epilogue_pass(fv_stream *s, const fv_epilogue_args *args)
{
    const fv_linear_args &call = args->call;
    const bool all_columns = args->bias || args->activation != FV_IDENTITY;
    if (all_columns || call.rope.cos_sin)
        with_type(call.out.dtype, [&](auto t) {
            launch(s, "epilogue", epilogue_kernel<decltype(t)>, warp_per_row(call.out.rows), *args,
                   all_columns ? call.out.cols : call.rope.cols);
        });
}
