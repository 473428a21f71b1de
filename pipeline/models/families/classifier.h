/* The linear head of a checkpoint that transformers saved as ...ForImageClassification. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_CLASSIFIER_H
#define FV_PIPELINE_MODELS_FAMILIES_CLASSIFIER_H

#include "pipeline/models/families/importer.h"

/* Call it last. Such a checkpoint keeps its tower under `tower_root`, such as "vit.", and the head beside
 * that. A head that is absent or does not fit is no error, since the tower does without it. */
void fv_read_classifier(fv_importer *im, const char *tower_root, fv_classifier classifier);

#endif
