#include "pipeline/models/families/qwen.h"

#include <string.h>

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"

static const float EPSILON = 1e-6f;

static float read_rope_theta(const fv_section *vision)
{
    const char *key = fv_section_get(vision, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const fv_section rope = fv_section_child(vision, key);
    const char *type_key = fv_section_get(&rope, "rope_type") ? "rope_type" : "type";
    const char *type = fv_section_string(&rope, type_key, "axial");
    if (strcmp(type, "axial") != 0 && strcmp(type, "default") != 0)
        fv_section_reject(&rope, type_key, FOVEA_UNSUPPORTED, "axial");
    return (float)fv_section_positive(&rope, "rope_theta", fv_section_positive(vision, "rope_theta", 10000));
}

typedef struct generation {
    fv_dimension width, out;
    int depth, patch;
    fv_video_class video;
} generation;

/* Reads what all generations share, and returns vision_config. */
static fv_section read_settings(fv_importer *im, generation usual)
{
    fv_model *m = im->model;
    const fv_section vision = fv_section_child(&im->config, "vision_config");
    if (!vision.object)
        fv_section_reject(&im->config, "vision_config", FOVEA_BAD_REQUEST, "an object");
    fv_read_dimensions(im, &vision, usual.width, (fv_dimension){"num_heads", 16},
                       (fv_dimension){"depth", usual.depth});
    fv_section_int(&vision, "in_channels", 3, 3, 3);
    m->info.patch = fv_section_side(&vision, "patch_size", usual.patch, FV_MAX_PATCH);
    m->info.merge = fv_section_int(&vision, "spatial_merge_size", 2, 1, FV_MAX_MERGE);
    m->info.temporal = fv_section_int(&vision, "temporal_patch_size", 2, 1, FV_MAX_TEMPORAL);
    m->info.dim = fv_section_int(&vision, usual.out.key, usual.out.fallback, 1, FV_MAX_WIDTH);
    if (m->info.dim % FV_COLUMN_MULTIPLE)
        fv_section_reject(&vision, usual.out.key, FOVEA_UNSUPPORTED, "a multiple of %d", FV_COLUMN_MULTIPLE);
    m->embedding.rope_theta = read_rope_theta(&vision);
    m->head.pooling = FV_POOL_MEAN;
    fv_read_processor(im, "Qwen2VLImageProcessor");
    fv_read_video_processor(im, usual.video);
    fv_choose_root(im, "patch_embed.proj.weight", "model.visual.", "visual.");
    return vision;
}

static void read_patch_layer(fv_importer *im, bool biased)
{
    const fv_model_info *info = &im->model->info;
    fv_read_patch_layer(im, "patch_embed.proj",
                        FV_SHAPE(im->model->width, 3, info->temporal, info->patch, info->patch), biased);
}

/* The caller adds the MLP. */
static fv_block_layout layout_with(fv_norm_kind norm)
{
    return (fv_block_layout){
        .norms = {"norm1", "norm2"},
        .qkv = FV_BIASED("attn.qkv"),
        .projection = FV_BIASED("attn.proj"),
        .norm = norm,
        .epsilon = EPSILON,
    };
}

static void read_merger(fv_importer *im, const char *up, const char *down, int after_block,
                        fv_norm_weights norm)
{
    fv_model *m = im->model;
    const int joined = m->width * fv_merged_patches(m);
    fv_merger *merger = &m->mergers[m->merger_count++];
    merger->after_block = after_block;
    merger->up = fv_read_linear(im, FV_BIASED(up),
                                (fv_layer){.inputs = joined,
                                           .outputs = joined,
                                           .norm = norm,
                                           .activation = FV_GELU_ERF,
                                           .extent = FV_EACH_TOKEN});
    merger->down = fv_read_linear(
        im, FV_BIASED(down), (fv_layer){.inputs = joined, .outputs = m->info.dim, .extent = FV_EACH_TOKEN});
}

/* The main merger normalises each patch before joining them, which makes its norm the tower's last. */
static void read_main_merger(fv_importer *im, const char *norm, fv_norm_kind kind, const char *up,
                             const char *down)
{
    fv_model *m = im->model;
    fv_enter_scope(im, "merger.");
    m->final_norm = fv_read_norm(im, norm, kind, m->width, EPSILON);
    read_merger(im, up, down, m->depth - 1, (fv_norm_weights){0});
}

/* ---- Qwen3-VL, and Qwen3.5 and Qwen4, which are the same without deepstack ---- */

static void read_without_deepstack(fv_importer *im, int usual_dim)
{
    fv_model *m = im->model;
    fv_embedding *e = &m->embedding;
    const fv_section vision = read_settings(
        im, (generation){{"hidden_size", 1152}, {"out_hidden_size", usual_dim}, 27, 16, FV_QWEN3_VIDEO});
    fv_block_layout layout = layout_with(FV_NORM_LAYER);
    layout.up = FV_BIASED("mlp.linear_fc1");
    layout.down = FV_BIASED("mlp.linear_fc2");
    layout.hidden = fv_section_int(&vision, "intermediate_size", 4304, 1, FV_MAX_WIDTH);
    layout.activation = fv_read_activation(&vision, "hidden_act", "gelu_pytorch_tanh");
    e->side = fv_read_table_side(&vision, "num_position_embeddings", 2304);
    e->filter = FV_TABLE_BILINEAR_CORNERS;

    read_patch_layer(im, true);
    e->table = fv_read_tensor(im, "pos_embed.weight", FV_SHAPE(e->side * e->side, m->width));
    fv_read_blocks(im, "blocks", &layout);
    read_main_merger(im, "norm", FV_NORM_LAYER, "linear_fc1", "linear_fc2");
}

void fv_read_qwen3_5(fv_importer *im)
{
    read_without_deepstack(im, 3584);
}

void fv_read_qwen4(fv_importer *im)
{
    read_without_deepstack(im, 2048);
}

void fv_read_qwen3_vl(fv_importer *im)
{
    static const char key[] = "deepstack_visual_indexes";
    fv_model *m = im->model;
    fv_read_qwen3_5(im);
    const fv_section vision = fv_section_child(&im->config, "vision_config");
    int blocks[FV_MAX_DEEPSTACK] = {8, 16, 24};
    m->info.deepstack = fv_section_list(&vision, key, blocks, 3, FV_MAX_DEEPSTACK, 0, m->depth - 1);
    for (int i = 0; i < m->info.deepstack; i++) {
        if (blocks[i] >= m->depth || (i && blocks[i] <= blocks[i - 1]))
            fv_section_reject(&vision, key, FOVEA_BAD_REQUEST, "rising block numbers below %d", m->depth);
        fv_enter_scope(im, "deepstack_merger_list.%d.", i);
        read_merger(im, "linear_fc1", "linear_fc2", blocks[i],
                    fv_read_norm(im, "norm", FV_NORM_LAYER, m->width * fv_merged_patches(m), EPSILON));
    }
}

/* ---- Qwen2-VL, and Qwen2.5-VL with its windows ---- */

void fv_read_qwen2_vl(fv_importer *im)
{
    const fv_section vision =
        read_settings(im, (generation){{"embed_dim", 1280}, {"hidden_size", 3584}, 32, 14, FV_QWEN2_VIDEO});
    fv_block_layout layout = layout_with(FV_NORM_LAYER);
    layout.up = FV_BIASED("mlp.fc1");
    layout.down = FV_BIASED("mlp.fc2");
    layout.hidden = fv_read_mlp_ratio(&vision, im->model->width);
    layout.activation = fv_read_activation(&vision, "hidden_act", "quick_gelu");

    read_patch_layer(im, false);
    fv_read_blocks(im, "blocks", &layout);
    read_main_merger(im, "ln_q", FV_NORM_LAYER, "mlp.0", "mlp.2");
}

static void read_windows(fv_model *m, const fv_section *vision)
{
    const int pixels = fv_section_int(vision, "window_size", 112, 1, FV_MAX_SIDE);
    m->window = pixels / m->info.merge / m->info.patch * m->info.merge;
    if (m->window < 1 || m->window * m->window > FV_MAX_WINDOW)
        fv_section_reject(vision, "window_size", FOVEA_UNSUPPORTED, "a window of one token to %d patches",
                          FV_MAX_WINDOW);
    int whole[FV_MAX_DEPTH] = {7, 15, 23, 31};
    const int count =
        fv_section_list(vision, "fullatt_block_indexes", whole, 4, FV_MAX_DEPTH, 0, m->depth - 1);
    for (int i = 0; i < m->depth; i++)
        m->blocks[i].reach = FV_WINDOWS;
    for (int i = 0; i < count; i++)
        m->blocks[whole[i]].reach = FV_WHOLE_SEGMENT;
}

void fv_read_qwen2_5_vl(fv_importer *im)
{
    const fv_section vision = read_settings(
        im, (generation){{"hidden_size", 3584}, {"out_hidden_size", 3584}, 32, 14, FV_QWEN2_VIDEO});
    fv_block_layout layout = layout_with(FV_NORM_RMS);
    layout.up = FV_BIASED("mlp.gate_proj", "mlp.up_proj");
    layout.down = FV_BIASED("mlp.down_proj");
    layout.hidden = fv_section_int(&vision, "intermediate_size", 3420, 1, FV_MAX_WIDTH);
    layout.activation = fv_read_gated_activation(&vision, "hidden_act", "silu");
    read_windows(im->model, &vision);
    im->model->info.clip.reports_seconds_per_grid = true;

    read_patch_layer(im, false);
    fv_read_blocks(im, "blocks", &layout);
    read_main_merger(im, "ln_q", FV_NORM_RMS, "mlp.0", "mlp.2");
}
