/* CLIP, SigLIP and SigLIP 2's NaFlex: one encoder, between different embeddings and heads. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_CLIP_H
#define FV_PIPELINE_MODELS_FAMILIES_CLIP_H

#include "pipeline/models/families/importer.h"

void fv_read_clip(fv_importer *im);
void fv_read_siglip(fv_importer *im);
void fv_read_naflex(fv_importer *im);

/* The text towers, which have that encoder too. SigLIP 2's is SigLIP's. */
void fv_read_clip_text(fv_importer *im, fv_text_info *info);
void fv_read_siglip_text(fv_importer *im, fv_text_info *info);

#endif
