/* A tower as data. A family's file fills this in from a checkpoint, and no other code knows the family.
 *
 * Families set only what they need, so each enumerator that is written `= 0` is a default. Whatever changes
 * the results must be hashed in digest.c.
 */
#ifndef FV_PIPELINE_MODELS_SPEC_ARCHITECTURE_H
#define FV_PIPELINE_MODELS_SPEC_ARCHITECTURE_H

#include "pipeline/checkpoint/weights.h"
#include "pipeline/models/spec/info.h"
#include "pipeline/resize/taps.h"

/* These limits are far above any published tower, and low enough that no size overflows. */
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
    /* With cap_pixels_per_frame, the tokens of each frame under Qwen3-VL's rule, and of the clip under the
     * other. Zero without it. */
    int max_video_tokens;
} fv_processor;

/* ---- Weights, as they lie in the checkpoint ---- */

typedef struct fv_norm_weights {
    fv_norm_kind kind;
    float epsilon;
    fv_tensor gain, bias;
} fv_norm_weights;

/* The rows of a layer's weight that one tensor holds. A checkpoint may keep Q, K and V apart, or a gated
 * MLP's gate and up projections, and a layer stacks them. Only a quantized checkpoint has scales. */
typedef struct fv_slice {
    int rows;
    fv_tensor weight, bias;
    fv_tensor scales;       /* one, or one for each row; in NVFP4, one for each block */
    fv_tensor tensor_scale; /* NVFP4 */
} fv_slice;

/* Whether a layer's input has a row for each row of the tower, each merged token or each segment. */
typedef enum fv_extent { FV_EACH_ROW = 0, FV_EACH_TOKEN, FV_EACH_SEGMENT } fv_extent;

enum { FV_MAX_SLICES = 3 };

typedef struct fv_layer {
    char name[FV_LAYER_NAME_SIZE]; /* only a block's layers have one, and only they are quantized */
    int inputs, outputs;
    fv_slice slices[FV_MAX_SLICES];  /* stacked in order; unused ones have no rows */
    fv_weight_format stored, format; /* in the checkpoint, and on the device */
    fv_tensor scale;                 /* LayerScale */
    fv_norm_weights norm;            /* of the input */
    fv_activation activation;        /* FV_SWIGLU: the first half of the rows gates the second */
    bool rope;          /* a QKV layer whose RoPE pairs element j of a head with j + head_dim / 2 */
    bool channels_last; /* the patch layer's columns run y, x, channel */
    fv_extent extent;
    int level; /* the level whose rows it reads */
} fv_layer;

/* Which rows a block's attention sees. */
typedef enum fv_reach {
    FV_WHOLE_SEGMENT = 0,
    FV_WINDOWS,
    FV_SHIFTED_WINDOWS,
    FV_EARLIER_ROWS, /* a text is one window, whose bias is the causal mask */
} fv_reach;

/* A transformer block. Here and below, a layer is given by its index in the model's `layers`. */
typedef struct fv_block {
    int qkv, projection, up, down;
    int level, heads; /* each level halves the grid and doubles the width */
    fv_reach reach;
    fv_tensor relative_bias; /* [(2 window - 1)^2][heads] */
} fv_block;

/* Qwen's MLP that joins merge x merge patches into a token. */
typedef struct fv_merger {
    int after_block;
    int up, down;
} fv_merger;

typedef struct fv_embedding {
    int layer; /* the patch GEMM */
    /* If there is a table, the patch GEMM's bias is added to it, so that prefix rows do not get it. */
    fv_tensor bias;
    fv_tensor class_token, registers;
    fv_tensor table; /* optional positions: the class token's row, if any, then side x side rows */
    int side;
    fv_table_filter filter;
    /* Takes the place of `filter` where a request's size gives another grid than the model's own. It follows
     * from the family, and no result depended on it when the digest was frozen, so it is not hashed. */
    fv_table_filter size_filter;
    float rope_theta;  /* zero for no RoPE */
    bool rope_centred; /* RoPE's position is 2 pi times a patch's centre, on a scale of -1 to 1 */
    bool pads;         /* the last patches reach past the picture, where normalised pixels are zero */
    fv_norm_weights norm;
} fv_embedding;

enum { FV_LARGEST_ID = -1 };

/* A text tower has this instead of an fv_embedding and a processor. */
typedef struct fv_text_embedding {
    fv_tensor tokens, positions; /* [vocabulary][width] and [length][width] */
    int vocabulary, length;      /* zero in a vision tower */
    /* A causal tower's text ends at the first `last_id`, or with FV_LARGEST_ID at its largest id. Any other
     * tower's text is filled up to `length` with `pad_id`. */
    bool causal;
    int32_t last_id, pad_id;
} fv_text_embedding;

