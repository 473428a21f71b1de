#include "pipeline/models/families/dinov3.h"

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"

static fv_block_layout read_layout(const fv_section *config)
{
    const bool gated = fv_section_bool(config, "use_gated_mlp", false);
    const bool unbiased = !fv_section_bool(config, "mlp_bias", true);
    return (fv_block_layout){
        .norms = {"norm1", "norm2"},
        .scales = {"layer_scale1.lambda1", "layer_scale2.lambda1"},
        .qkv = {{"attention.q_proj", "attention.k_proj", "attention.v_proj"},
                {!fv_section_bool(config, "query_bias", true), !fv_section_bool(config, "key_bias", false),
                 !fv_section_bool(config, "value_bias", true)}},
        .projection = {{"attention.o_proj"}, {!fv_section_bool(config, "proj_bias", true)}},
        .up = {{gated ? "mlp.gate_proj" : "mlp.up_proj", gated ? "mlp.up_proj" : NULL}, {unbiased, unbiased}},
        .down = {{"mlp.down_proj"}, {unbiased}},
        .norm = FV_NORM_LAYER,
        .epsilon = (float)fv_section_positive(config, "layer_norm_eps", 1e-5),
        .hidden = fv_section_int(config, "intermediate_size", 1536, 1, FV_MAX_WIDTH),
        .activation = (gated ? fv_read_gated_activation : fv_read_activation)(config, "hidden_act", "gelu"),
    };
}

static void read_embedding(fv_importer *im)
{
    fv_model *m = im->model;
    fv_embedding *e = &m->embedding;
    const int registers = fv_section_int(&im->config, "num_register_tokens", 0, 0, FV_MAX_REGISTERS);
    fv_section_int(&im->config, "num_channels", 3, 3, 3);
    m->info.prefix = 1 + registers;
    e->side = 1;
    e->filter = FV_TABLE_BILINEAR_CORNERS; /* this filter repeats a lone entry exactly */
    fv_allow_sizes(im, e->filter);
    e->rope_theta = (float)fv_section_positive(&im->config, "rope_theta", 100);
    e->rope_centred = true;

    fv_enter_scope(im, "embeddings.");
    fv_read_patch_layer(im, "patch_embeddings", FV_SHAPE(m->width, 3, m->info.patch, m->info.patch), true);
    e->class_token = fv_read_tensor(im, "cls_token", FV_SHAPE(1, 1, m->width));
    if (registers)
        e->registers = fv_read_tensor(im, "register_tokens", FV_SHAPE(1, registers, m->width));
    fv_leave_scope(im);
}

void fv_read_dinov3(fv_importer *im)
{
    fv_model *m = im->model;
    const fv_section *config = &im->config;
    fv_read_dimensions(im, config, (fv_dimension){"hidden_size", 384},
                       (fv_dimension){"num_attention_heads", 6}, (fv_dimension){"num_hidden_layers", 12});
    m->info.patch = fv_section_side(config, "patch_size", 16, FV_MAX_PATCH);
    m->info.dim = m->width;
    m->info.pooled_by_default = true;
    const fv_block_layout layout = read_layout(config);
    fv_read_processor(im, "DINOv3ViTImageProcessor");

    fv_choose_root(im, "embeddings.cls_token", "", "");
    read_embedding(im);
    fv_read_blocks(im, fv_has_tensor(im, "model.layer.0.norm1.weight") ? "model.layer" : "layer", &layout);
    m->final_norm = fv_read_norm(im, "norm", FV_NORM_LAYER, m->width, layout.epsilon);
}
