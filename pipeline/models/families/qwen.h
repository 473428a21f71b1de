/* Qwen's towers. All pair frames, use RoPE over rows and columns, and merge 2 x 2 patches into a token. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_QWEN_H
#define FV_PIPELINE_MODELS_FAMILIES_QWEN_H

#include "pipeline/models/families/importer.h"

void fv_read_qwen3_vl(fv_importer *im);
void fv_read_qwen3_5(fv_importer *im);
void fv_read_qwen4(fv_importer *im);
void fv_read_qwen2_5_vl(fv_importer *im);
void fv_read_qwen2_vl(fv_importer *im);

#endif
