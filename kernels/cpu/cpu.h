/* The CPU back end's state, and its operations: each cuts the work into tasks for the kernels. */
#ifndef FV_KERNELS_CPU_CPU_H
#define FV_KERNELS_CPU_CPU_H

#include <pthread.h>

#include "base/pool.h"
#include "kernels/cpu/kernels.h"

typedef union fv_cpu_scratch {
    _Alignas(64) fv_gemm_scratch gemm;
    fv_attention_scratch attention;
} fv_cpu_scratch;

typedef struct fv_cpu {
    fv_host host;
    const fv_cpu_kernels *kernels;
    const fv_gemm_kernel *int8_gemm;
    fv_pool *pool;
    int threads;
    fv_cpu_scratch *scratch;        /* one per thread */
    fv_int8_rows *quantized;        /* null until a layer needs it */
    pthread_mutex_t quantized_lock; /* held across the loop that fills it and the loop that reads it */
} fv_cpu;

static inline fv_cpu *fv_cpu_of(fv_stream *s)
{
    return (fv_cpu *)fv_host_of(s);
}

fv_linear *fv_cpu_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err);
fovea_status fv_cpu_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err);
void fv_cpu_linear_destroy(fv_backend *b, fv_linear *layer);
void fv_cpu_linear(fv_stream *s, const fv_linear *handle, const fv_linear_args *args);
void fv_cpu_attention(fv_stream *s, const fv_segments *handle, const fv_attention_args *args);
void fv_cpu_resize_jobs(fv_stream *s, const fv_resize_job *jobs, int count);
void fv_cpu_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count);
void fv_cpu_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count);
void fv_cpu_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);
void fv_cpu_window_attention(fv_stream *s, const fv_window_args *args);
void fv_cpu_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans, int count);
void fv_cpu_gather(fv_stream *s, const fv_gather_args *args);
void fv_cpu_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *args);
void fv_cpu_write_output(fv_stream *s, const fv_output_job *jobs, int count);

#endif
