/* Reads linear layers, and adds them to the model. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_LAYERS_H
#define FV_PIPELINE_MODELS_FAMILIES_LAYERS_H

#include "pipeline/models/families/importer.h"

/* The names of a layer's slices, which have equal numbers of rows. Each is stored as NAME.weight and
 * NAME.bias. */
typedef struct fv_linear_names {
    const char *slices[FV_MAX_SLICES];
    bool unbiased[FV_MAX_SLICES];
} fv_linear_names;

#define FV_BIASED(...) ((fv_linear_names){.slices = {__VA_ARGS__}})
#define FV_UNBIASED(name) ((fv_linear_names){{name}, {true}})

/* Adds a layer to the model and returns its index. */
int fv_add_layer(fv_importer *im, fv_layer layer);
/* The same, after reading its slices. */
int fv_read_linear(fv_importer *im, fv_linear_names names, fv_layer layer);
/* Reads the convolution that embeds patches, whose kernel has `shape`. The side of the position table must be
 * set. */
void fv_read_patch_layer(fv_importer *im, const char *name, fv_shape shape, bool biased);

#endif
