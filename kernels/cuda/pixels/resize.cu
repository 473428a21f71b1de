/* Resizing to 8-bit pixels in two passes, across and then down, in the reference back end's arithmetic. */
#include "kernels/cuda/pixels/convert.cuh"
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

DEVICE uchar3 finished(int3 sum, int shift)
{
    return {round_to_u8(sum.x, shift), round_to_u8(sum.y, shift), round_to_u8(sum.z, shift)};
}

/* `rows` are the tile's, of the upright picture. */
DEVICE void resample_across(const fv_resize_job &job, int left, int top, int rows, Window &window)
{
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, taps = job.x.width;
    const int columns = min(TILE_COLUMNS, job.x.count - left), end = job.x.first[left + columns - 1] + taps;
    int3 sums[WARP_COLUMNS] = {};
    for (int at = job.x.first[left]; at < end; at += WINDOW) {
        const fv_rectangle part = {at, top, min(WINDOW, end - at), rows};
        with_known_format(job.source, [&](const fv_pixels &source) { convert_window(source, part, window); });
        __syncthreads();
#pragma unroll
        for (int i = 0; i < WARP_COLUMNS; i++) {
            const int x = left + i * RESIZE_WARPS + warp;
            if (x >= job.x.count || lane >= rows)
                break;
            const int16_t *weights = static_cast<const int16_t *>(job.x.weights) + (size_t)x * taps;
            const int first = job.x.first[x] - at;
            const int skipped = max(-first, 0), count = min(taps, WINDOW - first) - skipped;
            const int16_t *weight = weights + skipped;
            const uint32_t *pixel = window + (first + skipped) * PITCH + lane;
            for (int k = 0; k < count; k++)
                add_tap(sums[i], weight[k], pixel[k * PITCH]);
        }
        __syncthreads();
    }

    /* The window's memory now turns the tile round, so that a warp writes a row. */
    static_assert(sizeof(uchar3) * TILE_ROWS * (TILE_COLUMNS + 1) <= sizeof(Window));
    const auto tile = reinterpret_cast<uchar3(*)[TILE_COLUMNS + 1]>(window);
#pragma unroll
    for (int i = 0; i < WARP_COLUMNS; i++)
        tile[lane][i * RESIZE_WARPS + warp] = finished(sums[i], job.x.shift);
    __syncthreads();
    for (int y = warp; y < rows && lane < columns; y += RESIZE_WARPS)
        reinterpret_cast<uchar3 *>(job.scratch)[(size_t)(top + y) * job.x.count + left + lane] =
            tile[y][lane];
}

static __host__ __device__ int tiles_across(const fv_resize_job &job)
{
    return FV_DIV_UP(job.x.count, TILE_COLUMNS);
}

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
    resample_across(job, left, reach.y + top, min(TILE_ROWS, reach.height - top), window);
}

/* ---- Down: a thread block makes a row ---- */

static __global__ void resize_down_kernel(const __grid_constant__ Jobs<fv_resize_job> jobs)
{
    await_previous_kernel();
    const fv_resize_job &job = jobs.at[blockIdx.y];
    const int y = blockIdx.x, bytes = job.x.count * 3;
    if (y >= job.y.count)
        return;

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
    if (count && jobs->floats)
        return fv_cuda_resize_floats(s, jobs, count);
    const auto tiles = [](const fv_resize_job &job) {
        return tiles_across(job) * FV_DIV_UP(fv_upright_height(&job.source), TILE_ROWS);
    };
    in_launches(jobs, count, tiles, [&](const Jobs<fv_resize_job> &some, int taken, int most) {
        launch(s, "resize", resize_across_kernel, {dim3(most, taken), RESIZE_THREADS}, some);
    });
    in_launches(
        jobs, count, [](const fv_resize_job &job) { return job.y.count; },
        [&](const Jobs<fv_resize_job> &some, int taken, int rows) {
            launch(s, "resize", resize_down_kernel, {dim3(rows, taken), RESIZE_THREADS}, some);
        });
}
