/* Opening a model in the precision that the options ask for, to run it or to write it. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_OPEN_MODEL_H
#define FV_PIPELINE_ENGINE_SETTINGS_OPEN_MODEL_H

#include <fovea/fovea.h>

#include "pipeline/models/model.h"

/* Finds, opens and quantizes the model of checked options. Close it even if this fails. */
fovea_status fv_open_model(const fovea_options *options, fv_model **model, fovea_error *err);

/* Opens that model's text side, if the options ask for it and there is one. Otherwise *text is null, and
 * `refusal` says why. */
fovea_status fv_open_text_side(const fovea_options *options, const fv_model *model, fv_text_side **text,
                               fovea_error *refusal, fovea_error *err);

/* Does the work of fovea_quantize. */
fovea_status fv_write_quantized(const fovea_options *options, const char *folder, fovea_error *err);

#endif
