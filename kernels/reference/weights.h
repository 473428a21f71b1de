/* Reading a layer's weights as they lie in a checkpoint. */
#ifndef FV_KERNELS_REFERENCE_WEIGHTS_H
#define FV_KERNELS_REFERENCE_WEIGHTS_H

#include "kernels/ops/linear.h"

/* The weights of one output: what is stored, times any block scales, times `scale`. */
typedef struct fv_stored_row {
    const uint8_t *data;
    size_t bytes;
    fv_dtype dtype;              /* only for FV_WEIGHTS_FLOAT */
    const uint8_t *block_scales; /* only for FV_WEIGHTS_NVFP4 */
    float scale, bias;           /* both include the spec's LayerScale */
} fv_stored_row;

fv_stored_row fv_find_weights(const fv_linear_spec *spec, int output);

/* Expands the `inputs` weights of one output, and returns its bias. */
float fv_read_weights(const fv_linear_spec *spec, int output, float *weights);

#endif
