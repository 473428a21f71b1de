/* The original Vision Transformer. Its pooler is not read. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_VIT_H
#define FV_PIPELINE_MODELS_FAMILIES_VIT_H

#include "pipeline/models/families/importer.h"

void fv_read_vit(fv_importer *im);

/* The embedding, which DINOv2 shares. The width and the patch size must be set. */
void fv_read_vit_embedding(fv_importer *im, int registers);

#endif
