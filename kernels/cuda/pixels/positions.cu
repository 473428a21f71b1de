/* Position embeddings and RoPE's cosines and sines, with a warp for each 256 columns of a row. */
#include "kernels/cuda/pixels/launchers.h"
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/runtime/launch.cuh"

DEVICE Float8 resample_table(const fv_position_args &args, const fv_position_job &job, int x, int y, int col)
{
    const float *x_weights = static_cast<const float *>(job.x.weights) + x * job.x.width;
    const float *y_weights = static_cast<const float *>(job.y.weights) + y * job.y.width;
    const float *corner =
        args.table + ((size_t)job.y.first[y] * args.table_width + job.x.first[x]) * args.out.cols + col;
    Float8 sum = {};
    for (int down = 0; down < job.y.width; down++) {
        for (int across = 0; across < job.x.width; across++) {
            const Float8 entry =
                load_float8(corner + ((size_t)down * args.table_width + across) * args.out.cols);
            const float weight = y_weights[down] * x_weights[across];
#pragma unroll
            for (int i = 0; i < 8; i++)
                sum.v[i] = fmaf(weight, entry.v[i], sum.v[i]);
        }
    }
    return sum;
}

template <typename T>
static __global__ void positions_kernel(const __grid_constant__ fv_position_args args,
                                        const __grid_constant__ Jobs<fv_position_job> jobs)
{
    await_previous_kernel();
    const fv_position_job &job = jobs.at[blockIdx.y];
    const int index = warp_row() - args.order.prefix, row = job.grid.first_row + warp_row();
    if (index >= job.grid.width * job.grid.height)
        return;
    int x, y; /* zero for the prefix, and so are its angles */
    fv_patch_position(max(index, 0), job.grid.width, args.order.merge, &x, &y);

    const int col = lane_col();
    if (col < args.out.cols)
        store_float8(row_of<T>(args.out, row) + col,
                     index < 0    ? load_float8(args.prefix_rows + warp_row() * args.out.cols + col)
                     : args.table ? resample_table(args, job, x, y, col)
                                  : Float8{});

    auto coordinate = [&](int at, int count) {
        return args.centred && index >= 0 ? 2 * (at + 0.5f) / count - 1 : at;
    };
    const float across = coordinate(x, job.grid.width), down = coordinate(y, job.grid.height);
    const int quarter = args.cos_sin && blockIdx.z == 0 ? args.head_dim / 4 : 0;
    for (int i = threadIdx.x % 32; i < 2 * quarter; i += 32) {
        float2 cos_sin;
        sincosf(i < quarter ? down * args.frequencies[i] : across * args.frequencies[i - quarter], &cos_sin.y,
                &cos_sin.x);
        reinterpret_cast<float2 *>(args.cos_sin + (size_t)row * args.head_dim)[i] = cos_sin;
    }
}

void fv_cuda_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count)
{
    in_launches(
        jobs, count,
        [&](const fv_position_job &job) { return args->order.prefix + job.grid.width * job.grid.height; },
        [&](const Jobs<fv_position_job> &some, int taken, int rows) {
            with_type(args->out.dtype, [&](auto t) {
                launch(s, "positions", positions_kernel<decltype(t)>,
                       warp_per_row(rows, taken, args->out.cols), *args, some);
            });
        });
}
