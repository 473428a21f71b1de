#include "pipeline/models/families/vit.h"

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/classifier.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"

void fv_read_vit_embedding(fv_importer *im, int registers)
{
    fv_model *m = im->model;
    fv_embedding *e = &m->embedding;
    fv_section_int(&im->config, "num_channels", 3, 3, 3);
    e->side = fv_section_side(&im->config, "image_size", 224, FV_MAX_SIDE) / m->info.patch;
    if (e->side == 0)
        fv_section_reject(&im->config, "image_size", FOVEA_BAD_REQUEST, "at least patch_size");
    m->info.dim = m->width;
    m->info.prefix = 1 + registers;
    m->info.pooled_by_default = true;

    fv_enter_scope(im, "embeddings.");
    fv_read_patch_layer(im, "patch_embeddings.projection",
                        FV_SHAPE(m->width, 3, m->info.patch, m->info.patch), true);
    e->table = fv_read_tensor(im, "position_embeddings", FV_SHAPE(1, 1 + e->side * e->side, m->width));
    e->class_token = fv_read_tensor(im, "cls_token", FV_SHAPE(1, 1, m->width));
    if (registers)
        e->registers = fv_read_tensor(im, "register_tokens", FV_SHAPE(1, registers, m->width));
}

void fv_read_vit(fv_importer *im)
{
    fv_model *m = im->model;
    const fv_section *config = &im->config;
    fv_read_dimensions(im, config, (fv_dimension){"hidden_size", 768},
                       (fv_dimension){"num_attention_heads", 12}, (fv_dimension){"num_hidden_layers", 12});
    m->info.patch = fv_section_side(config, "patch_size", 16, FV_MAX_PATCH);
    const bool unbiased = !fv_section_bool(config, "qkv_bias", true);
    fv_block_layout layout = {
        .norms = {"layernorm_before", "layernorm_after"},
        .qkv = {{"attention.attention.query", "attention.attention.key", "attention.attention.value"},
                {unbiased, unbiased, unbiased}},
        .projection = FV_BIASED("attention.output.dense"),
        .up = FV_BIASED("intermediate.dense"),
        .down = FV_BIASED("output.dense"),
        .norm = FV_NORM_LAYER,
        .epsilon = (float)fv_section_positive(config, "layer_norm_eps", 1e-12),
        .hidden = fv_section_int(config, "intermediate_size", 3072, 1, FV_MAX_WIDTH),
        .activation = fv_read_activation(config, "hidden_act", "gelu"),
    };
    fv_read_processor(im, "ViTImageProcessor");
    fv_read_trained_size(im, config);
    fv_allow_sizes(im, FV_TABLE_BICUBIC);

    fv_choose_root(im, "embeddings.cls_token", "", "vit.");
    const bool renamed = fv_has_tensor(im, "layers.0.attention.q_proj.weight");
    if (renamed)
        fv_use_module_names(&layout);
    fv_read_vit_embedding(im, 0);
    fv_read_blocks(im, renamed ? "layers" : "encoder.layer", &layout);
    m->final_norm = fv_read_norm(im, "layernorm", FV_NORM_LAYER, m->width, layout.epsilon);
    fv_read_classifier(im, "vit.", (fv_classifier){.takes_first = true});
}
