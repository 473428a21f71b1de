/* The online softmax of sm80.cu and sm90.cu.
 *
 * A warp holds 16 rows of scores the way mma.sync and wgmma leave them: register i of a lane is row
 * lane / 4 + 8 (i / 2 % 2), column 8 (i / 4) + 2 (lane % 4) + i % 2. So a lane has two rows, and shares each
 * with three neighbours. The output has the same layout. The probabilities, packed in pairs in the same
 * order, are the A operand of the product with the values. They are divided by their sum only at the very
 * end.
 *
 * Softmax may subtract any number from a row; the maximum is only a way to avoid overflow. So after the first
 * block of keys a row keeps the offset that it has. The sums, which are needed anyway, show whether that
 * still avoids overflow. This saves finding maxima and rescaling the output, a third of the arithmetic. */
#pragma once

#include "kernels/cuda/primitives/warp.cuh"

/* Hides all but the first `keys` columns. */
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
    /* Probabilities up to this size still fit T, and leave the fp32 output room to accumulate. */
    static constexpr float SAFE_SUM = is_bf16<T> ? 0x1p40f : 0x1p15f;

    float scale;                            /* of the scores, times log2(e) */
    float offset[2] = {INFINITY, INFINITY}; /* minus the scaled maximum of some of the row's scores */
    float sum[2] = {0, 0};                  /* of this lane's probabilities */

    /* Returns the sum of this lane's new probabilities in each of its rows. */
    template <int N>
    __device__ __forceinline__ float2 exponentiate(const float (&scores)[N],
                                                   uint32_t (&probabilities)[N / 2]) const
    {
        float partial[2][2];
#pragma unroll
        for (int i = 0; i < N; i += 2) {
            const int row = i / 2 % 2;
            float p[2];
#pragma unroll
            for (int j = 0; j < 2; j++) {
                p[j] = fast_exp2(fmaf(scores[i + j], scale, offset[row]));
                partial[row][j] = i < 4 ? p[j] : partial[row][j] + p[j];
            }
            probabilities[i / 2] = pack_pair<T>(p[0], p[1]);
        }
        return {partial[0][0] + partial[0][1], partial[1][0] + partial[1][1]};
    }

    /* Moves the offset to cover these scores, and returns what earlier results must be multiplied by. */
    template <int N>
    __device__ __forceinline__ float2 follow_maximum(const float (&scores)[N])
    {
        float top[2] = {-INFINITY, -INFINITY}, rescale[2];
#pragma unroll
        for (int i = 0; i < N; i++)
            top[i / 2 % 2] = fmaxf(top[i / 2 % 2], scores[i]);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            top[row] = fmaxf(top[row], __shfl_xor_sync(ALL_LANES, top[row], 1));
            top[row] = fmaxf(top[row], __shfl_xor_sync(ALL_LANES, top[row], 2));
            const float moved = fminf(offset[row], -top[row] * scale);
            rescale[row] = fast_exp2(moved - offset[row]);
            offset[row] = moved;
        }
        return {rescale[0], rescale[1]};
    }

    /* Takes the first block of keys. */
    template <int N>
    __device__ __forceinline__ void start(const float (&scores)[N], uint32_t (&probabilities)[N / 2])
    {
        follow_maximum(scores);
        const float2 added = exponentiate(scores, probabilities);
        sum[0] = added.x;
        sum[1] = added.y;
    }

    __device__ static bool overflows(float2 added)
    {
        return added.x + added.y > SAFE_SUM;
    }

    /* For the rare block that overflows: moves the offset, rescales what came before, and exponentiates
     * again. */
    template <int N, int M>
    __device__ __forceinline__ float2 recover(const float (&scores)[N], uint32_t (&probabilities)[N / 2],
                                              float (&out)[M])
    {
        const float2 rescale = follow_maximum(scores);
#pragma unroll
        for (int i = 0; i < M; i++)
            out[i] *= i / 2 % 2 ? rescale.y : rescale.x;
        sum[0] *= rescale.x;
        sum[1] *= rescale.y;
        return exponentiate(scores, probabilities);
    }

    __device__ __forceinline__ void add(float2 added)
    {
        sum[0] = __fadd_rn(sum[0], added.x);
        sum[1] = __fadd_rn(sum[1], added.y);
    }

    /* Takes a later block. */
    template <int N, int M>
    __device__ __forceinline__ void advance(const float (&scores)[N], uint32_t (&probabilities)[N / 2],
                                            float (&out)[M])
    {
        float2 added = exponentiate(scores, probabilities);
        if (__builtin_expect(__any_sync(ALL_LANES, overflows(added)), 0))
            added = recover(scores, probabilities, out);
        add(added);
    }

    /* Writes those of the warp's rows, from `first` on, that come before `end`. */
    template <int M>
    __device__ __forceinline__ void write_rows(const float (&out)[M], const fv_attention_args &args, int head,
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

/* The same as advance() for each of a warp's tiles of rows, but with one branch for all. The compiler
 * interleaves instructions only between branches. */
template <typename T, int TILES, int N, int M>
DEVICE void advance_together(Softmax<T> (&softmax)[TILES], const float (&scores)[TILES][N],
                             uint32_t (&probabilities)[TILES][N / 2], float (&out)[TILES][M])
{
    float2 added[TILES];
    bool overflows = false;
#pragma unroll
    for (int i = 0; i < TILES; i++) {
        added[i] = softmax[i].exponentiate(scores[i], probabilities[i]);
        overflows |= Softmax<T>::overflows(added[i]);
    }
    if (__builtin_expect(__any_sync(ALL_LANES, overflows), 0)) {
#pragma unroll
        for (int i = 0; i < TILES; i++)
            if (__any_sync(ALL_LANES, Softmax<T>::overflows(added[i])))
                added[i] = softmax[i].recover(scores[i], probabilities[i], out[i]);
    }
#pragma unroll
    for (int i = 0; i < TILES; i++)
        softmax[i].add(added[i]);
}
