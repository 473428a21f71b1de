/* A tower as data. A family's file fills this in from a checkpoint; nothing else knows which family it was.
 */
#ifndef FV_PIPELINE_MODELS_SPEC_ARCHITECTURE_H
#define FV_PIPELINE_MODELS_SPEC_ARCHITECTURE_H

#include "pipeline/checkpoint/weights.h"
#include "pipeline/models/model.h"

/* Far above any published tower, and low enough that no size overflows. */
enum {
    FV_MAX_DEPTH = 128,
    FV_MAX_DEEPSTACK = 8,
    FV_MAX_LEVELS = 5,
    FV_MAX_REGISTERS = 64,
    FV_MAX_WIDTH = 1 << 16,
    FV_MAX_PATCH = 64,
    FV_MAX_MERGE = 4,
    FV_MAX_SIDE = 1 << 13, /* of a fixed-size model's input */
    FV_MAX_LAYERS = 1 + 4 * FV_MAX_DEPTH + 2 * (FV_MAX_DEEPSTACK + 1),
};

/* ---- Preprocessing ---- */

typedef enum fv_resize_rule {
    FV_RESIZE_AREA,       /* whole merged patches, within the bounds on pixels */
    FV_RESIZE_PATCHES,    /* as many whole patches as max_pixels allows */
    FV_RESIZE_STRETCH,    /* to width x height */
    FV_RESIZE_SHORT_SIDE, /* to `width`, which equals `height`, keeping the aspect ratio */
} fv_resize_rule;

typedef struct fv_processor {
    fv_resize_rule rule;
    fv_filter filter;
    int width, height;
    int crop_width, crop_height; /* from the centre; zero unless the size is fixed */
    float mean[3], deviation[3]; /* on the scale of 0 to 255 */
    bool sizes_whole_clips;      /* Qwen3-VL's rule; otherwise each frame is sized as a picture is */
} fv_processor;

/* ---- Weights, as they lie in the checkpoint ---- */

typedef struct fv_norm_weights {
    fv_norm_kind kind;
    float epsilon;
    fv_tensor gain, bias;
} fv_norm_weights;

/* Some of a layer's rows. The scales are those of a quantized checkpoint. */
typedef struct fv_part {
    int rows;
    fv_tensor weight, bias;
    fv_tensor scales;       /* FP8: one, or one for each row. NVFP4: one for each block. */
    fv_tensor tensor_scale; /* NVFP4 */
} fv_part;

/* What a layer's input has a row for. */
typedef enum fv_extent { FV_EACH_ROW, FV_EACH_TOKEN, FV_EACH_SEGMENT } fv_extent;

enum { FV_MAX_PARTS = 3, FV_LAYER_NAME_SIZE = sizeof(((fv_layer_loss *)0)->name) };

typedef struct fv_layer {
    char name[FV_LAYER_NAME_SIZE]; /* only a block's layers have one, and only they are quantized */
    int inputs, outputs;
    fv_part parts[FV_MAX_PARTS];     /* stacked */
    fv_weight_format stored, format; /* in the checkpoint, and on the device */
    fv_tensor scale;                 /* LayerScale */
    fv_norm_weights norm;            /* of the input */
    fv_activation activation;        /* FV_SWIGLU: the first half of the rows gates the second */
    bool rotated;                    /* Q, K and V, with element j of a head paired to j + head_dim / 2 */
    bool channels_last;              /* the patch layer's columns run y, x, channel */
    fv_extent extent;
    int level; /* of its rows */
} fv_layer;

typedef enum fv_reach { FV_WHOLE_SEGMENT, FV_WINDOWS, FV_SHIFTED_WINDOWS } fv_reach;

/* These name layers by their index in the model. */
typedef struct fv_block {
    int qkv, projection, up, down;
    int level, heads; /* each level halves the grid and doubles the width */
    fv_reach reach;
    fv_tensor relative_bias; /* [(2 window - 1)^2][heads] */
} fv_block;

