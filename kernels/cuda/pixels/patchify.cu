/* From resized pixels to rows of patches, in the reference back end's arithmetic. */
#include "kernels/cuda/pixels/launchers.h"
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/runtime/launch.cuh"

/* A lane writes eight columns. A row's columns count through x, y, then planes of channel and time. */
template <typename T>
static __global__ void patchify_kernel(const __grid_constant__ fv_patchify_args args,
                                       const __grid_constant__ Jobs<fv_patchify_job> jobs)
{
    await_previous_kernel();
    const fv_patchify_job &job = jobs.at[blockIdx.y];
    const int index = warp_row() - args.order.prefix, size = args.patch, col = lane_col();
    if (index >= job.grid.width * job.grid.height || col >= args.out.cols)
        return;
    int patch_x, patch_y;
    fv_patch_position(max(index, 0), job.grid.width, args.order.merge, &patch_x, &patch_y);
    const size_t pitch = (size_t)job.grid.width * size * 3,
                 corner = patch_y * size * pitch + patch_x * size * 3;

    int x = col % size, y = col / size % size, plane = col / (size * size);
    Float8 values = {};
#pragma unroll
    for (float &value : values.v) {
        const int channel = args.temporal == 2 ? plane / 2 : plane, time = plane - channel * args.temporal;
        if (index >= 0 && channel < 3) {
            const size_t at = corner + y * pitch + x * 3 + channel;
            const float pixel =
                args.floats ? reinterpret_cast<const float *>(job.frames[time])[at] : job.frames[time][at];
            value = (pixel - args.mean[channel]) / args.deviation[channel];
        }
        if (++x == size) {
            x = 0;
            y = y + 1 < size ? y + 1 : 0;
            plane += y == 0;
        }
    }
    store_float8(row_of<T>(args.out, job.grid.first_row + warp_row()) + col, values);
}

void fv_cuda_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count)
{
    static_assert(FV_MAX_TEMPORAL == 2);
    in_launches(
        jobs, count,
        [&](const fv_patchify_job &job) { return args->order.prefix + job.grid.width * job.grid.height; },
        [&](const Jobs<fv_patchify_job> &some, int taken, int rows) {
            with_type(args->out.dtype, [&](auto t) {
                launch(s, "patchify", patchify_kernel<decltype(t)>, warp_per_row(rows, taken, args->out.cols),
                       *args, some);
            });
        });
}
