#include "pipeline/models/families/clip.h"

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"

/* A vision-only checkpoint has the settings at the top. Old checkpoints also have vision_config_dict, which
 * transformers prefers. */
static fv_section vision_section(const fv_section *config)
{
    if (fv_section_get(config, "vision_config_dict"))
        return fv_section_child(config, "vision_config_dict");
    return fv_section_get(config, "vision_config") ? fv_section_child(config, "vision_config") : *config;
}

typedef struct defaults {
    int patch;
    const char *activation, *processor;
    double epsilon;
} defaults;

static fv_block_layout read_settings(fv_importer *im, const fv_section *vision, defaults usual)
{
    fv_model *m = im->model;
    fv_read_dimensions(im, vision, (fv_dimension){"hidden_size", 768},
                       (fv_dimension){"num_attention_heads", 12}, (fv_dimension){"num_hidden_layers", 12});
    fv_section_int(vision, "num_channels", 3, 3, 3);
    m->info.patch = fv_section_side(vision, "patch_size", usual.patch, FV_MAX_PATCH);
    m->info.dim = m->width;
    m->info.pooled_by_default = true;
    fv_read_processor(im, usual.processor);
    fv_choose_root(im, "post_layernorm.weight", "vision_model.", "");
    return (fv_block_layout){
        .norms = {"layer_norm1", "layer_norm2"},
        .qkv = FV_BIASED("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        .projection = FV_BIASED("self_attn.out_proj"),
        .up = FV_BIASED("mlp.fc1"),
        .down = FV_BIASED("mlp.fc2"),
        .norm = FV_NORM_LAYER,
        .epsilon = (float)fv_section_positive(vision, "layer_norm_eps", usual.epsilon),
        .hidden = fv_section_int(vision, "intermediate_size", 3072, 1, FV_MAX_WIDTH),
        .activation = fv_read_activation(vision, "hidden_act", usual.activation),
    };
}

/* The side of the position table must be set. Returns the last norm. */
static fv_norm_weights read_encoder(fv_importer *im, const fv_block_layout *layout, fv_shape kernel,
                                    bool biased)
{
    fv_model *m = im->model;
    fv_embedding *e = &m->embedding;
    fv_read_patch_layer(im, "embeddings.patch_embedding", kernel, biased);
    e->table = fv_read_tensor(im, "embeddings.position_embedding.weight",
                              FV_SHAPE(m->info.prefix + e->side * e->side, m->width));
    fv_read_blocks(im, "encoder.layers", layout);
    return fv_read_norm(im, "post_layernorm", FV_NORM_LAYER, m->width, layout->epsilon);
}

/* ---- CLIP ---- */

static void read_projection(fv_importer *im, fv_norm_weights norm)
{
    fv_model *m = im->model;
    m->info.dim = fv_section_int(&im->config, "projection_dim", 512, 1, FV_MAX_WIDTH);
    if (m->info.dim % FV_COLUMN_MULTIPLE)
        fv_section_reject(&im->config, "projection_dim", FOVEA_UNSUPPORTED, "a multiple of %d",
                          FV_COLUMN_MULTIPLE);
    m->head.pooling = FV_POOL_PROJECTED_FIRST;
    m->head.out = fv_read_linear(
        im, FV_UNBIASED("visual_projection"),
        (fv_layer){.inputs = m->width, .outputs = m->info.dim, .norm = norm, .extent = FV_EACH_SEGMENT});
}

void fv_read_clip(fv_importer *im)
{
    fv_model *m = im->model;
    fv_embedding *e = &m->embedding;
    const fv_section vision = vision_section(&im->config);
    const fv_block_layout layout =
        read_settings(im, &vision, (defaults){32, "quick_gelu", "CLIPImageProcessor", 1e-5});
    m->info.prefix = 1;
    e->side = fv_read_trained_size(im, &vision);
    e->class_token = fv_read_tensor(im, "embeddings.class_embedding", FV_SHAPE(m->width));
    e->norm =
        fv_read_norm(im, "pre_layrnorm", FV_NORM_LAYER, m->width, layout.epsilon); /* so spelt upstream */
    const fv_norm_weights last =
        read_encoder(im, &layout, FV_SHAPE(m->width, 3, m->info.patch, m->info.patch), false);

    fv_choose_root(im, "visual_projection.weight", "", "");
    const bool vision_only = vision.object == im->config.object;
    if (vision_only && !fv_has_tensor(im, "visual_projection.weight")) {
        m->head.pooling = FV_POOL_NORMED_FIRST;
        m->final_norm = last;
    } else {
        read_projection(im, last);
    }
}

/* ---- SigLIP ---- */

static fv_tensor subtensor(fv_tensor t, size_t first, size_t count)
{
    if (t.data)
        t.data = (const char *)t.data + first * fv_dtype_size(t.dtype);
    t.count = count;
    t.bytes = count * fv_dtype_size(t.dtype);
    return t;
}

static void read_attention_pool(fv_importer *im, const fv_section *vision, const fv_block_layout *layout)
{
    fv_model *m = im->model;
    fv_head *h = &m->head;
    const int width = m->width;
    const size_t cols = (size_t)width;
    if (!fv_section_bool(vision, "vision_use_head", true))
        fv_section_reject(vision, "vision_use_head", FOVEA_UNSUPPORTED, "true");

    fv_enter_scope(im, "head.");
    h->pooling = FV_POOL_ATTENTION;
    h->latent = fv_read_tensor(im, "probe", FV_SHAPE(1, 1, width));
    const fv_tensor weight = fv_read_tensor(im, "attention.in_proj_weight", FV_SHAPE(3 * width, width));
    const fv_tensor bias = fv_read_tensor(im, "attention.in_proj_bias", FV_SHAPE(3 * width));
    h->query_weight = subtensor(weight, 0, cols * cols);
    h->query_bias = subtensor(bias, 0, cols);
    const fv_slice kv = {.rows = 2 * width,
                         .weight = subtensor(weight, cols * cols, 2 * cols * cols),
                         .bias = subtensor(bias, cols, 2 * cols)};
    h->kv = fv_add_layer(im, (fv_layer){.inputs = width, .outputs = 2 * width, .slices = {kv}});

    fv_layer up = {.inputs = width,
                   .outputs = layout->hidden,
                   .activation = layout->activation,
                   .extent = FV_EACH_SEGMENT};
    up.norm = fv_read_norm(im, "layernorm", FV_NORM_LAYER, width, layout->epsilon);
    h->out = fv_read_linear(im, FV_BIASED("attention.out_proj"),
                            (fv_layer){.inputs = width, .outputs = width, .extent = FV_EACH_SEGMENT});
    h->up = fv_read_linear(im, layout->up, up);
    h->down = fv_read_linear(
        im, layout->down, (fv_layer){.inputs = layout->hidden, .outputs = width, .extent = FV_EACH_SEGMENT});
}

void fv_read_siglip(fv_importer *im)
{
    fv_model *m = im->model;
    const fv_section vision = vision_section(&im->config);
    const fv_block_layout layout =
        read_settings(im, &vision, (defaults){16, "gelu_pytorch_tanh", "SiglipImageProcessor", 1e-6});
    m->embedding.side = fv_read_trained_size(im, &vision);
    m->final_norm = read_encoder(im, &layout, FV_SHAPE(m->width, 3, m->info.patch, m->info.patch), true);
    read_attention_pool(im, &vision, &layout);
}

void fv_read_naflex(fv_importer *im)
{
    fv_model *m = im->model;
    const fv_section vision = vision_section(&im->config);
    const fv_block_layout layout =
        read_settings(im, &vision, (defaults){16, "gelu_pytorch_tanh", "Siglip2ImageProcessor", 1e-6});
    m->embedding.side = fv_read_table_side(&vision, "num_patches", 256);
    m->embedding.filter = FV_TABLE_BILINEAR_ANTIALIASED;
    m->final_norm = read_encoder(im, &layout, FV_SHAPE(m->width, 3 * m->info.patch * m->info.patch), true);
    m->layers[m->embedding.layer].channels_last = true;
    read_attention_pool(im, &vision, &layout);
}
