/* Swin: levels of blocks that attend within windows, every other one shifted. A classifier is not read. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_SWIN_H
#define FV_PIPELINE_MODELS_FAMILIES_SWIN_H

#include "pipeline/models/families/importer.h"

void fv_read_swin(fv_importer *im);

#endif
