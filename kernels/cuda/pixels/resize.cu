/* Resizing pictures in two passes, across and then down, in the reference back end's arithmetic. */
#include "kernels/cuda/pixels/launchers.h"
#include "kernels/cuda/runtime/launch.cuh"

constexpr int RESIZE_WARPS = 8, RESIZE_THREADS = 32 * RESIZE_WARPS;

DEVICE uint8_t round_to_u8(int sum, int shift)
{
    return fv_clamp_u8((sum + (1 << shift >> 1)) >> shift);
}

/* ---- Across ----
 *
 * A thread block makes TILE_COLUMNS columns of TILE_ROWS rows. The source's columns pass through shared
 * memory a window at a time, so that each pixel is converted to RGB once, however many taps reach it. A lane
 * has a row, so a warp shares its weights. Warps take the columns in turn, so that each has work in every
 * window. */

constexpr int TILE_ROWS = 32, WARP_COLUMNS = 4, TILE_COLUMNS = RESIZE_WARPS * WARP_COLUMNS, WINDOW = 128;

/* A window has a column after a column, of the upright picture. The padding spreads a row over the banks. */
constexpr int PITCH = TILE_ROWS + 1;
using Window = uint32_t[WINDOW * PITCH];

DEVICE uint32_t packed(fv_rgb pixel)
{
    return pixel.r | pixel.g << 8 | pixel.b << 16;
}

/* fv_jfif_pixel for four pixels that share four chroma samples of each row. Cb and Cr travel in a word's
 * halves. */
DEVICE void convert_jfif_quad(const fv_pixels &source, int x, int y, uint32_t (&quad)[4])
{
    const size_t near = (y >> source.half_height) * source.stride[1];
    const size_t far = source.half_height ? fv_farther_sample(y, source.height) * source.stride[1] : near;
    const int columns[] = {max(x / 2 - 1, 0), x / 2, x / 2 + 1, min(x / 2 + 2, (source.width - 1) / 2)};
    const auto chroma = [&](size_t at) { return source.plane[1][at] | source.plane[2][at] << 16; };
    uint32_t blended[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        blended[i] = 3 * chroma(near + columns[i]) + chroma(far + columns[i]);

    const uint8_t *luma = source.plane[0] + y * source.stride[0] + x;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        const uint32_t sums =
            3 * blended[1 + k / 2] + blended[k / 2 + k % 2 * 2] + fv_jfif_bias(&source, k, y) * 0x10001;
        quad[k] = packed(fv_jfif_to_rgb(luma[k], sums >> 4 & 255, sums >> 20));
    }
}

/* Converts four pixels of a stored row. `x` is a multiple of 4. */
DEVICE void convert_quad(const fv_pixels &source, unsigned x, unsigned y, uint32_t (&quad)[4])
{
    __builtin_assume(x < 1 << 30 && y < 1 << 30);
    if (source.format == FV_JFIF && source.half_width && source.width > 4)
        return convert_jfif_quad(source, x, y, quad);
#pragma unroll
    for (int k = 0; k < 4; k++)
        quad[k] = packed(fv_stored_pixel(&source, (size_t)x + k, y));
}

/* Works in stored order, so that neighbouring threads read neighbouring bytes. */
DEVICE void convert_window(const fv_pixels &source, fv_rectangle upright, Window &window)
{
    const fv_rectangle part = fv_stored_rectangle(&source, upright);
    const fv_rectangle origin = fv_stored_rectangle(&source, {upright.x, upright.y, 1, 1});
    const bool sideways = source.orientation >= 5;
    const int x_step = (origin.x == part.x ? 1 : -1) * (sideways ? 1 : PITCH);
    const int y_step = (origin.y == part.y ? 1 : -1) * (sideways ? PITCH : 1);
    const unsigned left = part.x, right = left + part.width, quads = FV_DIV_UP(right, 4) - left / 4;

    for (unsigned i = threadIdx.x; i < quads * part.height; i += RESIZE_THREADS) {
        const unsigned x = (left / 4 + i % quads) * 4, y = part.y + i / quads;
        const int place = ((int)x - origin.x) * x_step + ((int)y - origin.y) * y_step;
        if (x + 4 <= source.width) {
            uint32_t quad[4];
            convert_quad(source, x, y, quad);
#pragma unroll
            for (int k = 0; k < 4; k++)
                if (x + k - left < part.width)
                    window[place + k * x_step] = quad[k];
        } else {
#pragma unroll 1
            for (int k = max(x, left) - x; x + k < right; k++)
                window[place + k * x_step] = packed(fv_stored_pixel(&source, x + k, y));
        }
    }
}

/* The usual formats each get a loop in which the format is a constant. */
DEVICE void fill_window(fv_pixels source, fv_rectangle upright, Window &window)
{
    const auto as = [&](fv_pixel_format format, bool half_width = false, bool half_height = false) {
        source.format = format;
        source.half_width = half_width;
        source.half_height = half_height;
        convert_window(source, upright, window);
    };
    if (source.format == FV_JFIF && source.half_width && source.width > 4)
        source.half_height ? as(FV_JFIF, true, true) : as(FV_JFIF, true, false);
    else if (source.format == FV_JFIF && !source.half_width && !source.half_height)
        as(FV_JFIF);
    else if (source.format == FV_RGB)
        as(FV_RGB);
    else if (source.format == FV_NV12)
        as(FV_NV12);
    else if (source.format == FV_I420)
        as(FV_I420);
    else
        convert_window(source, upright, window);
}

