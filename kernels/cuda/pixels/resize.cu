/* Resizing pictures in two passes, across and then down, in the reference back end's arithmetic. */
#include "kernels/cuda/pixels/launchers.h"
#include "kernels/cuda/runtime/launch.cuh"

constexpr int RESIZE_THREADS = 256, RESIZE_ROWS = 4; /* to a thread block */

DEVICE uint8_t round_to_u8(int sum, int shift)
{
    return fv_clamp_u8((sum + (1 << shift >> 1)) >> shift);
}

template <typename Fetch>
DEVICE void resample_across(const fv_resize_job &job, int x, int y, Fetch fetch)
{
    const int16_t *weights = static_cast<const int16_t *>(job.x.weights) + (size_t)x * job.x.width;
    const int first = job.x.first[x];
    fv_rgb sum = {};
    for (int k = 0; k < job.x.width; k++) {
        const fv_rgb pixel = fetch(first + k);
        const int weight = weights[k];
        sum = {sum.r + weight * pixel.r, sum.g + weight * pixel.g, sum.b + weight * pixel.b};
    }
    uint8_t *out = job.scratch + ((size_t)y * job.x.count + x) * 3;
    out[0] = round_to_u8(sum.r, job.x.shift);
    out[1] = round_to_u8(sum.g, job.x.shift);
    out[2] = round_to_u8(sum.b, job.x.shift);
}

DEVICE void resample_floats_across(const fv_resize_job &job, int x, int y)
{
    const float *weights = static_cast<const float *>(job.x.weights) + (size_t)x * job.x.width;
    float3 sum = {};
    for (int k = 0; k < job.x.width; k++) {
        const fv_rgb pixel = fv_upright_pixel(&job.source, job.x.first[x] + k, y);
        sum = {fmaf(weights[k], pixel.r, sum.x), fmaf(weights[k], pixel.g, sum.y),
               fmaf(weights[k], pixel.b, sum.z)};
    }
    reinterpret_cast<float3 *>(job.scratch)[(size_t)y * job.x.count + x] = sum;
}

DEVICE void resample_floats_down(const fv_resize_job &job, int y)
{
    const size_t values = job.x.count * 3;
    const float *weights = static_cast<const float *>(job.y.weights) + (size_t)y * job.y.width;
    const float *top = reinterpret_cast<const float *>(job.scratch) + job.y.first[y] * values;
    for (int at = threadIdx.x; at < values; at += RESIZE_THREADS) {
        float sum = 0;
        for (int k = 0; k < job.y.width; k++)
            sum = fmaf(weights[k], top[k * values + at], sum);
        reinterpret_cast<float *>(job.out)[y * values + at] = sum;
    }
}

static __global__ void resize_across_kernel(const __grid_constant__ Jobs<fv_resize_job> jobs)
{
    await_previous_kernel();
    const fv_resize_job &job = jobs.at[blockIdx.y];
    const fv_pixels &source = job.source;
    /* Neighbouring threads take neighbouring rows, which a rotated picture stores side by side. */
    const int y = blockIdx.x * RESIZE_ROWS + threadIdx.x % RESIZE_ROWS;
    if (y >= fv_upright_height(&source))
        return;

    const bool plain = source.format == FV_RGB && source.orientation <= 1;
    const uint8_t *row = source.plane[0] + y * source.stride[0];
    for (int x = threadIdx.x / RESIZE_ROWS; x < job.x.count; x += RESIZE_THREADS / RESIZE_ROWS) {
        if (job.floats)
            resample_floats_across(job, x, y);
        else if (plain)
            resample_across(job, x, y, [&](int at) {
                return fv_make_rgb(row[3 * at], row[3 * at + 1], row[3 * at + 2]);
            });
        else
            resample_across(job, x, y, [&](int at) { return fv_upright_pixel(&source, at, y); });
    }
}

static __global__ void resize_down_kernel(const __grid_constant__ Jobs<fv_resize_job> jobs)
{
    await_previous_kernel();
    const fv_resize_job &job = jobs.at[blockIdx.y];
    const int y = blockIdx.x, bytes = job.x.count * 3;
    if (y >= job.y.count)
        return;
    if (job.floats)
        return resample_floats_down(job, y);

    const int16_t *weights = static_cast<const int16_t *>(job.y.weights) + (size_t)y * job.y.width;
    const uint8_t *top = job.scratch + (size_t)job.y.first[y] * bytes;
    uint8_t *out = job.out + (size_t)y * bytes;
    const bool aligned = ((uintptr_t)job.scratch | (uintptr_t)job.out | bytes) % 4 == 0;
    const int in_words = aligned ? bytes : 0;

    for (int at = threadIdx.x * 4; at < in_words; at += RESIZE_THREADS * 4) {
        int4 sum = {};
        for (int k = 0; k < job.y.width; k++) {
            const uchar4 v = *reinterpret_cast<const uchar4 *>(top + (size_t)k * bytes + at);
            const int weight = weights[k];
            sum = {sum.x + weight * v.x, sum.y + weight * v.y, sum.z + weight * v.z, sum.w + weight * v.w};
        }
        const int shift = job.y.shift;
        *reinterpret_cast<uchar4 *>(out + at) = {round_to_u8(sum.x, shift), round_to_u8(sum.y, shift),
                                                 round_to_u8(sum.z, shift), round_to_u8(sum.w, shift)};
    }
    for (int at = in_words + threadIdx.x; at < bytes; at += RESIZE_THREADS) {
        int sum = 0;
        for (int k = 0; k < job.y.width; k++)
            sum += weights[k] * top[(size_t)k * bytes + at];
        out[at] = round_to_u8(sum, job.y.shift);
    }
}

void fv_cuda_resize(fv_stream *s, const fv_resize_job *jobs, int count)
{
    in_launches(
        jobs, count, [](const fv_resize_job &job) { return fv_upright_height(&job.source); },
        [&](const Jobs<fv_resize_job> &some, int taken, int rows) {
            launch(s, "resize", resize_across_kernel,
                   {dim3(FV_DIV_UP(rows, RESIZE_ROWS), taken), RESIZE_THREADS}, some);
        });
    in_launches(
        jobs, count, [](const fv_resize_job &job) { return job.y.count; },
        [&](const Jobs<fv_resize_job> &some, int taken, int rows) {
            launch(s, "resize", resize_down_kernel, {dim3(rows, taken), RESIZE_THREADS}, some);
        });
}
