/* How a checkpoint names the parts of a quantized weight. Checkpoints outlive releases, so no row may change.
 */
#ifndef FV_PIPELINE_MODELS_SPEC_STORED_H
#define FV_PIPELINE_MODELS_SPEC_STORED_H

#include <assert.h>

#include "kernels/ops/formats.h"
#include "pipeline/checkpoint/safetensors.h"

typedef struct fv_stored_names {
    const char *type;               /* of NAME.weight */
    const char *scales;             /* the member beside it that holds the scales of rows or blocks */
    const char *method, *algorithm; /* quant_method and quant_algo in the settings */
} fv_stored_names;

#define FV_TENSOR_SCALE_MEMBER ".weight_scale_2"

/* Other tools store INT8 without a rotation, beside a `weight_scale`. Ours has scales of another name, so
 * that neither can be mistaken for the other. */
static inline const fv_stored_names *fv_stored_names_of(fv_weight_format format)
{
    static const fv_stored_names names[FV_WEIGHT_FORMATS] = {
        [FV_WEIGHTS_FP8] = {FV_E4M3_TYPE, ".weight_scale", "modelopt", "FP8_PER_CHANNEL_PER_TOKEN"},
        [FV_WEIGHTS_NVFP4] = {FV_BYTE_TYPE, ".weight_scale", "modelopt", "W4A16_NVFP4"},
        [FV_WEIGHTS_INT8] = {FV_INT8_TYPE, ".weight_rotated_scale", "fovea", "INT8_HADAMARD_128"},
    };
    assert(names[format].type); /* floats have no row */
    return &names[format];
}

#endif
