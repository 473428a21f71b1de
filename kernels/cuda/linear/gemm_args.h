/* The arguments of our GEMMs, and the fused norm that passes from one call to the next. */
#ifndef FV_KERNELS_CUDA_LINEAR_GEMM_ARGS_H
#define FV_KERNELS_CUDA_LINEAR_GEMM_ARGS_H

#include "kernels/cuda/rows/operand.h"

enum { FV_MOMENT_COLS = 64 };

/* A fused norm is split between two GEMMs, and this is what passes from the first to the second. The second
 * wants w . norm(x), which for gain g and bias b is
 *
 *     (w . (g x) - mean(x) w . g) / deviation(x) + w . b
 *
 * So the GEMM that writes x also writes g x, and the moments of x. The second multiplies g x by its weights,
 * and centres and scales the products. w . g and w . b do not depend on x, and are found at packing.
 *
 * Folding g into the weights would spare the copy, but would round them a second time. That error is the same
 * in every token, so unlike the activations' it does not average out in a pooled vector. */
typedef struct fv_partial_norm {
    const float *gain;
    void *data;     /* g x: dense, and of the same type as x. Null if there is no fused norm. */
    float *moments; /* [chunks][rows][sum, sum of squares] */
    int chunks;     /* in a row, of FV_MOMENT_COLS columns each */
} fv_partial_norm;

typedef struct fv_gemm_args {
    fv_linear_args call;        /* of `call.in`, only the width is used */
    fv_operand weights, inputs; /* if they are quantized, the output must be bf16 */
    /* No queued kernel writes the weights or their features' terms, so both may be read before those end. */
    bool constant_weights;
    const float *bias;
    fv_activation activation;
    fv_norm_kind norm; /* the fused norm that this GEMM completes; `inputs` is then `norm_in.data` */
    float epsilon;
    const float *gain_weight_sums; /* w . g, by feature */
    fv_partial_norm norm_in;       /* what the previous GEMM left for this one */
    fv_partial_norm norm_out;      /* what this one leaves for the next */
} fv_gemm_args;

#endif
