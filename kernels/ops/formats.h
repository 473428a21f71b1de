/* The formats of a linear layer's weights, and fake quantization. */
#ifndef FV_KERNELS_OPS_FORMATS_H
#define FV_KERNELS_OPS_FORMATS_H

#include "base/dtype.h"

/* The format in which a layer's weights are given to a back end, and in which it keeps them. minifloat.h
 * defines E4M3 and E2M1. */
typedef enum fv_weight_format {
    FV_WEIGHTS_FLOAT = 0,
    /* E4M3, times a scale for each row. The input is quantized too. After the norm, each of its rows gets the
       scale max|x| / 448, is divided by that and is rounded to E4M3. The product is then multiplied by both
       scales. */
    FV_WEIGHTS_FP8,
    /* E2M1, times an E4M3 scale for each block of 16 in a row, times an fp32 scale for the tensor. A byte
       holds two columns, with the even one in its low half, and rows are padded to whole blocks. Back ends
       expand the weights as they use them. */
    FV_WEIGHTS_NVFP4,
} fv_weight_format;

/* A tensor as it lies in a checkpoint: in host memory, dense, row-major and perhaps unaligned. */
typedef struct fv_weight_rows {
    const void *data;
    fv_dtype dtype; /* FV_WEIGHTS_FLOAT */
    int rows;
    const void *scales; /* FV_WEIGHTS_FP8: a float for each row. FV_WEIGHTS_NVFP4: a byte for each block. */
    float tensor_scale; /* FV_WEIGHTS_NVFP4 */
} fv_weight_rows;

/* Rounds every value to NVFP4 and back, as fv_nvfp4_step and fv_nvfp4_round in minifloat.h do. Blocks restart
 * with each row. The arrays are dense, need only their type's alignment, and may be the same. */
typedef struct fv_fake_nvfp4_args {
    const void *in;
    void *out;
    fv_dtype dtype; /* any, whatever the back end's precision */
    int64_t rows, cols;
    const float *amax; /* the tensor's largest magnitude, or what calibration put in its place */
} fv_fake_nvfp4_args;

#endif
