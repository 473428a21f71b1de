/* Turns a layer as the checkpoint has it into one that the back end can run. */
#ifndef FV_PIPELINE_MODELS_RUN_PACK_H
#define FV_PIPELINE_MODELS_RUN_PACK_H

#include "pipeline/models/spec/architecture.h"

/* `format` is the layer's own, or that in which it is stored. The caller gives *packed to linear_destroy. */
fovea_status fv_pack_layer(const fv_model *m, const fv_layer *layer, fv_weight_format format,
                           fv_backend *backend, fv_linear **packed, fovea_error *err);

#endif
