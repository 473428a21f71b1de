/* DINOv3's ViT: RoPE in place of a position table, and pictures that are resized as floats. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_DINOV3_H
#define FV_PIPELINE_MODELS_FAMILIES_DINOV3_H

#include "pipeline/models/families/importer.h"

void fv_read_dinov3(fv_importer *im);

#endif
