/* The online softmax of both tensor-core attention kernels.
 *
 * A warp holds 16 rows of scores the way mma.sync and wgmma leave them: register i of a lane is row
 * lane / 4 + 8 (i / 2 % 2), column 8 (i / 4) + 2 (lane % 4) + i % 2. Packed in pairs, the same order is the
 * left operand of the next product.
 *
 * Softmax may subtract any number from a row; the maximum is only a way to avoid overflow. So after the first
 * block we keep the number we have, and look at the sums, which are needed anyway, to see if it still does.
 * That saves finding maxima and rescaling the output, a third of the arithmetic. */
#pragma once

#include "kernels/cuda/primitives/float8.cuh"

/* For a block of which only the first `keys` columns exist. */
template <int N>
DEVICE void mask_scores(float (&scores)[N], int keys)
{
    const int mine = keys - threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < N; i++)
        scores[i] = i / 4 * 8 + i % 2 < mine ? scores[i] : -INFINITY;
}

template <typename T>
struct Softmax {
    /* Weights this large still fit T, and leave the fp32 output room to accumulate. */
    static constexpr float SAFE_SUM = is_bf16<T> ? 0x1p40f : 0x1p15f;

    float scale;                            /* times log2(e) */
    float offset[2] = {INFINITY, INFINITY}; /* minus the scaled maximum of some of the row's scores */
    float sum[2] = {0, 0};                  /* of this lane's weights */

    template <int N>
    __device__ __forceinline__ float2 exponentiate(const float (&scores)[N], uint32_t (&weights)[N / 2]) const
    {
        float part[2][2];
#pragma unroll
        for (int i = 0; i < N; i += 2) {
            const int row = i / 2 % 2;
            float w[2];
#pragma unroll
            for (int j = 0; j < 2; j++) {
                w[j] = fast_exp2(fmaf(scores[i + j], scale, offset[row]));
                part[row][j] = i < 4 ? w[j] : part[row][j] + w[j];
            }
            weights[i / 2] = pack_pair<T>(w[0], w[1]);
        }
        return {part[0][0] + part[0][1], part[1][0] + part[1][1]};
    }

    /* Moves the offset to cover these scores, and returns what earlier results must be multiplied by. */
    template <int N>
    __device__ __forceinline__ float2 follow_maximum(const float (&scores)[N])
    {
        float top[2] = {-INFINITY, -INFINITY}, shrink[2];
#pragma unroll
        for (int i = 0; i < N; i++)
            top[i / 2 % 2] = fmaxf(top[i / 2 % 2], scores[i]);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            top[row] = fmaxf(top[row], __shfl_xor_sync(ALL_LANES, top[row], 1));
            top[row] = fmaxf(top[row], __shfl_xor_sync(ALL_LANES, top[row], 2));
            const float moved = fminf(offset[row], -top[row] * scale);
            shrink[row] = fast_exp2(moved - offset[row]);
            offset[row] = moved;
        }
        return {shrink[0], shrink[1]};
    }

    /* The first block. */
    template <int N>
    __device__ __forceinline__ void start(const float (&scores)[N], uint32_t (&weights)[N / 2])
    {
        follow_maximum(scores);
        const float2 added = exponentiate(scores, weights);
        sum[0] = added.x;
        sum[1] = added.y;
    }

    /* A later block. */
    template <int N, int M>
    __device__ __forceinline__ void advance(const float (&scores)[N], uint32_t (&weights)[N / 2],
                                            float (&out)[M])
    {
        float2 added = exponentiate(scores, weights);
        if (__builtin_expect(__any_sync(ALL_LANES, added.x + added.y > SAFE_SUM), 0)) {
            const float2 shrink = follow_maximum(scores);
#pragma unroll
            for (int i = 0; i < M; i++)
                out[i] *= i / 2 % 2 ? shrink.y : shrink.x;
            sum[0] *= shrink.x;
            sum[1] *= shrink.y;
            added = exponentiate(scores, weights);
        }
        sum[0] += added.x;
        sum[1] += added.y;
    }

    /* Writes those of the warp's rows, from `first` on, that come before `end`. */
    template <int M>
    __device__ __forceinline__ void finish(const float (&out)[M], const fv_attention_args &args, int head,
                                           int first, int end) const
    {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const float inverse = __fdividef(1, lanes_sum<4>(sum[half]));
            const int row = first + lane / 4 + 8 * half;
            T *to = row_of<T>(args.out, row) + head * args.head_dim + lane % 4 * 2;
#pragma unroll
            for (int i = 2 * half; i < M; i += 4)
                if (row < end && i / 4 * 8 < args.head_dim)
                    *reinterpret_cast<uint32_t *>(to + i / 4 * 8) =
                        pack_pair<T>(out[i] * inverse, out[i + 1] * inverse);
        }
    }
};
