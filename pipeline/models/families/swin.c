#include "pipeline/models/families/swin.h"

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/classifier.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"

enum { MAX_WINDOW_SIDE = 16 };
_Static_assert(MAX_WINDOW_SIDE *MAX_WINDOW_SIDE <= FV_MAX_WINDOW, "a window must fit the kernels");

/* transformers gives layer_norm_eps neither to the embedding's norm nor to the reductions'. */
static const float STOCK_EPSILON = 1e-5f;

typedef struct levels {
    int depths[FV_MAX_LEVELS], heads[FV_MAX_LEVELS];
} levels;

static levels read_levels(const fv_section *config, fv_model *m)
{
    levels l = {{2, 2, 6, 2}, {3, 6, 12, 24}};
    m->levels = fv_section_list(config, "depths", l.depths, 4, FV_MAX_LEVELS, 1, FV_MAX_DEPTH);
    const int heads = fv_section_list(config, "num_heads", l.heads, 4, FV_MAX_LEVELS, 1, FV_MAX_WIDTH);
    m->width = fv_section_int(config, "embed_dim", 96, 1, FV_MAX_WIDTH >> FV_MAX_LEVELS);
    m->heads = l.heads[0];
    for (int i = 0; i < m->levels; i++) {
        m->depth += l.depths[i];
        if (i >= heads)
            fv_section_reject(config, "num_heads", FOVEA_BAD_REQUEST, "an entry for each of depths");
        else
            fv_check_heads(config, "num_heads", l.heads[i], fv_width_at(m, i));
    }
    if (m->depth < 1 || m->depth > FV_MAX_DEPTH)
        fv_section_reject(config, "depths", FOVEA_UNSUPPORTED, "1 to %d blocks in all", FV_MAX_DEPTH);
    return l;
}

static int short_side(const fv_model *m, int level)
{
    const fv_grid grid = fv_fixed_grid(m, level);
    return FV_MIN(grid.width, grid.height);
}

static void fit_size(fv_importer *im)
{
    fv_model *m = im->model;
    if (m->processor.crop_width % m->info.patch || m->processor.crop_height % m->info.patch) {
        m->embedding.pads = true;
        m->embedding.side = 1; /* a table of zeros, to which tables.c adds a correction for the padding */
    }
    if (short_side(m, m->levels - 1) < m->window) /* transformers fails too */
        fv_section_reject(&im->processor, "size", FOVEA_UNSUPPORTED,
                          "a last level no smaller than a window of %d", m->window);
}

static void read_level(fv_importer *im, int level, int first_block, const levels *l, fv_block_layout layout)
{
    fv_model *m = im->model;
    const int width = fv_width_at(m, level), offsets = 2 * m->window - 1;
    layout.hidden = fv_read_mlp_ratio(&im->config, width);
    const bool renamed = fv_has_tensor(im, "encoder.layers.0.blocks.0.attention.q_proj.weight");
    if (renamed)
        fv_use_module_names(&layout);
    const char *bias_table = renamed ? "attention.relative_position_bias.relative_position_bias_table"
                                     : "attention.self.relative_position_bias_table";
    for (int i = 0; i < l->depths[level]; i++) {
        fv_block *b = &m->blocks[first_block + i];
        const bool shifted = i % 2 && short_side(m, level) > m->window;
        *b = (fv_block){
            .level = level, .heads = l->heads[level], .reach = shifted ? FV_SHIFTED_WINDOWS : FV_WINDOWS};
        fv_enter_scope(im, "encoder.layers.%d.blocks.%d.", level, i);
        fv_read_block(im, first_block + i, &layout);
        b->relative_bias = fv_read_tensor(im, bias_table, FV_SHAPE(offsets * offsets, b->heads));
    }
    if (level + 1 < m->levels) {
        fv_enter_scope(im, "encoder.layers.%d.downsample.", level);
        fv_layer reduction = {.inputs = 4 * width, .outputs = 2 * width, .level = level + 1};
        reduction.norm = fv_read_norm(im, "norm", FV_NORM_LAYER, 4 * width, STOCK_EPSILON);
        m->reductions[level] = fv_read_linear(im, FV_UNBIASED("reduction"), reduction);
    }
    fv_leave_scope(im);
}

void fv_read_swin(fv_importer *im)
{
    fv_model *m = im->model;
    const fv_section *config = &im->config;
    const levels l = read_levels(config, m);
    fv_section_int(config, "num_channels", 3, 3, 3);
    fv_section_forbid(config, "use_absolute_embeddings");
    m->window = fv_section_int(config, "window_size", 7, 1, MAX_WINDOW_SIDE);
    m->info.patch = fv_section_side(config, "patch_size", 4, FV_MAX_PATCH);
    const bool unbiased = !fv_section_bool(config, "qkv_bias", true);
    const fv_block_layout layout = {
        .norms = {"layernorm_before", "layernorm_after"},
        .qkv = {{"attention.self.query", "attention.self.key", "attention.self.value"},
                {unbiased, unbiased, unbiased}},
        .projection = FV_BIASED("attention.output.dense"),
        .up = FV_BIASED("intermediate.dense"),
        .down = FV_BIASED("output.dense"),
        .norm = FV_NORM_LAYER,
        .epsilon = (float)fv_section_positive(config, "layer_norm_eps", 1e-5),
        .activation = fv_read_activation(config, "hidden_act", "gelu"),
    };
    fv_read_processor(im, "ViTImageProcessor");
    if (im->err->status != FOVEA_OK) /* rejected depths could overrun `blocks` */
        return;
    fit_size(im);
    m->info.dim = fv_width_at(m, m->levels - 1);
    m->info.pooled_by_default = true;
    m->head.pooling = FV_POOL_MEAN;
    m->states_by_level = true;

    fv_choose_root(im, "layernorm.weight", "", "swin.");
    fv_read_patch_layer(im, "embeddings.patch_embeddings.projection",
                        FV_SHAPE(m->width, 3, m->info.patch, m->info.patch), true);
    m->embedding.norm = fv_read_norm(im, "embeddings.norm", FV_NORM_LAYER, m->width, STOCK_EPSILON);
    for (int level = 0, block = 0; level < m->levels; block += l.depths[level++])
        read_level(im, level, block, &l, layout);
    m->final_norm = fv_read_norm(im, "layernorm", FV_NORM_LAYER, m->info.dim, layout.epsilon);
    fv_read_classifier(im, "swin.", (fv_classifier){.takes_mean = true});
}
