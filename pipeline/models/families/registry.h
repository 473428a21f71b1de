/* The table of families, by config.json's model_type. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_REGISTRY_H
#define FV_PIPELINE_MODELS_FAMILIES_REGISTRY_H

#include "pipeline/models/families/importer.h"

typedef struct fv_family {
    const char *model_type;
    const char *name; /* as `info` reports it */
    void (*read)(fv_importer *im);
    bool has_video_processor;
    /* These are null without a text tower. `tokenizer` is the class of a checkpoint that names none. */
    void (*read_text)(fv_importer *im, fv_text_info *info);
    const char *tokenizer;
} fv_family;

/* Returns null for an unknown model_type, and leaves an error that lists the known ones in the section. */
const fv_family *fv_find_family(const fv_section *config);

#endif
