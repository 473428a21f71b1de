/* A checkpoint's tensors by name, from one safetensors file or from shards, each opened on first need.
 * Names are given without the parts that PyTorch's wrappers add, such as "_orig_mod.". */
#ifndef FV_PIPELINE_CHECKPOINT_WEIGHTS_H
#define FV_PIPELINE_CHECKPOINT_WEIGHTS_H

#include "pipeline/checkpoint/safetensors.h"

typedef struct fv_weights fv_weights;

typedef struct fv_tensor_name {
    char text[256];
} fv_tensor_name;

fovea_status fv_weights_open(const char *folder, fv_weights **out, fovea_error *err);
/* The same for the text tower, which prefers files that are named with FV_TEXT_PREFIX. */
fovea_status fv_weights_open_text(const char *folder, fv_weights **out, fovea_error *err);
/* Invalidates every tensor. Accepts null. */
void fv_weights_close(fv_weights *weights);

const char *fv_weights_folder(const fv_weights *weights);

bool fv_weights_has(const fv_weights *weights, const char *name);
/* Finds what stands before `name` in the one tensor whose name ends so, such as "model.visual.". Leaves *root
 * alone if there is no such tensor, and fails if there are two. */
fovea_status fv_weights_find_root(const fv_weights *weights, const char *name, fv_tensor_name *root,
                                  fovea_error *err);

/* These are like fv_safetensors_peek and _get_typed. */
fv_tensor fv_weights_peek(fv_weights *weights, const char *name);
fovea_status fv_weights_get(fv_weights *weights, const char *name, const char *type, fv_shape shape,
                            fv_tensor *tensor, fovea_error *err);

/* Every tensor that fv_weights_get has returned, in the order of the calls. */
const fv_tensor *fv_weights_used(const fv_weights *weights, size_t *count);

/* See fv_safetensors_evict. */
void fv_weights_evict(const fv_weights *weights);

#endif
