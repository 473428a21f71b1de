/* Matrix products through cuBLASLt, in floats and in FP8. */
#ifndef FV_KERNELS_CUDA_LINEAR_CUBLASLT_H
#define FV_KERNELS_CUDA_LINEAR_CUBLASLT_H

#include "kernels/cuda/rows/operand.h"

typedef struct fv_cublaslt fv_cublaslt;
typedef struct fv_matmul fv_matmul; /* one layer's product, with its algorithm chosen */

fv_cublaslt *fv_cublaslt_open(fovea_error *err);
void fv_cublaslt_close(fv_cublaslt *lt);

/* out = [out +] [tanh GELU](in weights' [+ bias]). `dtype` is that of the output and the bias, and of the
 * operands unless they are E4M3, whose scales the caller must apply. Every run has weights of the same shape.
 * In fp32 there can be no bias. */
fv_matmul *fv_matmul_create(fv_cublaslt *lt, fv_dtype dtype, const fv_operand *weights, const void *bias,
                            bool gelu, fovea_error *err);
void fv_matmul_run(fv_stream *s, const fv_matmul *matmul, const fv_operand *weights, const fv_operand *in,
                   const fv_matrix *out, bool accumulate);
void fv_matmul_destroy(fv_matmul *matmul);

#endif
