/* One pass, a warp to each row, for all that cuBLASLt's epilogues lack. */
#include "kernels/cuda/linear/epilogue.cuh"

template <typename T>
DEVICE Octet product_at(const fv_finish_args &args, int row, int col)
{
    Octet x = load_octet(row_of<T>(args.product, row) + col);
    if (args.row_scales) {
        const Octet gain = load_octet(args.feature_scales + col), bias = load_octet(args.bias + col);
#pragma unroll
        for (int i = 0; i < 8; i++)
            x.v[i] = fmaf(x.v[i] * gain.v[i], args.row_scales[row], bias.v[i]);
    } else if (args.bias) {
        x = plus(x, args.bias + col);
    }
    return x;
}

template <typename T>
DEVICE Octet activated_at(const fv_finish_args &args, int row, int col)
{
    const Octet x = product_at<T>(args, row, args.activation == FV_SWIGLU ? 2 * col : col);
    switch (args.activation) {
    case FV_GELU_ERF: return activate<T, FV_GELU_ERF>(x);
    case FV_GELU_TANH: return activate<T, FV_GELU_TANH>(x);
    case FV_GELU_QUICK: return activate<T, FV_GELU_QUICK>(x);
    case FV_SWIGLU: {
        const float4 a = gate<T>(x), b = gate<T>(product_at<T>(args, row, 2 * col + 8));
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
    default: return x;
    }
}

template <typename T>
static __global__ void finish_kernel(const __grid_constant__ fv_finish_args args, int cols)
{
    await_previous_kernel();
    const fv_linear_args &call = args.call;
    const int row = warp_row();
    if (row >= call.out.rows)
        return;
    FOR_LANE_OCTETS(col, cols)
    {
        T *to = row_of<T>(call.out, row) + col;
        Octet x = activated_at<T>(args, row, col);
        if (call.rope.cos_sin && col < call.rope.cols)
            x = rotate(x, load_octet(turns_at(call.rope, row, col)));
        if (args.bias && call.accumulate)
            x = plus(x, to);
        store_octet(to, x);
    }
}

void fv_cuda_finish(fv_stream *s, const fv_finish_args *args)
{
    const fv_linear_args &call = args->call;
    const bool everywhere = args->bias || args->activation != FV_IDENTITY;
    if (everywhere || call.rope.cos_sin)
        with_type(call.out.dtype, [&](auto t) {
            launch(s, "finishing a layer", finish_kernel<decltype(t)>, warp_per_row(call.out.rows), *args,
                   everywhere ? call.out.cols : call.rope.cols);
        });
}
