/* Operations that make fewer rows of many: a learned query's attention, and the joining of rows. */
#include "kernels/cuda/primitives/float8.cuh"

constexpr int PROBE_LANES = 16,
              PROBE_TEAMS = 32; /* a team of lanes spans a head, and takes its turn of the rows */
static_assert(8 * PROBE_LANES >= FV_MAX_HEAD_DIM);

template <typename T>
static __global__ void attention_pool_kernel(const fv_attention_pool_args args,
                                             const __grid_constant__ Jobs<fv_span> spans, int first_span)
{
    await_previous_kernel();
    const fv_span span = spans.at[blockIdx.y];
    const int team = threadIdx.x / PROBE_LANES, within = threadIdx.x % PROBE_LANES * 8,
              head = blockIdx.x * args.head_dim;
    const bool spare = within >= args.head_dim;
    const Octet query = spare ? Octet{} : load_octet(args.query + head + within);

    float top = -FLT_MAX, sum = 0;
    Octet mixed = {};
    for (int first = 0; first < span.rows; first += PROBE_TEAMS) {
        const bool exists = first + team < span.rows;
        const T *from = row_of<T>(args.kv, span.first + first + team) + head + within;
        const Octet key = exists && !spare ? load_octet(from) : Octet{};
        const Octet value = exists && !spare ? load_octet(from + args.out.cols) : Octet{};
        float score = 0;
#pragma unroll
        for (int i = 0; i < 8; i++)
            score = fmaf(query.v[i], key.v[i], score);
        score = lanes_sum<PROBE_LANES>(score);
        if (!exists)
            continue;
        const float higher = fmaxf(top, score), shrink = expf(top - higher), weight = expf(score - higher);
        top = higher;
        sum = fmaf(sum, shrink, weight);
#pragma unroll
        for (int i = 0; i < 8; i++)
            mixed.v[i] = fmaf(mixed.v[i], shrink, weight * value.v[i]);
    }

    __shared__ float tops[PROBE_TEAMS], sums[PROBE_TEAMS];
    __shared__ __align__(16) float results[PROBE_TEAMS][8 * PROBE_LANES];
    store_octet(results[team] + within, mixed);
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
    for (int i = 0; i < PROBE_TEAMS; i++) {
        const float shrink = expf(tops[i] - top);
        total = fmaf(sums[i], shrink, total);
        result = fmaf(results[i][threadIdx.x], shrink, result);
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
                       {dim3(args->out.cols / args->head_dim, taken), PROBE_LANES * PROBE_TEAMS}, *args, some,
                       done);
            });
            done += taken;
        });
}

/* Moves 16 bytes at a time, whatever they hold. */
static __global__ void gather_kernel(const fv_operand in, const fv_operand out, const int32_t *rows)
{
    await_previous_kernel();
    const int row = warp_row(), in_units = in.row_bytes / 16, out_units = out.row_bytes / 16;
    if (row >= out.rows)
        return;
    rows += (size_t)row * (out_units / in_units);
    for (int unit = threadIdx.x % 32; unit < out_units; unit += 32) {
        const int from = rows[unit / in_units];
        static_cast<uint4 *>(out.data)[row * (out.pitch / 16) + unit] =
            from == FV_NO_ROW ? uint4{}
                              : static_cast<const uint4 *>(in.data)[from * (in.pitch / 16) + unit % in_units];
    }
}

void fv_cuda_gather(fv_stream *s, const fv_gather_args *args)
{
    launch(s, "gathering rows", gather_kernel, warp_per_row(args->out.rows), fv_operand_of(&args->in),
           fv_operand_of(&args->out), args->rows);
}
