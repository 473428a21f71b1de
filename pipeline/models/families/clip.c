#include "pipeline/models/families/clip.h"

#include <math.h>

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"
#include "pipeline/text/tokens.h"

/* A vision-only checkpoint has the settings at the top. Old checkpoints also have vision_config_dict, which
 * transformers prefers. */
static fv_section vision_section(const fv_section *config)
{
    if (fv_section_get(config, "vision_config_dict"))
        return fv_section_child(config, "vision_config_dict");
    return fv_section_get(config, "vision_config") ? fv_section_child(config, "vision_config") : *config;
}

typedef struct encoder_defaults {
    int width, heads, hidden;
    const char *activation;
    double epsilon;
} encoder_defaults;

static const encoder_defaults CLIP_VISION = {768, 12, 3072, "quick_gelu", 1e-5},
                              CLIP_TEXT = {512, 8, 2048, "quick_gelu", 1e-5},
                              SIGLIP = {768, 12, 3072, "gelu_pytorch_tanh", 1e-6};

static fv_block_layout read_block_settings(fv_importer *im, const fv_section *s,
                                           const encoder_defaults *usual)
{
    fv_read_dimensions(im, s, (fv_dimension){"hidden_size", usual->width},
                       (fv_dimension){"num_attention_heads", usual->heads},
                       (fv_dimension){"num_hidden_layers", 12});
    im->model->info.pooled_by_default = true;
    return (fv_block_layout){
        .norms = {"layer_norm1", "layer_norm2"},
        .qkv = FV_BIASED("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        .projection = FV_BIASED("self_attn.out_proj"),
        .up = FV_BIASED("mlp.fc1"),
        .down = FV_BIASED("mlp.fc2"),
        .norm = FV_NORM_LAYER,
        .epsilon = (float)fv_section_positive(s, "layer_norm_eps", usual->epsilon),
        .hidden = fv_section_int(s, "intermediate_size", usual->hidden, 1, FV_MAX_WIDTH),
        .activation = fv_read_activation(s, "hidden_act", usual->activation),
    };
}

static fv_block_layout read_settings(fv_importer *im, const fv_section *vision, const encoder_defaults *usual,
                                     int usual_patch, const char *usual_processor)
{
    fv_model *m = im->model;
    const fv_block_layout layout = read_block_settings(im, vision, usual);
    fv_section_int(vision, "num_channels", 3, 3, 3);
    m->info.patch = fv_section_side(vision, "patch_size", usual_patch, FV_MAX_PATCH);
    m->info.dim = m->width;
    fv_read_processor(im, usual_processor);
    fv_choose_root(im, "post_layernorm.weight", "vision_model.", "");
    return layout;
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
    const fv_block_layout layout = read_settings(im, &vision, &CLIP_VISION, 32, "CLIPImageProcessor");
    m->info.prefix = 1;
    e->side = fv_read_trained_size(im, &vision);
    fv_allow_sizes(im, FV_TABLE_BICUBIC);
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
    const fv_block_layout layout = read_settings(im, &vision, &SIGLIP, 16, "SiglipImageProcessor");
    m->embedding.side = fv_read_trained_size(im, &vision);
    fv_allow_sizes(im, FV_TABLE_BICUBIC);
    m->final_norm = read_encoder(im, &layout, FV_SHAPE(m->width, 3, m->info.patch, m->info.patch), true);
    read_attention_pool(im, &vision, &layout);
}

void fv_read_naflex(fv_importer *im)
{
    fv_model *m = im->model;
    const fv_section vision = vision_section(&im->config);
    const fv_block_layout layout = read_settings(im, &vision, &SIGLIP, 16, "Siglip2ImageProcessor");
    m->embedding.side = fv_read_table_side(&vision, "num_patches", 256);
    m->embedding.filter = FV_TABLE_BILINEAR_ANTIALIASED;
    m->final_norm = read_encoder(im, &layout, FV_SHAPE(m->width, 3 * m->info.patch * m->info.patch), true);
    m->layers[m->embedding.layer].channels_last = true;
    read_attention_pool(im, &vision, &layout);
}

/* ---- The text towers ---- */

static fv_section text_section(const fv_section *config)
{
    return fv_section_child(config,
                            fv_section_get(config, "text_config_dict") ? "text_config_dict" : "text_config");
}

/* Returns the last norm. The root becomes that of the whole model. */
static fv_norm_weights read_text_encoder(fv_importer *im, const fv_section *text,
                                         const encoder_defaults *usual, int usual_vocabulary,
                                         int usual_length)
{
    static const char last_norm[] = "text_model.final_layer_norm.weight";
    fv_model *m = im->model;
    fv_text_embedding *e = &m->text;
    fv_choose_root(im, last_norm, "", "");
    if (!fv_has_tensor(im, last_norm) && im->err->status == FOVEA_OK)
        fv_error_set(im->err, FOVEA_UNSUPPORTED,
                     "its weights hold no text tower. Name the original checkpoint, or fetch that tower with "
                     "`fovea pull --text-tower`");
    const fv_block_layout layout = read_block_settings(im, text, usual);
    e->vocabulary = fv_section_int(text, "vocab_size", usual_vocabulary, 1, 1 << 24);
    e->length = fv_section_int(text, "max_position_embeddings", usual_length, 3, 1 << 20);
    if (e->length > FV_MAX_TEXT_TOKENS)
        fv_section_reject(text, "max_position_embeddings", FOVEA_UNSUPPORTED, "at most %d",
                          FV_MAX_TEXT_TOKENS);
    e->tokens = fv_read_member(im, "text_model.embeddings.token_embedding", ".weight", NULL,
                               FV_SHAPE(e->vocabulary, m->width));
    e->positions =
        fv_read_tensor(im, "text_model.embeddings.position_embedding.weight", FV_SHAPE(e->length, m->width));
    for (int i = 0; i < m->depth; i++)
        m->blocks[i].reach = e->causal ? FV_EARLIER_ROWS : FV_WHOLE_SEGMENT;
    fv_read_blocks(im, "text_model.encoder.layers", &layout);
    return fv_read_norm(im, "text_model.final_layer_norm", FV_NORM_LAYER, m->width, layout.epsilon);
}

static void read_text_head(fv_importer *im, fv_linear_names names, int dim, fv_norm_weights norm)
{
    fv_model *m = im->model;
    m->info.dim = m->info.token_cols = dim;
    m->head.pooling = FV_POOL_PROJECTED_LAST;
    m->head.out = fv_read_linear(
        im, names, (fv_layer){.inputs = m->width, .outputs = dim, .norm = norm, .extent = FV_EACH_SEGMENT});
}

/* CLIP stores its scale with no dimensions, and SigLIP with one. */
static double read_number(fv_importer *im, const char *name)
{
    const fv_tensor stored = fv_weights_peek(im->model->weights, fv_full_name(im, name, "").text);
    const fv_tensor tensor = fv_read_member(im, name, "", NULL, FV_SHAPE(stored.shape.dims[0] ? 1 : 0));
    float value = 0;
    if (tensor.data)
        fv_to_floats(&value, tensor.data, tensor.dtype, 1);
    if (!(fabsf(value) <= 80) && im->err->status == FOVEA_OK)
        fv_error_set(im->err, FOVEA_BAD_REQUEST, "tensor %s is %g; expected a number from -80 to 80", name,
                     value);
    return value;
}

void fv_read_clip_text(fv_importer *im, fv_text_info *info)
{
    fv_text_embedding *e = &im->model->text;
    const fv_section text = text_section(&im->config);
    e->causal = true;
    /* Checkpoints from before 2023 have 2 here by mistake. The end token has the largest id in theirs. */
    e->last_id = fv_section_int(&text, "eos_token_id", 49407, 0, 1 << 24);
    if (e->last_id == 2)
        e->last_id = FV_LARGEST_ID;
    const fv_norm_weights last = read_text_encoder(im, &text, &CLIP_TEXT, 49408, 77);
    read_text_head(im, FV_UNBIASED("text_projection"),
                   fv_section_int(&im->config, "projection_dim", 512, 1, FV_MAX_WIDTH), last);
    *info = (fv_text_info){.max_tokens = e->length, .logit_scale = exp(read_number(im, "logit_scale"))};
}

void fv_read_siglip_text(fv_importer *im, fv_text_info *info)
{
    const fv_section text = text_section(&im->config);
    const fv_norm_weights last = read_text_encoder(im, &text, &SIGLIP, 32000, 64);
    read_text_head(im, FV_BIASED("text_model.head"),
                   fv_section_int(&text, "projection_size", im->model->width, 1, FV_MAX_WIDTH), last);
    *info = (fv_text_info){.max_tokens = im->model->text.length};
    info->logit_scale = exp(read_number(im, "logit_scale"));
    info->logit_bias = read_number(im, "logit_bias");
}
