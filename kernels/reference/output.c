#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "kernels/reference/reference.h"

static void average_rows(const fv_matrix *in, double *sums, float *out)
{
    for (int row = 0; row < in->rows; row++)
        for (int col = 0; col < in->cols; col++)
            sums[col] += fv_row(in, row)[col];
    for (int col = 0; col < in->cols; col++)
        out[col] = (float)(sums[col] / in->rows);
}

static void encode_scaled(fv_encoding encoding, const float *values, int cols, uint8_t *out)
{
    const float scale =
        fv_reference_largest(values, cols) / (encoding == FV_ENCODE_INT8 ? INT8_MAX : FV_E4M3_MAX);
    for (int col = 0; col < cols; col++) {
        const float x = scale > 0 ? values[col] / scale : 0;
        if (encoding == FV_ENCODE_INT8)
            out[col] = (uint8_t)(int)rintf(fminf(fmaxf(x, -INT8_MAX), INT8_MAX));
        else
            out[col] = fv_e4m3_code(x);
    }
    memcpy(out + cols, &scale, sizeof scale);
}

static void encode_signs(const float *values, int cols, uint8_t *out)
{
    memset(out, 0, cols / 8);
    for (int col = 0; col < cols; col++)
        out[col / 8] |= (values[col] > 0) << (7 - col % 8);
}

/* Overwrites `values`. */
static void write_row(const fv_output_job *job, float *values, int row)
{
    const int cols = job->in.cols;
    if (job->normalize) {
        const double length = fmax(sqrt(fv_reference_dot(values, values, cols)), 1e-12);
        for (int col = 0; col < cols; col++)
            values[col] = (float)(values[col] / length);
    }
    uint8_t *out = (uint8_t *)job->out + row * fv_encoded_row_bytes(job->encoding, job->dtype, cols);
    switch (job->encoding) {
    case FV_ENCODE_FLOATS:
        fv_from_floats(out, job->dtype, values, cols);
        fv_to_floats(values, out, job->dtype, cols); /* narrowing may itself overflow */
        break;
    case FV_ENCODE_SIGNS: encode_signs(values, cols, out); break;
    default: encode_scaled(job->encoding, values, cols, out);
    }
    for (int col = 0; col < cols; col++)
        if (!isfinite(values[col]))
            *job->not_finite = 1;
}

static void write_job(const fv_output_job *job, double *sums, float *values)
{
    if (job->mean) {
        average_rows(&job->in, sums, values);
        write_row(job, values, 0);
        return;
    }
    for (int row = 0; row < job->in.rows; row++) {
        memcpy(values, fv_row(&job->in, row), (size_t)job->in.cols * sizeof *values);
        write_row(job, values, row);
    }
}

void fv_reference_write_output(fv_stream *s, const fv_output_job *jobs, int count)
{
    for (const fv_output_job *job = jobs; job < jobs + count; job++) {
        double *sums = calloc(job->in.cols, sizeof *sums);
        float *values = calloc(job->in.cols, sizeof *values);
        if (sums && values)
            write_job(job, sums, values);
        else
            fv_host_of(s)->out_of_memory = true;
        free(sums);
        free(values);
    }
}
