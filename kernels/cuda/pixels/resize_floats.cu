/* Resizing to floats, in the order and with the rounding that fv_resize_job lays down. A line is an output of
 * the first pass. The scratch has a float3 for each line and stored column. */
#include "kernels/cuda/pixels/convert.cuh"
#include "kernels/cuda/pixels/launchers.h"

constexpr int THREADS = 128;

/* The intrinsics keep the compiler from fusing a product with its sum. */
DEVICE void add_tap(float3 &sum, float weight, float3 pixel)
{
    sum = {__fadd_rn(sum.x, __fmul_rn(weight, pixel.x)), __fadd_rn(sum.y, __fmul_rn(weight, pixel.y)),
           __fadd_rn(sum.z, __fmul_rn(weight, pixel.z))};
}

DEVICE float3 unpacked(uint32_t pixel)
{
    return make_float3(pixel & 255, pixel >> 8 & 255, pixel >> 16);
}

/* Makes four columns of a line from `x`, or those that the picture has. */
DEVICE void resample_quad(const fv_pixels &source, fv_stored_axis down, int line, int x, float3 *out)
{
    const int top = fv_first_stored(&down, line);
    if (x + 4 > source.width) {
#pragma unroll 1
        for (; x < source.width; x++) {
            float3 sum = {};
#pragma unroll 1
            for (int k = 0; k < down.taps->width; k++)
                add_tap(sum, fv_stored_weight(&down, line, k),
                        unpacked(packed(fv_stored_pixel(&source, x, top + k))));
            out[x] = sum;
        }
        return;
    }
    float3 sums[4] = {};
#pragma unroll 1
    for (int k = 0; k < down.taps->width; k++) {
        const float weight = fv_stored_weight(&down, line, k);
        uint32_t quad[4];
        convert_quad(source, x, top + k, quad);
#pragma unroll
        for (int i = 0; i < 4; i++)
            add_tap(sums[i], weight, unpacked(quad[i]));
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        out[x + i] = sums[i];
}

static __host__ __device__ int blocks_in_a_line(const fv_resize_job &job)
{
    return FV_DIV_UP(job.source.width, 4 * THREADS);
}

static __global__ void __launch_bounds__(THREADS)
    resize_floats_down_kernel(const __grid_constant__ Jobs<fv_resize_job> jobs)
{
    await_previous_kernel();
    const fv_resize_job &job = jobs.at[blockIdx.y];
    const fv_stored_axis down = fv_axis_down(&job);
    const fv_rectangle reach = fv_stored_rectangle(&job.source, fv_resize_reach(&job));
    const int line = blockIdx.x / blocks_in_a_line(job);
    const int x = (reach.x / 4 + blockIdx.x % blocks_in_a_line(job) * THREADS + threadIdx.x) * 4;
    if (line >= down.taps->count || x >= reach.x + reach.width)
        return;
    float3 *out = reinterpret_cast<float3 *>(job.scratch) + (size_t)line * job.source.width;
    with_known_format(job.source,
                      [&](const fv_pixels &source) { resample_quad(source, down, line, x, out); });
}

/* A thread block finishes a line. */
static __global__ void resize_floats_along_kernel(const __grid_constant__ Jobs<fv_resize_job> jobs)
{
    await_previous_kernel();
    const fv_resize_job &job = jobs.at[blockIdx.y];
    const fv_stored_axis down = fv_axis_down(&job), along = fv_axis_along(&job);
    const int line = blockIdx.x;
    if (line >= down.taps->count)
        return;
    const float3 *in = reinterpret_cast<const float3 *>(job.scratch) + (size_t)line * job.source.width;
    float *out = reinterpret_cast<float *>(job.out) + line * down.step;
    for (int x = threadIdx.x; x < along.taps->count; x += THREADS) {
        const float3 *first = in + fv_first_stored(&along, x);
        float3 sum = {};
        for (int k = 0; k < along.taps->width; k++)
            add_tap(sum, fv_stored_weight(&along, x, k), first[k]);
        *reinterpret_cast<float3 *>(out + x * along.step) = sum;
    }
}

void fv_cuda_resize_floats(fv_stream *s, const fv_resize_job *jobs, int count)
{
    const auto lines = [](const fv_resize_job &job) { return fv_axis_down(&job).taps->count; };
    const auto blocks = [&](const fv_resize_job &job) { return lines(job) * blocks_in_a_line(job); };
    in_launches(jobs, count, blocks, [&](const Jobs<fv_resize_job> &some, int taken, int most) {
        launch(s, "resize", resize_floats_down_kernel, {dim3(most, taken), THREADS}, some);
    });
    in_launches(jobs, count, lines, [&](const Jobs<fv_resize_job> &some, int taken, int most) {
        launch(s, "resize", resize_floats_along_kernel, {dim3(most, taken), THREADS}, some);
    });
}
