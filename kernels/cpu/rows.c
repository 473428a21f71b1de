/* The operations that work row by row. They take so little of the time that most just share the reference's
 * code out among the threads. */
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/reference/reference.h"

/* Each of `count` jobs is cut into enough shares to give every thread a few tasks. */
typedef struct row_call {
    fv_stream *stream;
    const void *args, *jobs;
    int shares;
} row_call;

static void run_jobs(fv_stream *s, const void *args, const void *jobs, int count, fv_pool_fn *task)
{
    const fv_cpu *cpu = fv_cpu_of(s);
    row_call call = {s, args, jobs, FV_DIV_UP(2 * cpu->threads, FV_MAX(count, 1))};
    fv_pool_run(cpu->pool, count * call.shares, task, &call);
}

static void patchify_share(void *context, int index, int worker)
{
    const row_call *call = context;
    const fv_patchify_args *args = call->args;
    const fv_patchify_job *job = (const fv_patchify_job *)call->jobs + index / call->shares;
    const fv_range rows =
        fv_share(fv_grid_rows(&job->grid, &args->order), 1, call->shares, index % call->shares);
    (void)worker;
    for (int row = rows.first; row < rows.first + rows.count; row++)
        fv_reference_patchify_row(args, job, row);
}

void fv_cpu_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count)
{
    run_jobs(s, args, jobs, count, patchify_share);
}

static void resample_table(const fv_position_args *args, const fv_position_job *job, int x, int y, float *out)
{
    const float *across = (const float *)job->x.weights + (size_t)x * job->x.width;
    const float *down = (const float *)job->y.weights + (size_t)y * job->y.width;
    const size_t cols = args->out.cols, stride = args->table_width * cols;
    const float *corner = args->table + job->y.first[y] * stride + job->x.first[x] * cols;
    memset(out, 0, cols * sizeof *out);
    for (int j = 0; j < job->y.width; j++) {
        for (int i = 0; i < job->x.width; i++) {
            const float weight = down[j] * across[i], *entry = corner + j * stride + i * cols;
#pragma omp simd
            for (size_t col = 0; col < cols; col++)
                out[col] += weight * entry[col];
        }
    }
}

static void position_share(void *context, int index, int worker)
{
    const row_call *call = context;
    const fv_position_args *args = call->args;
    const fv_position_job *job = (const fv_position_job *)call->jobs + index / call->shares;
    const fv_range rows =
        fv_share(fv_grid_rows(&job->grid, &args->order), 1, call->shares, index % call->shares);
    (void)worker;
    for (int row = rows.first; row < rows.first + rows.count; row++)
        fv_reference_position_row(args, job, row, resample_table);
}

void fv_cpu_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count)
{
    run_jobs(s, args, jobs, count, position_share);
}

typedef struct norm_job {
    const fv_matrix *in, *out;
} norm_job;

static void norm_share(void *context, int index, int worker)
{
    const row_call *call = context;
    const norm_job *job = call->jobs;
    const fv_range rows = fv_share(job->in->rows, 1, call->shares, index);
    (void)worker;
    for (int row = rows.first; row < rows.first + rows.count; row++)
        fv_cpu_of(call->stream)
            ->kernels->norm(call->args, fv_row(job->in, row), fv_row(job->out, row), job->in->cols);
}

void fv_cpu_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    if (norm->kind == FV_NORM_NONE)
        fv_reference_norm(s, norm, in, out);
    else
        run_jobs(s, norm, &(norm_job){in, out}, 1, norm_share);
}

static void pool_span(void *context, int index, int worker)
{
    const row_call *call = context;
    fv_attention_pool_args args = *(const fv_attention_pool_args *)call->args;
    (void)worker;
    args.out = fv_matrix_rows(args.out, index, 1);
    fv_reference_attention_pool(call->stream, &args, (const fv_span *)call->jobs + index, 1);
}

void fv_cpu_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans, int count)
{
    fv_pool_run(fv_cpu_of(s)->pool, count, pool_span, &(row_call){s, args, spans, 1});
}

static void gather_share(void *context, int index, int worker)
{
    const row_call *call = context;
    fv_gather_args args = *(const fv_gather_args *)call->args;
    const fv_range rows = fv_share(args.out.rows, 1, call->shares, index);
    (void)worker;
    args.out = fv_matrix_rows(args.out, rows.first, rows.count);
    args.rows += (size_t)rows.first * (args.out.cols / args.in.cols);
    fv_reference_gather(call->stream, &args);
}

void fv_cpu_gather(fv_stream *s, const fv_gather_args *args)
{
    run_jobs(s, args, NULL, 1, gather_share);
}

static void write_output_share(void *context, int index, int worker)
{
    const row_call *call = context;
    const fv_output_job *job = (const fv_output_job *)call->jobs + index / call->shares;
    const fv_range rows =
        fv_share(job->in.rows, job->mean ? job->in.rows : 1, call->shares, index % call->shares);
    (void)worker;
    if (rows.count <= 0)
        return;
    int32_t not_finite = 0;
    fv_output_job share = *job;
    share.in = fv_matrix_rows(job->in, rows.first, rows.count);
    share.out = (char *)job->out + rows.first * fv_encoded_row_bytes(job->encoding, job->dtype, job->in.cols);
    share.not_finite = &not_finite;
    fv_reference_write_output(call->stream, &share, 1);
    if (not_finite)
        __atomic_store_n(job->not_finite, 1, __ATOMIC_RELAXED);
}

void fv_cpu_write_output(fv_stream *s, const fv_output_job *jobs, int count)
{
    run_jobs(s, NULL, jobs, count, write_output_share);
}
