/* The kernels that turn a checkpoint's tensors into the weights that a GEMM reads. */
#ifndef FV_KERNELS_CUDA_LINEAR_PACK_H
#define FV_KERNELS_CUDA_LINEAR_PACK_H

#include "kernels/cuda/rows/operand.h"

FV_BEGIN_C

/* NVFP4 weights as they stay in memory. A weight is its code, times its block's scale, times its row's. */
typedef struct fv_nvfp4_weights {
    uint8_t *codes, *block_scales;
    int blocks; /* of FV_NVFP4_BLOCK weights, in a row */
    float *row_scales;
} fv_nvfp4_weights;

typedef struct fv_pack_args {
    /* What to pack. The spec points to device memory, and has a norm only if that is fused. */
    fv_linear_spec spec;
    float gain_factor; /* the norm's gain was divided by this, so the weights are multiplied by it */

    /* Where to put it. All of this is zero to begin with, and padding stays so. */
    fv_operand weights;
    fv_nvfp4_weights nvfp4;  /* instead of `weights`, in that format */
    float *gain_weight_sums; /* for a fused norm: see fv_partial_norm */
    void *bias;
    fv_dtype bias_dtype;
} fv_pack_args;

void fv_cuda_pack(fv_stream *s, const fv_pack_args *args);

/* Writes NVFP4 weights out in the back end's type. */
void fv_cuda_expand_nvfp4(fv_stream *s, const fv_nvfp4_weights *from, const fv_operand *to);

FV_END_C
#endif