/* dp2a adds the products of two signed 16-bit weights with two of a word's bytes, so the channels need not be
 * unpacked. The fourth byte is 0. */
DEVICE void add_tap(int3 &sum, int16_t weight, uint32_t pixel)
{
    const unsigned first = (uint16_t)weight, second = first << 16;
    asm("dp2a.lo.s32.u32 %0, %3, %5, %0;\n"
        "dp2a.lo.s32.u32 %1, %4, %5, %1;\n"
        "dp2a.hi.s32.u32 %2, %3, %5, %2;"
        : "+r"(sum.x), "+r"(sum.y), "+r"(sum.z)
        : "r"(first), "r"(second), "r"(pixel));
}

DEVICE void add_tap(float3 &sum, float weight, uint32_t pixel)
{
    sum = {fmaf(weight, pixel & 255, sum.x), fmaf(weight, pixel >> 8 & 255, sum.y),
           fmaf(weight, pixel >> 16, sum.z)};
}

DEVICE uchar3 finished(int3 sum, int shift)
{
    return {round_to_u8(sum.x, shift), round_to_u8(sum.y, shift), round_to_u8(sum.z, shift)};
}

DEVICE float3 finished(float3 sum, int)
{
    return sum;
}

/* `rows` are the tile's, of the upright picture. */
template <typename Weight, typename Sum>
DEVICE void resample_across(const fv_resize_job &job, int left, int top, int rows, Window &window)
{
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, taps = job.x.width;
    const int columns = min(TILE_COLUMNS, job.x.count - left), end = job.x.first[left + columns - 1] + taps;
    Sum sums[WARP_COLUMNS] = {};
    for (int at = job.x.first[left]; at < end; at += WINDOW) {
        fill_window(job.source, {at, top, min(WINDOW, end - at), rows}, window);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < WARP_COLUMNS; i++) {
            const int x = left + i * RESIZE_WARPS + warp;
            if (x >= job.x.count || lane >= rows)
                break;
            const Weight *weights = static_cast<const Weight *>(job.x.weights) + (size_t)x * taps;
            const int first = job.x.first[x] - at;
            const int skipped = max(-first, 0), count = min(taps, WINDOW - first) - skipped;
            const Weight *weight = weights + skipped;
            const uint32_t *pixel = window + (first + skipped) * PITCH + lane;
            for (int k = 0; k < count; k++)
                add_tap(sums[i], weight[k], pixel[k * PITCH]);
        }
        __syncthreads();
    }

    /* The window's memory now turns the tile round, so that a warp writes a row. */
    using Pixel = decltype(finished(sums[0], 0));
    static_assert(sizeof(Pixel) * TILE_ROWS * (TILE_COLUMNS + 1) <= sizeof(Window));
    const auto tile = reinterpret_cast<Pixel(*)[TILE_COLUMNS + 1]>(window);
#pragma unroll
    for (int i = 0; i < WARP_COLUMNS; i++)
        tile[lane][i * RESIZE_WARPS + warp] = finished(sums[i], job.x.shift);
    __syncthreads();
    for (int y = warp; y < rows && lane < columns; y += RESIZE_WARPS)
        reinterpret_cast<Pixel *>(job.scratch)[(size_t)(top + y) * job.x.count + left + lane] = tile[y][lane];
}

static __host__ __device__ int tiles_across(const fv_resize_job &job)
{
    return FV_DIV_UP(job.x.count, TILE_COLUMNS);
}

template <bool FLOATS>
static __global__ void __launch_bounds__(RESIZE_THREADS)
    resize_across_kernel(const __grid_constant__ Jobs<fv_resize_job> jobs)
{
    __shared__ Window window;
    await_previous_kernel();
    const fv_resize_job &job = jobs.at[blockIdx.y];
    const fv_rectangle reach = fv_resize_reach(&job);
    const int left = blockIdx.x % tiles_across(job) * TILE_COLUMNS,
              top = blockIdx.x / tiles_across(job) * TILE_ROWS;
    if (top >= reach.height)
        return;
    const int rows = min(TILE_ROWS, reach.height - top);
    if constexpr (FLOATS)
        resample_across<float, float3>(job, left, reach.y + top, rows, window);
    else
        resample_across<int16_t, int3>(job, left, reach.y + top, rows, window);
}

/* ---- Down: a thread block makes a row ---- */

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
    const auto tiles = [](const fv_resize_job &job) {
        return tiles_across(job) * FV_DIV_UP(fv_upright_height(&job.source), TILE_ROWS);
    };
    in_launches(jobs, count, tiles, [&](const Jobs<fv_resize_job> &some, int taken, int most) {
        launch(s, "resize", jobs->floats ? resize_across_kernel<true> : resize_across_kernel<false>,
               {dim3(most, taken), RESIZE_THREADS}, some);
    });
    in_launches(
        jobs, count, [](const fv_resize_job &job) { return job.y.count; },
        [&](const Jobs<fv_resize_job> &some, int taken, int rows) {
            launch(s, "resize", resize_down_kernel, {dim3(rows, taken), RESIZE_THREADS}, some);
        });
}
