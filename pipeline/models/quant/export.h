/* Writes a quantized tower as a checkpoint of its own, laid out as Model-Optimizer exports them. */
#ifndef FV_PIPELINE_MODELS_QUANT_EXPORT_H
#define FV_PIPELINE_MODELS_QUANT_EXPORT_H

#include "pipeline/models/spec/info.h"

/* The model must have been through fv_model_quantize. `folder` must be absent or empty, and appears whole or
 * not at all. */
fovea_status fv_model_write(const fv_model *model, const char *folder, int threads, fovea_error *err);

#endif
