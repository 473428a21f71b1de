/* A vision tower, as the engine sees it. This header gathers the whole interface of pipeline/models:
 *
 *     families/   read a checkpoint into a description of its tower
 *     spec/       is that description, with its digest and what it does to a picture's size
 *     quant/      quantizes its layers
 *     run/        puts it on a back end and runs batches
 *     text.h      opens the text tower beside it
 */
#ifndef FV_PIPELINE_MODELS_MODEL_H
#define FV_PIPELINE_MODELS_MODEL_H

#include "pipeline/models/quant/export.h"
#include "pipeline/models/quant/select.h"
#include "pipeline/models/run/tower.h"
#include "pipeline/models/spec/digest.h"
#include "pipeline/models/spec/geometry.h"
#include "pipeline/models/spec/info.h"
#include "pipeline/models/text.h"

/* Reads the configuration, and checks the name, type and shape of every tensor that it calls for. */
fovea_status fv_model_open(const char *folder, fv_model **model, fovea_error *err);
void fv_model_close(fv_model *model);
const fv_model_info *fv_model_describe(const fv_model *model);

#endif
