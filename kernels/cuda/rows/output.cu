/* From the tower's output to a reply's bytes, with a thread block for each row. */
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/minifloat.h"

constexpr int THREADS = 256;

template <typename T>
DEVICE Float8 read_result(const fv_output_job &job, int col)
{
    if (!job.mean)
        return load_float8(row_of<T>(job.in, blockIdx.x) + col);
    Float8 total = {};
    constexpr int RUN = 64; /* summing in runs keeps rounding small over thousands of rows */
    for (int first = 0; first < job.in.rows; first += RUN) {
        Float8 sum = {};
#pragma unroll 8
        for (int row = first; row < min(first + RUN, job.in.rows); row++)
            sum = plus(sum, row_of<T>(job.in, row) + col);
#pragma unroll
        for (int i = 0; i < 8; i++)
            total.v[i] += sum.v[i] / job.in.rows;
    }
    return total;
}

/* The row's sum of squares, and its largest magnitude. */
template <typename T>
DEVICE float2 measure_row(const fv_output_job &job)
{
    __shared__ float2 by_warp[THREADS / 32];
    float squares = 0, largest = 0;
    for (int col = threadIdx.x * 8; col < job.in.cols; col += THREADS * 8) {
        const Float8 x = read_result<T>(job, col);
        squares += add_moments({}, x).y;
        largest = largest_of(largest, x.v);
    }
    const float2 own = {lanes_sum(squares), lanes_max(largest)};
    if (threadIdx.x % 32 == 0)
        by_warp[threadIdx.x / 32] = own;
    __syncthreads();
    float2 all = {};
    for (float2 of_warp : by_warp)
        all = {all.x + of_warp.x, fmaxf(all.y, of_warp.y)};
    return all;
}

template <typename Out>
DEVICE void check_finite(const fv_output_job &job, const Float8 &x)
{
    bool finite = true;
#pragma unroll
    for (float v : x.v)
        finite &= isfinite(float(Out(v)));
    if (!finite)
        *job.not_finite = 1;
}

template <typename Out>
DEVICE void write_floats(const fv_output_job &job, uint8_t *row, int col, const Float8 &x)
{
    check_finite<Out>(job, x);
    store_float8(reinterpret_cast<Out *>(row) + col, x);
}

DEVICE void write_encoded(const fv_output_job &job, uint8_t *row, int col, Float8 x, float scale)
{
    check_finite<float>(job, x);
    uint32_t signs = 0, words[2] = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
        signs |= (x.v[i] > 0) << (7 - i);
        x.v[i] = scale > 0 ? x.v[i] / scale : 0;
        words[i / 4] |= (uint32_t)(FV_CLAMP(__float2int_rn(x.v[i]), -INT8_MAX, INT8_MAX) & 255) << i % 4 * 8;
    }
    if (job.encoding == FV_ENCODE_SIGNS) {
        row[col / 8] = signs;
        return;
    }
    const uint2 bytes = job.encoding == FV_ENCODE_INT8 ? uint2{words[0], words[1]} : pack_e4m3(x);
    reinterpret_cast<uint32_t *>(row + col)[0] = bytes.x;
    reinterpret_cast<uint32_t *>(row + col)[1] = bytes.y;
    if (col == 0)
        *reinterpret_cast<float *>(row + job.in.cols) = scale;
}

template <typename T>
static __global__ void output_kernel(const __grid_constant__ Jobs<fv_output_job> jobs)
{
    await_previous_kernel();
    const fv_output_job &job = jobs.at[blockIdx.y];
    if (blockIdx.x >= (job.mean ? 1 : job.in.rows))
        return;
    const bool scaled = job.encoding == FV_ENCODE_INT8 || job.encoding == FV_ENCODE_E4M3;
    const float2 measures = job.normalize || scaled ? measure_row<T>(job) : float2{};
    const float factor = job.normalize ? 1 / fmaxf(sqrtf(measures.x), 1e-12f) : 1;
    const float scale = measures.y * factor / (job.encoding == FV_ENCODE_INT8 ? INT8_MAX : FV_E4M3_MAX);

    uint8_t *row = static_cast<uint8_t *>(job.out) +
                   blockIdx.x * fv_encoded_row_bytes(job.encoding, job.dtype, job.in.cols);
    for (int col = threadIdx.x * 8; col < job.in.cols; col += THREADS * 8) {
        Float8 x = read_result<T>(job, col);
#pragma unroll
        for (float &v : x.v)
            v *= factor;
        if (job.encoding != FV_ENCODE_FLOATS)
            write_encoded(job, row, col, x, scale);
        else if (job.dtype == FV_F32)
            write_floats<float>(job, row, col, x);
        else if (job.dtype == FV_F16)
            write_floats<f16>(job, row, col, x);
        else
            write_floats<bf16>(job, row, col, x);
    }
}

void fv_cuda_write_output(fv_stream *s, const fv_output_job *jobs, int count)
{
    in_launches(
        jobs, count, [](const fv_output_job &job) { return job.mean ? 1 : job.in.rows; },
        [&](const Jobs<fv_output_job> &some, int taken, int rows) {
            with_type(s->cuda->base.activations, [&](auto t) {
                launch(s, "writing the output", output_kernel<decltype(t)>, {dim3(rows, taken), THREADS},
                       some);
            });
        });
}
