/* DINOv2: a ViT with LayerScale and resampled positions, and optionally SwiGLU and registers. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_DINOV2_H
#define FV_PIPELINE_MODELS_FAMILIES_DINOV2_H

#include "pipeline/models/families/importer.h"

void fv_read_dinov2(fv_importer *im);
void fv_read_dinov2_with_registers(fv_importer *im);

#endif