typedef struct fv_merger {
    int after_block;
    int up, down;
} fv_merger;

typedef struct fv_embedding {
    int layer; /* the patch GEMM */
    fv_tensor
        bias; /* its bias, where that is added to the table instead, which leaves the prefix rows without */
    fv_tensor class_token, registers;
    fv_tensor table; /* if any: side x side rows, after one for the class token if there is one */
    int side;
    fv_table_filter filter;
    float rope_theta;  /* zero for no rotation */
    bool rope_centred; /* angles are turns of a patch's centre, on a scale of -1 to 1 */
    bool pads;         /* the last patches reach past the picture, where normalised pixels are zero */
    fv_norm_weights norm;
} fv_embedding;

typedef enum fv_pooling {
    FV_POOL_FIRST, /* token */
    FV_POOL_MEAN,
    FV_POOL_NORMED_FIRST,    /* the final norm applies to `pooled` alone */
    FV_POOL_PROJECTED_FIRST, /* through the head's `out` */
    FV_POOL_ATTENTION,       /* h = out(attention(query, kv(tokens))), then h + down(up(h)) */
} fv_pooling;

typedef struct fv_head {
    fv_pooling pooling;
    int kv, out, up, down;
    fv_tensor attention_pool, query_weight, query_bias;
} fv_head;

struct fv_model {
    fv_model_info info;
    fv_weights *weights;
    fv_processor processor;
    bool fake_inputs, measure; /* as in fv_quantization */

    int width, heads; /* at level 0 */
    int depth, levels;
    int window; /* its side, in patches */
    fv_embedding embedding;
    fv_block blocks[FV_MAX_DEPTH];
    int reductions[FV_MAX_LEVELS]; /* the layer that joins 2 x 2 rows on the way from each level to the next
                                    */
    fv_norm_weights final_norm;
    /* With mergers, `tokens` is their results side by side: first that of the final norm's output, then the
     * deepstack's. Without, it is the final norm's output. */
    fv_merger mergers[FV_MAX_DEEPSTACK + 1];
    int merger_count;
    fv_head head;

    fv_layer layers[FV_MAX_LAYERS];
    int layer_count;
};

static inline int fv_head_dim(const fv_model *m)
{
    return m->width / m->heads;
}

/* Patches to a token. */
static inline int fv_merged_patches(const fv_model *m)
{
    return m->info.merge * m->info.merge;
}

static inline int fv_width_at(const fv_model *m, int level)
{
    return m->width << level;
}

/* Special tokens without positions get a table too, of side 1, that holds the patch bias alone. */
static inline bool fv_has_table(const fv_model *m)
{
    return m->embedding.side > 0;
}

/* Unless the model pads, what is left after the last whole patch is dropped, as by a convolution. */
static inline int fv_patches_along(const fv_model *m, int pixels)
{
    return m->embedding.pads ? FV_DIV_UP(pixels, m->info.patch) : pixels / m->info.patch;
}

/* The grid of a fixed-size model's every segment. */
static inline fv_grid fv_fixed_grid(const fv_model *m, int level)
{
    return (fv_grid){0, FV_DIV_UP(fv_patches_along(m, m->processor.crop_width), 1 << level),
                     FV_DIV_UP(fv_patches_along(m, m->processor.crop_height), 1 << level)};
}

static inline int fv_fixed_rows(const fv_model *m, int level)
{
    const fv_grid grid = fv_fixed_grid(m, level);
    return m->info.prefix + grid.width * grid.height;
}

/* What `rows` of whole segments have become at a level. */
static inline int fv_rows_at(const fv_model *m, int rows, int level)
{
    return level ? rows / fv_fixed_rows(m, 0) * fv_fixed_rows(m, level) : rows;
}

static inline int fv_tokens_of(const fv_model *m, int rows)
{
    return fv_rows_at(m, rows, m->levels - 1) / fv_merged_patches(m);
}

#endif
