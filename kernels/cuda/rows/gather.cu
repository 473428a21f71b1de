/* Gathering rows, with a warp for each row of the output. */
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/runtime/launch.cuh"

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
