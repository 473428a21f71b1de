/* What callers may know of a model. */
#ifndef FV_PIPELINE_MODELS_SPEC_INFO_H
#define FV_PIPELINE_MODELS_SPEC_INFO_H

#include "kernels/backend.h"

/* One of a checkpoint's towers: that for pictures, or that for text. It needs no device, and is read-only
 * once shared, so any thread may use it. */
typedef struct fv_model fv_model;

enum { FV_LAYER_NAME_SIZE = 24 }; /* of a name such as "blocks.11.qkv" */

/* How the checkpoint's video processor samples and sizes a clip. A model without one gets 2 fps and the
 * bounds of its pictures. */
typedef struct fv_clip_info {
    /* If set, frames are sampled as Qwen2-VL does: their number n is a multiple of `temporal`, and frame i is
     * trunc(i * total / n). Otherwise they are sampled as Qwen3-VL does: any number, spread from the first
     * frame to the last. */
    bool strided;
    bool reports_seconds_per_grid; /* its language model needs second_per_grid_ts: temporal / sampled fps */
    double fps;
    int min_frames, max_frames;
    int64_t min_pixels, max_pixels;         /* of each frame; min_pixels may be 0 */
    int64_t min_total_pixels, total_pixels; /* of all frames together; 0 for no bound */
} fv_clip_info;

typedef struct fv_model_info {
    const char *family; /* "qwen3_vl", "dinov2" */
    int dim;            /* columns of `pooled` */
    int token_cols;     /* columns of `tokens`, deepstack included */
    int deepstack;      /* how many inner blocks add their features to `tokens` */
    int merge;          /* merge x merge patches make one token */
    int patch;          /* a patch's side, in pixels */
    int temporal;       /* frames in one segment */
    int prefix;         /* special tokens in each segment */
    int rows_per_token; /* the tower has at least this many rows for each row of `tokens` */
    int sample_bytes;   /* of a resized picture: 1, or 4 where transformers resizes floats */
    int hidden_states;  /* as many as transformers has; 0 if their rows are in another order there */
    int label_count;    /* 0 without a classifier */
    char **labels;
    bool pooled_by_default;
    bool fixed_size;                /* pictures get one size by default, so min_pixels = max_pixels */
    bool takes_size;                /* such a model also runs at a size that the request gives */
    int64_t min_pixels, max_pixels; /* the checkpoint's bounds on a resized picture */
    fv_clip_info clip;
    int64_t parameters;
    fv_weight_format format; /* of the blocks' layers, except those that keep_layers names */
} fv_model_info;

typedef struct fv_text_info {
    int max_tokens; /* a longer text is cut; no segment has more rows */
    /* A picture's and a text's logit is logit_scale times their cosine, plus logit_bias. The scale is already
     * exponentiated. CLIP's bias is 0. */
    double logit_scale, logit_bias;
} fv_text_info;

#endif
