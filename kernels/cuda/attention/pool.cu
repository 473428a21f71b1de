/* Attention pooling: one learned query attends to all rows of a span.
 *
 * A thread block takes one head of one span. It is divided into teams, whose lanes have eight columns each. A
 * team runs an online softmax over every 32nd row, and at the end the teams' results are merged. */
#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/runtime/launch.cuh"

constexpr int TEAM_LANES = 16, TEAMS = 32;
static_assert(FV_MAX_HEAD_DIM <= 8 * TEAM_LANES, "a team must cover a head: double TEAM_LANES");

template <typename T>
static __global__ void attention_pool_kernel(const fv_attention_pool_args args,
                                             const __grid_constant__ Jobs<fv_span> spans, int first_span)
{
    await_previous_kernel();
    const fv_span span = spans.at[blockIdx.y];
    const int team = threadIdx.x / TEAM_LANES, within = threadIdx.x % TEAM_LANES * 8,
              head = blockIdx.x * args.head_dim;
    const bool spare = within >= args.head_dim;
    const Float8 query = spare ? Float8{} : load_float8(args.query + head + within);

    float top = -FLT_MAX, sum = 0;
    Float8 acc = {};
    for (int first = 0; first < span.rows; first += TEAMS) {
        const bool exists = first + team < span.rows;
        const T *from = row_of<T>(args.kv, span.first + first + team) + head + within;
        const Float8 key = exists && !spare ? load_float8(from) : Float8{};
        const Float8 value = exists && !spare ? load_float8(from + args.out.cols) : Float8{};
        float score = 0;
#pragma unroll
        for (int i = 0; i < 8; i++)
            score = fmaf(query.v[i], key.v[i], score);
        score = lanes_sum<TEAM_LANES>(score);
        if (!exists)
            continue;
        const float higher = fmaxf(top, score), rescale = expf(top - higher),
                    probability = expf(score - higher);
        top = higher;
        sum = fmaf(sum, rescale, probability);
#pragma unroll
        for (int i = 0; i < 8; i++)
            acc.v[i] = fmaf(acc.v[i], rescale, probability * value.v[i]);
    }

    __shared__ float tops[TEAMS], sums[TEAMS];
    __shared__ __align__(16) float results[TEAMS][8 * TEAM_LANES];
    store_float8(results[team] + within, acc);
    if (within == 0) {
        tops[team] = top;
        sums[team] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= args.head_dim)
        return;
    float total = 0, result = 0;
    for (float other : tops)
        top = fmaxf(top, other);
    for (int i = 0; i < TEAMS; i++) {
        const float rescale = expf(tops[i] - top);
        total = fmaf(sums[i], rescale, total);
        result = fmaf(results[i][threadIdx.x], rescale, result);
    }
    row_of<T>(args.out, first_span + blockIdx.y)[head + threadIdx.x] = T(result / total);
}

void fv_cuda_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans, int count)
{
    int done = 0;
    in_launches(
        spans, count, [](fv_span) { return 0; },
        [&](const Jobs<fv_span> &some, int taken, int) {
            with_type(args->kv.dtype, [&](auto t) {
                launch(s, "pooling", attention_pool_kernel<decltype(t)>,
                       {dim3(args->out.cols / args->head_dim, taken), TEAM_LANES * TEAMS}, *args, some, done);
            });
            done += taken;
        });
}
