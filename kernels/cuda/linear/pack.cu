/* Packing a layer's weights, with a warp for each output, and expanding NVFP4 weights. */
#include "kernels/cuda/linear/pack.h"
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/minifloat.h"

/* E2M1's two exponent bits and one fraction bit become the lowest exponent bits and the highest fraction bit
 * of a float. That gives the value over 2^126, even for the subnormal code. */
DEVICE float e2m1_value(uint32_t code)
{
    return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126f;
}

DEVICE float e4m3_value(uint8_t code)
{
    return __half2float(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3));
}

/* One output's weights, as the checkpoint has them. */
struct SourceRow {
    const fv_linear_spec &spec;
    const fv_weight_rows *tensor = spec.slices;
    size_t row, blocks = FV_DIV_UP(spec.inputs, FV_NVFP4_BLOCK);

    __device__ SourceRow(const fv_linear_spec &of, int stacked) : spec(of), row(stacked)
    {
        for (; row >= tensor->rows; tensor++)
            row -= tensor->rows;
    }

    template <typename T>
    __device__ T at(int col) const
    {
        return static_cast<const T *>(tensor->data)[row * spec.inputs + col];
    }

    __device__ uint32_t code(int col) const
    {
        const uint8_t pair =
            static_cast<const uint8_t *>(tensor->data)[(row * blocks * FV_NVFP4_BLOCK + col) / 2];
        return col < spec.inputs ? pair >> col % 2 * 4 & 15 : 0;
    }

    __device__ uint8_t block_scale(int block) const
    {
        return static_cast<const uint8_t *>(tensor->scales)[row * blocks + block];
    }

    /* FP8 and INT8 never need this: their codes are copied as they are, and their norms are never fused. */
    __device__ float value(int col) const
    {
        if (spec.format == FV_WEIGHTS_NVFP4)
            return e2m1_value(code(col)) * e4m3_value(block_scale(col / FV_NVFP4_BLOCK)) *
                   tensor->tensor_scale;
        return tensor->dtype == FV_F32   ? at<float>(col)
               : tensor->dtype == FV_F16 ? float(at<f16>(col))
                                         : float(at<bf16>(col));
    }
};

DEVICE void copy_nvfp4(const fv_nvfp4_weights &to, size_t row, const SourceRow &from, float scale)
{
    const int lane = threadIdx.x % 32, bytes = to.blocks * FV_NVFP4_BLOCK / 2;
    for (int i = lane; i < bytes; i += 32)
        to.codes[row * bytes + i] = from.code(2 * i) | from.code(2 * i + 1) << 4;
    for (int i = lane; i < to.blocks; i += 32)
        to.block_scales[row * to.blocks + i] = from.block_scale(i);
    if (lane == 0)
        to.row_scales[row] = scale * from.tensor->tensor_scale;
}

/* For a fused norm, this also finds the two products that do not depend on the input: w . gain, and w . bias,
 * which goes into the layer's bias. gemm_args.h has the formula. */
template <typename T>
static __global__ void pack_kernel(const __grid_constant__ fv_pack_args args)
{
    await_previous_kernel();
    const fv_linear_spec &spec = args.spec;
    const int row = warp_row(), lane = threadIdx.x % 32;
    if (row >= spec.outputs) /* padding stays zero */
        return;
    const int stacked = spec.order ? spec.order[row] : row;
    const SourceRow source(spec, stacked);

    const float scale = spec.scale ? spec.scale[stacked] : 1, weight_scale = scale * args.gain_factor;
    float sum = 0, offset = 0;
    for (int col = lane; spec.norm.kind != FV_NORM_NONE && col < spec.inputs; col += 32) {
        sum = fmaf(float(T(weight_scale * source.value(col))), spec.norm.gain[col], sum);
        offset = fmaf(source.value(col), spec.norm.bias[col], offset);
    }
    sum = lanes_sum(sum);
    if (lane == 0 && args.gain_weight_sums)
        args.gain_weight_sums[row] = sum;

    uint8_t *to = static_cast<uint8_t *>(args.weights.data) + row * args.weights.pitch;
    if (spec.format == FV_WEIGHTS_NVFP4) {
        copy_nvfp4(args.nvfp4, row, source, weight_scale);
    } else if (args.weights.scales) {
        const int stored = spec.format == FV_WEIGHTS_INT8 ? args.weights.row_bytes : spec.inputs;
        for (int col = lane; col < stored; col += 32)
            to[col] = static_cast<const uint8_t *>(source.tensor->data)[source.row * stored + col];
        if (lane == 0)
            args.weights.scales[row] = scale * static_cast<const float *>(source.tensor->scales)[source.row];
    } else {
        for (int col = lane; col < spec.inputs; col += 32)
            reinterpret_cast<T *>(to)[col] = T(weight_scale * source.value(col));
    }

    const float bias = scale * (lanes_sum(offset) + (spec.bias ? spec.bias[stacked] : 0));
    if (lane == 0 && args.bias_dtype == FV_F32)
        static_cast<float *>(args.bias)[row] = bias;
    else if (lane == 0)
        static_cast<T *>(args.bias)[row] = T(bias);
}

void fv_cuda_pack(fv_stream *s, const fv_pack_args *args)
{
    with_type(s->cuda->base.activations, [&](auto t) {
        launch(s, "packing weights", pack_kernel<decltype(t)>, warp_per_row(args->spec.outputs), *args);
    });
}

constexpr int EXPAND_THREADS = 128, EXPAND_ROWS = 4; /* a thread takes 8 columns of each of these rows */

template <typename T>
static __global__ void expand_kernel(const fv_nvfp4_weights from, const fv_operand to)
{
    const int unit = blockIdx.y * EXPAND_THREADS + threadIdx.x, first = blockIdx.x * EXPAND_ROWS;
    const bool exists = unit * 8 * sizeof(T) < to.row_bytes;

    /* The packed weights never change, so only the scratch has to be waited for. */
    Float8 weights[EXPAND_ROWS];
    if (exists) {
#pragma unroll
        for (int i = 0; i < EXPAND_ROWS; i++) {
            const size_t at = (size_t)(first + i) * from.blocks * 2 + unit;
            const uint32_t codes = reinterpret_cast<const uint32_t *>(from.codes)[at];
            const float scale = e4m3_value(from.block_scales[at / 2]) * from.row_scales[first + i];
#pragma unroll
            for (int j = 0; j < 8; j++)
                weights[i].v[j] = e2m1_value(codes >> 4 * j) * scale;
        }
    }
    await_previous_kernel();
#pragma unroll
    for (int i = 0; exists && i < EXPAND_ROWS; i++)
        store_float8(reinterpret_cast<T *>(static_cast<char *>(to.data) + (first + i) * to.pitch) + 8 * unit,
                     weights[i]);
}

void fv_cuda_expand_nvfp4(fv_stream *s, const fv_nvfp4_weights *from, const fv_operand *to)
{
    static_assert(FV_COLUMN_MULTIPLE % EXPAND_ROWS == 0);
    with_type(s->cuda->base.activations, [&](auto t) {
        launch(s, "expanding weights", expand_kernel<decltype(t)>,
               {dim3(to->rows / EXPAND_ROWS, FV_DIV_UP(2 * from->blocks, EXPAND_THREADS)), EXPAND_THREADS},
               *from, *to);
    });
}
