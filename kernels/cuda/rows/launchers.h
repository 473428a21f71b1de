/* The kernels that work row by row. Each function queues them on a stream, and faults the back end if that
 * fails. Those without a comment are operations of kernels/backend.h. */
#ifndef FV_KERNELS_CUDA_ROWS_LAUNCHERS_H
#define FV_KERNELS_CUDA_ROWS_LAUNCHERS_H

#include "kernels/cuda/rows/operand.h"

FV_BEGIN_C

/* A row must fit the registers of one thread block. */
enum { FV_CUDA_MAX_NORM_COLS = 32768 };

void fv_cuda_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);

/* These quantize a linear layer's input in the same pass as its norm, whose kind may be FV_NORM_NONE. The
 * first turns bf16 into E4M3 or INT8, as `out` says, and a scale for each row. The second rounds to NVFP4 and
 * back. */
void fv_cuda_norm_to_bytes(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand *out);
void fv_cuda_norm_to_nvfp4(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);

void fv_cuda_gather(fv_stream *s, const fv_gather_args *args);
void fv_cuda_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *args);
void fv_cuda_write_output(fv_stream *s, const fv_output_job *jobs, int count);

FV_END_C
#endif
