/* Chooses which of a model's layers run in low precision. */
#ifndef FV_PIPELINE_MODELS_QUANT_SELECT_H
#define FV_PIPELINE_MODELS_QUANT_SELECT_H

#include "pipeline/models/spec/info.h"

typedef struct fv_quantization {
    fv_weight_format format; /* FV_WEIGHTS_FLOAT takes the checkpoint as it is, quantized or not */
    const char *keep;        /* null, or layers to leave unquantized: "blocks.0.*,*.down" */
    bool fake_inputs;        /* with NVFP4, round the layers' inputs too */
    bool measure;            /* load the original layers too, for fv_tower_losses */
} fv_quantization;

/* Decides how each layer will be loaded. Call it once, before the model is shared, hashed or loaded. */
fovea_status fv_model_quantize(fv_model *model, const fv_quantization *q, fovea_error *err);

#endif
