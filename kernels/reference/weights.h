/* Reading a layer's weights as they lie in a checkpoint. */
#ifndef FV_KERNELS_REFERENCE_WEIGHTS_H
#define FV_KERNELS_REFERENCE_WEIGHTS_H

#include "kernels/ops/linear.h"

/* The weights of one output: what is stored, times any block scales, times `scale`. */
typedef struct fv_stored_row {
    const uint8_t *data;
    size_t bytes;
    fv_dtype dtype;              /* only for FV_WEIGHTS_FLOAT */
    const uint8_t *block_scales; /* null if the format has none */
    float scale, bias;           /* both include the spec's LayerScale */
} fv_stored_row;

fv_stored_row fv_find_weights(const fv_linear_spec *spec, int output);

/* How many products an output sums: the inputs, and in INT8 the padding that rotating has filled. */
int fv_summed_inputs(const fv_linear_spec *spec);

/* Expands that many weights of one output, and returns its bias. */
float fv_read_weights(const fv_linear_spec *spec, int output, float *weights);

#endif
