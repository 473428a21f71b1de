/* One pass over cuBLASLt's product, for whatever its own epilogues cannot do. */
#ifndef FV_KERNELS_CUDA_LINEAR_EPILOGUE_PASS_H
#define FV_KERNELS_CUDA_LINEAR_EPILOGUE_PASS_H

#include "kernels/backend.h"

FV_BEGIN_C

typedef struct fv_epilogue_args {
    fv_linear_args call;
    fv_matrix product; /* may be `call.out` itself */
    const float *bias; /* null if cuBLASLt has already added both the bias and the residual */
    const float *row_scales, *feature_scales; /* of FP8 operands; they are applied only with a `bias` */
    fv_activation activation;
} fv_epilogue_args;

/* Queues nothing if nothing is left to do. */
void fv_cuda_epilogue_pass(fv_stream *s, const fv_epilogue_args *args);

FV_END_C
#endif
