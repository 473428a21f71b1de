/* A packed linear layer: made in layer.c, and run in linear.c. */
#ifndef FV_KERNELS_CUDA_LINEAR_LAYER_H
#define FV_KERNELS_CUDA_LINEAR_LAYER_H

#include "kernels/cuda/linear/cublaslt.h"
#include "kernels/cuda/launchers.h"

struct fv_linear {
    fv_weight_format format;
    int cols;           /* of the input */
    fv_operand weights; /* for FV_WEIGHTS_NVFP4 only their shape: they are expanded into scratch */
    fv_nvfp4_weights nvfp4;
    void *bias; /* floats, unless cuBLASLt adds it */

    fv_norm norm;
    bool finishes_norm; /* can take an fv_half_normed; the norm's bias is then in the layer's */
    float *gained_sums;
    bool fake_inputs;
    fv_activation activation; /* what `product`, if there is one, leaves to do */
    fv_product *product;
    bool bare_product; /* it leaves the bias and the residual too */

    void *memory; /* holds all of the above */
    size_t bytes;
};

/* Where a layer's quantized input lies in `scratch`. */
static inline fv_operand fv_fp8_inputs(const fv_linear *layer, void *scratch, int rows)
{
    const size_t pitch = layer->weights.pitch;
    return (fv_operand){scratch, rows, layer->weights.row_bytes, pitch,
                        (float *)((char *)scratch + (size_t)rows * pitch)};
}

/* Where the input of a layer that finishes its norm lies in `scratch`. */
static inline fv_half_normed fv_half_normed_inputs(const fv_linear *layer, void *scratch, int rows)
{
    return (fv_half_normed){layer->norm.gain, scratch,
                            (float *)((char *)scratch + (size_t)rows * layer->weights.row_bytes),
                            layer->cols / FV_MOMENT_SPAN};
}

/* Whether cuBLASLt's product needs a matrix of its own. */
static inline bool fv_product_apart(const fv_linear *layer)
{
    return layer->product && (layer->activation == FV_SWIGLU || layer->bare_product);
}

#endif
