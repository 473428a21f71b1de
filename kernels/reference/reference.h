/* The plain C twin of every operation: fp32 in memory, double in between, and no thought for speed. */
#ifndef FV_KERNELS_REFERENCE_REFERENCE_H
#define FV_KERNELS_REFERENCE_REFERENCE_H

#include "kernels/host/host.h"

/* These compute one row, counted from the segment's first, so that the CPU back end can divide rows among
 * threads. */
void fv_reference_patchify_row(const fv_patchify_args *args, const fv_patchify_job *job, int row);
typedef void fv_table_resampler(const fv_position_args *args, const fv_position_job *job, int x, int y,
                                float *out);
void fv_reference_position_row(const fv_position_args *args, const fv_position_job *job, int row,
                               fv_table_resampler *resample);
void fv_reference_norm_row(const fv_norm *norm, const float *in, float *out, int cols); /* may alias */

/* Writes out[head_dim] for one query, given its first key and value, and room for a score per key. */
typedef struct fv_reference_head {
    const float *keys, *values;
    size_t stride;
    int rows, head_dim;
    float scale;
} fv_reference_head;
void fv_reference_attend(const fv_reference_head *head, const float *query, double *scores, float *out);

/* The largest magnitude, NaNs aside. */
float fv_reference_largest(const float *values, int count);
/* These round a row in place, as a quantized layer does with its input. */
void fv_reference_round_fp8(float *row, int cols);
void fv_reference_round_int8(float *row, int cols); /* also pads it to whole groups, and rotates it */
void fv_reference_round_nvfp4(float *row, int cols, float amax);

fv_linear *fv_reference_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err);
fovea_status fv_reference_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err);
void fv_reference_linear_destroy(fv_backend *b, fv_linear *layer);

void fv_reference_jpeg(fv_stream *s, const fv_jpeg_job *jobs, int count);
void fv_reference_resize(fv_stream *s, const fv_resize_job *jobs, int count);
void fv_reference_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs,
                           int count);
void fv_reference_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs,
                            int count);
void fv_reference_linear(fv_stream *s, const fv_linear *handle, const fv_linear_args *args);
void fv_reference_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);
void fv_reference_attention(fv_stream *s, const fv_segments *handle, const fv_attention_args *args);
void fv_reference_window_attention(fv_stream *s, const fv_window_args *args);
void fv_reference_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans,
                                 int count);
void fv_reference_gather(fv_stream *s, const fv_gather_args *args);
void fv_reference_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *args);
void fv_reference_write_output(fv_stream *s, const fv_output_job *jobs, int count);

static inline double fv_reference_dot(const float *a, const float *b, int count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

#endif
