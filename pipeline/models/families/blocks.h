/* Reads transformer blocks. Every family has the same block, and stores it under its own names. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_BLOCKS_H
#define FV_PIPELINE_MODELS_FAMILIES_BLOCKS_H

#include "pipeline/models/families/layers.h"

typedef struct fv_block_layout {
    const char *norms[2];  /* before attention, and before the MLP */
    const char *scales[2]; /* LayerScale after attention and after the MLP, or null */
    fv_linear_names qkv, projection, up, down;
    fv_norm_kind norm;
    float epsilon;
    int hidden; /* the width of the MLP's `down` input; a gated `up` has twice as many outputs */
    fv_activation activation;
} fv_block_layout;

/* transformers saves ViT, DINOv2 and Swin under the names that they were published with, but uses others in
 * memory, which state_dict() and save_original_format=False keep. This gives the layers those others. */
void fv_use_module_names(fv_block_layout *layout);

/* Reads block `index` from the current scope. The block's level and the model's rope_theta must be set. */
void fv_read_block(fv_importer *im, int index, const fv_block_layout *layout);
/* Reads every block, from the scopes "LIST.0.", "LIST.1." and so on, and then leaves the scope. */
void fv_read_blocks(fv_importer *im, const char *list, const fv_block_layout *layout);

#endif
