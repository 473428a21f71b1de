/* Opening a model in the precision that the options ask for, to run it or to write it. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_OPEN_MODEL_H
#define FV_PIPELINE_ENGINE_SETTINGS_OPEN_MODEL_H

#include <fovea/fovea.h>

#include "pipeline/models/model.h"

/* Finds, opens and quantizes the model of checked options. Close it even if this fails. */
fovea_status fv_open_model(const fovea_options *options, fv_model **model, fovea_error *err);

/* Does the work of fovea_quantize. */
fovea_status fv_write_quantized(const fovea_options *options, const char *folder, fovea_error *err);

#endif