typedef enum fv_pooling {
    FV_POOL_FIRST = 0,       /* the first token */
    FV_POOL_MEAN,            /* the mean token */
    FV_POOL_NORMED_FIRST,    /* the first token, normed; `tokens` skips the final norm */
    FV_POOL_PROJECTED_FIRST, /* the first token, through the head's `out` */
    FV_POOL_ATTENTION,       /* h = out(attention(query, kv(tokens))), then h + down(up(h)) */
    FV_POOL_PROJECTED_LAST,  /* a text's last token, through the head's `out` */
} fv_pooling;

/* How `pooled` is made from the tokens. */
typedef struct fv_head {
    fv_pooling pooling;
    int kv, out, up, down;
    fv_tensor latent, query_weight, query_bias; /* attention pooling's query is the projected latent */
} fv_head;

/* A linear layer from the tokens to the logits. It reads one or both of these, side by side. */
typedef struct fv_classifier {
    bool takes_first, takes_mean; /* the first token, and the mean of the patches' tokens */
    int layer;                    /* the model's last */
} fv_classifier;

struct fv_model {
    fv_model_info info;
    fv_weights *weights;
    fv_processor processor;
    bool fake_inputs, measure; /* as in fv_quantization */

    int width, heads; /* at level 0 */
    int depth, levels;
    bool states_by_level; /* a hidden state follows each level, with its reduction, instead of each block */
    int window;           /* the side of an attention window, in patches; 0 without windows */
    fv_embedding embedding;
    fv_text_embedding text;
    fv_block blocks[FV_MAX_DEPTH];
    int reductions[FV_MAX_LEVELS]; /* Swin's patch merging layers, from each level to the next */
    fv_norm_weights final_norm;
    /* With mergers, `tokens` is their results side by side: first the main merger's, which reads the final
     * norm's output, and then the deepstack mergers'. Without mergers, it is the final norm's output. */
    fv_merger mergers[FV_MAX_DEEPSTACK + 1];
    int merger_count;
    fv_head head;
    /* The digest is the tower's, and so leaves out the classifier's layer and its tensors, which are read
     * last. */
    fv_classifier classifier;
    int unhashed_tensors;

    fv_layer layers[FV_MAX_LAYERS];
    int layer_count;
};

static inline bool fv_is_text(const fv_model *m)
{
    return m->text.length > 0;
}

static inline int fv_head_dim(const fv_model *m)
{
    return m->width / m->heads;
}

/* How many patches make one token. */
static inline int fv_merged_patches(const fv_model *m)
{
    return m->info.merge * m->info.merge;
}

static inline int fv_width_at(const fv_model *m, int level)
{
    return m->width << level;
}

/* A model with special tokens but no learned positions has a table too: its side is 1, and it holds only the
 * patch bias. */
static inline bool fv_has_table(const fv_model *m)
{
    return m->embedding.side > 0;
}

/* Unless the model pads, what is left after the last whole patch is dropped, as by a convolution. */
static inline int fv_patches_along(const fv_model *m, int pixels)
{
    return m->embedding.pads ? FV_DIV_UP(pixels, m->info.patch) : pixels / m->info.patch;
}

/* The grid that a fixed-size model's segments have at a level, unless a request gives them a size. */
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

/* The rows that every usual segment has at a level, or 0 if they differ. */
static inline int fv_uniform_rows(const fv_model *m, int level)
{
    if (fv_is_text(m))
        return m->text.causal ? 0 : m->text.length;
    return m->info.fixed_size ? fv_fixed_rows(m, level) : 0;
}

/* A segment is usual unless a request's size has given it another grid than a fixed-size model's own. */
static inline bool fv_is_usual_grid(const fv_model *m, int width, int height)
{
    if (!m->info.takes_size)
        return true;
    const fv_grid own = fv_fixed_grid(m, 0);
    return width == own.width && height == own.height;
}

/* The slots of an attention window, or 0 without windows. */
static inline int fv_window_size(const fv_model *m)
{
    return m->text.causal ? m->text.length : m->window * m->window;
}

/* Whether the windows change from batch to batch. */
static inline bool fv_stages_windows(const fv_model *m)
{
    return fv_window_size(m) && !m->info.fixed_size;
}

/* How many rows whole segments have at a level, given their `rows` at level 0. */
static inline int fv_rows_at(const fv_model *m, int rows, int level)
{
    return level ? rows / fv_fixed_rows(m, 0) * fv_fixed_rows(m, level) : rows;
}

/* Whether `pooled` takes work on the device beyond picking or averaging tokens. */
static inline bool fv_has_head(const fv_model *m)
{
    return m->head.pooling != FV_POOL_FIRST && m->head.pooling != FV_POOL_MEAN;
}

/* Hidden state 0 is the first block's input. */
static inline int fv_level_of_state(const fv_model *m, int state)
{
    return FV_MIN(state, m->levels - 1);
}

static inline int fv_tokens_of(const fv_model *m, int rows)
{
    return fv_rows_at(m, rows, m->levels - 1) / fv_merged_patches(m);
}

#endif
