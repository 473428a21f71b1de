/* What a family's file reads a checkpoint with.
 *
 * The first error sticks, and later calls return harmless values, so a family is written as a plain list of
 * what it needs. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_FAMILY_H
#define FV_PIPELINE_MODELS_FAMILIES_FAMILY_H

#include "pipeline/checkpoint/section.h"
#include "pipeline/models/spec/architecture.h"

typedef struct fv_reader {
    fv_model *model;
    fv_section config, processor, video_processor;
    const char *root; /* before every tensor's name: "model.visual." */
    char scope[64];   /* after that: "blocks.3." */
    fovea_error *err;
} fv_reader;

/* ---- The families ---- */

void fv_read_qwen3_vl(fv_reader *r);
void fv_read_qwen3_5(fv_reader *r);
void fv_read_qwen2_5_vl(fv_reader *r);
void fv_read_qwen2_vl(fv_reader *r);
void fv_read_dinov2(fv_reader *r);
void fv_read_dinov2_with_registers(fv_reader *r);
void fv_read_dinov3(fv_reader *r);
void fv_read_vit(fv_reader *r);
void fv_read_clip(fv_reader *r);
void fv_read_siglip(fv_reader *r);
void fv_read_naflex(fv_reader *r);
void fv_read_swin(fv_reader *r);

/* What DINOv2 shares with ViT. Needs the width and the patch size. */
void fv_read_vit_embedding(fv_reader *r, int registers);

/* ---- Settings ---- */

void fv_check_heads(const fv_section *s, const char *key, int heads, int width);

/* Sets the model's width, heads and depth. */
typedef struct fv_dimension {
    const char *key;
    int fallback;
} fv_dimension;
void fv_read_dimensions(fv_reader *r, const fv_section *s, fv_dimension width, fv_dimension heads,
                        fv_dimension depth);

fv_activation fv_read_activation(const fv_section *s, const char *key, const char *fallback);
/* A gated MLP's. */
fv_activation fv_read_gate(const fv_section *s, const char *key, const char *fallback);
/* int(width * mlp_ratio) */
int fv_read_mlp_ratio(const fv_section *s, int width);
/* From the number of entries in a square position table. */
int fv_read_table_side(const fv_section *s, const char *key, int fallback);

/* Needs the model's patch, merge and temporal. `fallback` is the class to assume if the file names none. */
void fv_read_processor(fv_reader *r, const char *fallback);
/* After that, for a model that never resamples its positions. Returns their side. */
int fv_read_trained_size(fv_reader *r, const fv_section *s);
/* After that too, for a family that has a video processor. */
typedef enum fv_video_class { FV_QWEN2_VIDEO, FV_QWEN3_VIDEO } fv_video_class;
void fv_read_video_processor(fv_reader *r, fv_video_class class);

/* ---- Tensors ---- */

/* Takes `usual` for the root, unless the tensor `attention_pool` is found under `other`. */
void fv_choose_root(fv_reader *r, const char *attention_pool, const char *usual, const char *other);
void fv_enter_scope(fv_reader *r, const char *format, ...) FV_PRINTF(2, 3);
void fv_leave_scope(fv_reader *r);

bool fv_has_tensor(const fv_reader *r, const char *name);
fv_tensor fv_read_tensor(fv_reader *r, const char *name, fv_shape shape);

/* Reads NAME.weight, and for a LayerNorm NAME.bias. */
fv_norm_weights fv_read_norm(fv_reader *r, const char *name, fv_norm_kind kind, int width, float epsilon);

/* A linear layer's equal parts, each NAME.weight and NAME.bias. */
typedef struct fv_linear_names {
    const char *parts[FV_MAX_PARTS];
    bool unbiased[FV_MAX_PARTS];
} fv_linear_names;

#define FV_BIASED(...) ((fv_linear_names){.parts = {__VA_ARGS__}})
#define FV_UNBIASED(name) ((fv_linear_names){{name}, {true}})

/* Adds a layer to the model and returns its index. */
int fv_add_layer(fv_reader *r, fv_layer layer);
/* The same, after reading its parts. */
int fv_read_linear(fv_reader *r, fv_linear_names names, fv_layer layer);
/* The convolution that embeds patches; `shape` is its kernel's. Needs the side of the position table. */
void fv_read_patch_layer(fv_reader *r, const char *name, fv_shape shape, bool biased);

/* How a family stores the shared block. */
typedef struct fv_block_layout {
    const char *norms[2], *scales[2]; /* before attention and the MLP; after them, if there is LayerScale */
    fv_linear_names qkv, projection, up, down;
    fv_norm_kind norm;
    float epsilon;
    int hidden; /* the MLP's width, after any gate */
    fv_activation activation;
} fv_block_layout;

/* Block `index`, from the current scope. Needs its level, and the model's rope_theta. */
void fv_read_block(fv_reader *r, int index, const fv_block_layout *layout);
/* All of them, from the scopes LIST.0. and on; then leaves the scope. */
void fv_read_blocks(fv_reader *r, const char *list, const fv_block_layout *layout);

#endif
