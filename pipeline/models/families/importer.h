/* The state of reading one checkpoint into an fv_model.
 *
 * The first error sticks in `err`, and later calls return harmless values, so a family is written as a plain
 * list of what it needs. The order in which it reads tensors and adds layers is part of its fingerprint. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_IMPORTER_H
#define FV_PIPELINE_MODELS_FAMILIES_IMPORTER_H

#include "pipeline/checkpoint/section.h"
#include "pipeline/models/spec/architecture.h"

typedef struct fv_importer {
    fv_model *model;
    fv_section config, processor, video_processor;
    /* A tensor's full name is root + scope + name: "model.visual." "blocks.3." "norm1.weight". */
    fv_tensor_name root;
    char scope[64];
    fovea_error *err;
} fv_importer;

#endif
