/* Matrix products through cuBLASLt: fp32 everywhere, and fewer bits on cards other than Hopper. */
#ifndef FV_KERNELS_CUDA_LINEAR_CUBLASLT_H
#define FV_KERNELS_CUDA_LINEAR_CUBLASLT_H

#include "kernels/cuda/launchers.h"

typedef struct fv_cublaslt fv_cublaslt;
typedef struct fv_product fv_product; /* one layer's product, with its algorithm chosen */

fv_cublaslt *fv_cublaslt_open(fovea_error *err);
void fv_cublaslt_close(fv_cublaslt *lt);

/* out = [out +] [tanh GELU](in weights' [+ bias]). `dtype` is that of the output and the bias, and of the
 * operands unless they are E4M3, whose scales are left for the caller to apply. Every run has weights of the
 * same shape. fp32 takes no bias. */
fv_product *fv_product_create(fv_cublaslt *lt, fv_dtype dtype, const fv_operand *weights, const void *bias,
                              bool gelu, fovea_error *err);
void fv_product_run(fv_stream *s, const fv_product *product, const fv_operand *weights, const fv_operand *in,
                    const fv_matrix *out, bool accumulate);
void fv_product_destroy(fv_product *product);

#endif
