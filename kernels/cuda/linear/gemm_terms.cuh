/* What turns a GEMM's sum of products into a layer's result: two terms for its row, and two for its feature.
 *
 *                     a row's terms              a feature's terms     the result
 *     quantized       scale, unused              scale, bias           sum x both scales + bias
 *     a fused norm    1 / deviation, mean        w . gain, bias        see fv_partial_norm
 *     otherwise       1, 0                       0, bias               sum + bias */
#pragma once

#include "kernels/cuda/linear/gemm_args.h"
#include "kernels/cuda/primitives/types.cuh"

DEVICE float2 terms_of_row(const fv_gemm_args &args, int row)
{
    if (args.inputs.scales)
        return {args.inputs.scales[row], 0};
    if (args.norm == FV_NORM_NONE)
        return {1, 0};
    constexpr int IN_FLIGHT = 20; /* loads that are issued before the first is used */
    const float2 *chunks = reinterpret_cast<const float2 *>(args.norm_in.moments) + row;
    float sum = 0, squares = 0;
#pragma unroll 1
    for (int first = 0; first < args.norm_in.chunks; first += IN_FLIGHT) {
        float2 some[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            some[i] = first + i < args.norm_in.chunks ? chunks[(uint32_t)((first + i) * args.inputs.rows)]
                                                      : float2{};
#pragma unroll
        for (float2 chunk : some) {
            sum += chunk.x;
            squares += chunk.y;
        }
    }
    const float share = __fdividef(1, args.call.in.cols), mean = args.norm == FV_NORM_LAYER ? sum * share : 0;
    return {rsqrtf(fmaxf(fmaf(-mean, mean, squares * share), 0) + args.epsilon), mean};
}

/* A feature that does not exist gets zeros. */
DEVICE float2 terms_of_feature(const fv_gemm_args &args, int feature)
{
    const float *factors = args.norm == FV_NORM_LAYER ? args.gain_weight_sums : args.weights.scales;
    const bool exists = feature < args.weights.rows;
    return {exists && factors ? factors[feature] : 0, exists ? args.bias[feature] : 0};
}

/* `In` is the type of the operands. */
template <typename In>
DEVICE float complete(SumOf<In> sum, float2 row, float2 feature)
{
    return fmaf(sizeof(In) == 1 ? sum * feature.x : fmaf(-row.y, feature.x, sum), row.x, feature.y);
}
