/* The formats of a linear layer's weights, and fake quantization. */
#ifndef FV_KERNELS_OPS_FORMATS_H
#define FV_KERNELS_OPS_FORMATS_H

#include "base/dtype.h"
#include "kernels/int8.h"
#include "kernels/minifloat.h"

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
    /* Signed bytes, times a scale for each row. A row was padded with zeros to whole groups of 128, and then
       rotated and rounded as int8.h defines; it is stored with its padding. Its scale includes the 1 / 128
       that undoes both rotations. After the norm, each row of the input is padded, rotated and rounded in the
       same way, in fp32, though a GPU first rounds the norm's result to bf16, and a back end may take the
       stages of butterflies in any order. The products are summed exactly, in 32 bits, and the sum is
       multiplied by both scales. A row of the input that holds a NaN or an infinity gives NaNs. */
    FV_WEIGHTS_INT8,
    FV_WEIGHT_FORMATS, /* how many there are */
} fv_weight_format;

typedef struct fv_format_traits {
    const char *name;   /* as the setting `precision` has it */
    int bits;           /* of a weight; a float's depend on its type */
    int multiple;       /* a stored row is padded to a multiple of this many weights */
    bool row_scales;    /* each row has an fp32 scale */
    bool block_scales;  /* each `multiple` weights have an E4M3 scale, and the tensor has an fp32 one */
    bool rounds_inputs; /* the layer's input is quantized too, with a scale for each row */
} fv_format_traits;

/* For host code. */
static inline const fv_format_traits *fv_traits_of(fv_weight_format format)
{
    static const fv_format_traits traits[FV_WEIGHT_FORMATS] = {
        {"float", 0, 1, false, false, false},
        {"fp8", 8, 1, true, false, true},
        {"nvfp4", 4, FV_NVFP4_BLOCK, false, true, false},
        {"int8", 8, FV_INT8_GROUP, true, false, true},
    };
    return &traits[format];
}

/* The weights in a stored row, with its padding. */
static inline int fv_stored_inputs(fv_weight_format format, int inputs)
{
    return FV_ROUND_UP(inputs, fv_traits_of(format)->multiple);
}

/* `dtype` matters only for FV_WEIGHTS_FLOAT. */
static inline size_t fv_stored_row_bytes(fv_weight_format format, fv_dtype dtype, int inputs)
{
    const size_t count = (size_t)fv_stored_inputs(format, inputs);
    return format == FV_WEIGHTS_FLOAT ? count * fv_dtype_size(dtype) : count * fv_traits_of(format)->bits / 8;
}

/* The bytes of one row's scales. */
static inline size_t fv_stored_scale_bytes(fv_weight_format format, int inputs)
{
    const fv_format_traits *traits = fv_traits_of(format);
    return traits->block_scales ? (size_t)FV_DIV_UP(inputs, traits->multiple)
           : traits->row_scales ? sizeof(float)
                                : 0;
}

/* A tensor as it lies in a checkpoint: in host memory, dense, row-major and perhaps unaligned. */
typedef struct fv_weight_rows {
    const void *data;
    fv_dtype dtype; /* FV_WEIGHTS_FLOAT */
    int rows;
    const void *scales; /* a float for each row, or a byte for each block, as the format's traits say */
    float tensor_scale; /* with block scales */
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
