/* The tower's input: each patch's pixels, position embedding and RoPE angles. */
#include <math.h>
#include <string.h>

#include "kernels/reference/reference.h"

static float sample(const fv_patchify_args *args, const uint8_t *frame, size_t at)
{
    return args->floats ? ((const float *)frame)[at] : (float)frame[at];
}

void fv_reference_patchify_row(const fv_patchify_args *args, const fv_patchify_job *job, int row)
{
    float *out = fv_row(&args->out, job->grid.first_row + row);
    memset(out, 0, (size_t)args->out.cols * sizeof *out);
    if (row < args->order.prefix)
        return;
    int grid_x, grid_y;
    fv_patch_position(row - args->order.prefix, job->grid.width, args->order.merge, &grid_x, &grid_y);
    const size_t patch = args->patch, stride = job->grid.width * patch * 3;
    const size_t corner = grid_y * patch * stride + grid_x * patch * 3;
    for (int c = 0; c < 3; c++)
        for (int t = 0; t < args->temporal; t++)
            for (size_t y = 0; y < patch; y++)
                for (size_t x = 0; x < patch; x++)
                    *out++ = (sample(args, job->frames[t], corner + y * stride + x * 3 + c) - args->mean[c]) /
                             args->deviation[c];
}

void fv_reference_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count)
{
    (void)s;
    for (const fv_patchify_job *job = jobs; job < jobs + count; job++)
        for (int row = 0; row < fv_grid_rows(&job->grid, &args->order); row++)
            fv_reference_patchify_row(args, job, row);
}

static void resample_table(const fv_position_args *args, const fv_position_job *job, int x, int y, float *out)
{
    const float *across = (const float *)job->x.weights + (size_t)x * job->x.width;
    const float *down = (const float *)job->y.weights + (size_t)y * job->y.width;
    const size_t cols = args->out.cols, stride = args->table_width * cols;
    const float *corner = args->table + job->y.first[y] * stride + job->x.first[x] * cols;
    for (size_t col = 0; col < cols; col++) {
        double sum = 0;
        for (int j = 0; j < job->y.width; j++)
            for (int i = 0; i < job->x.width; i++)
                sum += (double)down[j] * across[i] * corner[j * stride + i * cols + col];
        out[col] = (float)sum;
    }
}

static float coordinate(const fv_position_args *args, int index, int count)
{
    return args->centred ? 2 * (((float)index + 0.5f) / (float)count) - 1 : (float)index;
}

static void write_cos_sin(const fv_position_args *args, float x, float y, float *cos_sin)
{
    const int frequencies = args->head_dim / 4;
    for (int i = 0; i < 2 * frequencies; i++) {
        const float angle = (i < frequencies ? y : x) * args->frequencies[i % frequencies];
        *cos_sin++ = (float)cos((double)angle);
        *cos_sin++ = (float)sin((double)angle);
    }
}

void fv_reference_position_row(const fv_position_args *args, const fv_position_job *job, int row,
                               fv_table_resampler *resample)
{
    const int batch_row = job->grid.first_row + row;
    float *out = fv_row(&args->out, batch_row);
    const size_t bytes = (size_t)args->out.cols * sizeof *out;
    float across = 0, down = 0;
    if (row < args->order.prefix) {
        memcpy(out, args->prefix_rows + (size_t)row * args->out.cols, bytes);
    } else {
        int x, y;
        fv_patch_position(row - args->order.prefix, job->grid.width, args->order.merge, &x, &y);
        if (args->table)
            resample(args, job, x, y, out);
        else
            memset(out, 0, bytes);
        across = coordinate(args, x, job->grid.width);
        down = coordinate(args, y, job->grid.height);
    }
    if (args->cos_sin)
        write_cos_sin(args, across, down, args->cos_sin + (size_t)batch_row * args->head_dim);
}

void fv_reference_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs,
                            int count)
{
    (void)s;
    for (const fv_position_job *job = jobs; job < jobs + count; job++)
        for (int row = 0; row < fv_grid_rows(&job->grid, &args->order); row++)
            fv_reference_position_row(args, job, row, resample_table);
}
