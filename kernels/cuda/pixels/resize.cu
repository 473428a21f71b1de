/* From stored pixels to rows of patches, in the reference's arithmetic. */
#include "kernels/cuda/primitives/float8.cuh"

constexpr int RESIZE_THREADS = 256, RESIZE_ROWS = 4; /* per block */

DEVICE uint8_t finish_sum(int sum, int shift)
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
    out[0] = finish_sum(sum.r, job.x.shift);
    out[1] = finish_sum(sum.g, job.x.shift);
    out[2] = finish_sum(sum.b, job.x.shift);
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
    /* Neighbouring threads take neighbouring rows, which a turned picture stores side by side. */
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
        *reinterpret_cast<uchar4 *>(out + at) = {finish_sum(sum.x, shift), finish_sum(sum.y, shift),
                                                 finish_sum(sum.z, shift), finish_sum(sum.w, shift)};
    }
    for (int at = in_words + threadIdx.x; at < bytes; at += RESIZE_THREADS) {
        int sum = 0;
        for (int k = 0; k < job.y.width; k++)
            sum += weights[k] * top[(size_t)k * bytes + at];
        out[at] = finish_sum(sum, job.y.shift);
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

/* A warp writes a row. Its columns count through x, y, then planes of channel and time. */
template <typename T>
static __global__ void patchify_kernel(const __grid_constant__ fv_patchify_args args,
                                       const __grid_constant__ Jobs<fv_patchify_job> jobs)
{
    await_previous_kernel();
    const fv_patchify_job &job = jobs.at[blockIdx.y];
    const int index = warp_row() - args.order.prefix, size = args.patch;
    if (index >= job.grid.width * job.grid.height)
        return;
    int patch_x, patch_y;
    fv_patch_position(max(index, 0), job.grid.width, args.order.merge, &patch_x, &patch_y);
    const size_t pitch = (size_t)job.grid.width * size * 3,
                 corner = patch_y * size * pitch + patch_x * size * 3;

    FOR_LANE_OCTETS(col, args.out.cols)
    {
        int x = col % size, y = col / size % size, plane = col / (size * size);
        Octet values = {};
#pragma unroll
        for (float &value : values.v) {
            const int channel = args.temporal == 2 ? plane / 2 : plane,
                      time = plane - channel * args.temporal;
            if (index >= 0 && channel < 3) {
                const size_t at = corner + y * pitch + x * 3 + channel;
                const float pixel = args.floats ? reinterpret_cast<const float *>(job.frames[time])[at]
                                                : job.frames[time][at];
                value = (pixel - args.mean[channel]) / args.deviation[channel];
            }
            if (++x == size) {
                x = 0;
                y = y + 1 < size ? y + 1 : 0;
                plane += y == 0;
            }
        }
        store_octet(row_of<T>(args.out, job.grid.first_row + warp_row()) + col, values);
    }
}

void fv_cuda_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count)
{
    static_assert(FV_MAX_TEMPORAL == 2);
    in_launches(
        jobs, count,
        [&](const fv_patchify_job &job) { return args->order.prefix + job.grid.width * job.grid.height; },
        [&](const Jobs<fv_patchify_job> &some, int taken, int rows) {
            with_type(args->out.dtype, [&](auto t) {
                launch(s, "patchify", patchify_kernel<decltype(t)>, warp_per_row(rows, taken), *args, some);
            });
        });
}
