/* DINOv2: a ViT with LayerScale and resampled positions, and optionally SwiGLU and registers. */
#include "pipeline/models/families/family.h"

static fv_block_layout read_layout(const fv_section *config, int width)
{
    const bool unbiased = !fv_section_bool(config, "qkv_bias", true);
    const bool gated = fv_section_bool(config, "use_swiglu_ffn", false);
    const int hidden = fv_read_mlp_ratio(config, width);
    return (fv_block_layout){
        .norms = {"norm1", "norm2"},
        .scales = {"layer_scale1.lambda1", "layer_scale2.lambda1"},
        .qkv = {{"attention.attention.query", "attention.attention.key", "attention.attention.value"},
                {unbiased, unbiased, unbiased}},
        .projection = FV_BIASED("attention.output.dense"),
        .up = FV_BIASED(gated ? "mlp.weights_in" : "mlp.fc1"),
        .down = FV_BIASED(gated ? "mlp.weights_out" : "mlp.fc2"),
        .norm = FV_NORM_LAYER,
        .epsilon = (float)fv_section_positive(config, "layer_norm_eps", 1e-6),
        .hidden = gated ? FV_ROUND_UP(hidden * 2 / 3, 8) : hidden,
        .activation = gated ? FV_SWIGLU : fv_read_activation(config, "hidden_act", "gelu"),
    };
}

static void read_tower(fv_reader *r, const char *classifier_root, int default_patch, int registers)
{
    fv_model *m = r->model;
    const fv_section *config = &r->config;
    fv_read_dimensions(r, config, (fv_dimension){"hidden_size", 768},
                       (fv_dimension){"num_attention_heads", 12}, (fv_dimension){"num_hidden_layers", 12});
    m->info.patch = fv_section_side(config, "patch_size", default_patch, FV_MAX_PATCH);
    const fv_block_layout layout = read_layout(config, m->width);
    fv_read_processor(r, "BitImageProcessor");

    fv_choose_root(r, "embeddings.cls_token", "", classifier_root);
    fv_read_vit_embedding(r, registers);
    fv_read_blocks(r, "encoder.layer", &layout);
    m->final_norm = fv_read_norm(r, "layernorm", FV_NORM_LAYER, m->width, layout.epsilon);
}

void fv_read_dinov2(fv_reader *r)
{
    r->model->embedding.filter = FV_TABLE_BICUBIC;
    read_tower(r, "dinov2.", 14, 0);
}

void fv_read_dinov2_with_registers(fv_reader *r)
{
    r->model->embedding.filter = FV_TABLE_BICUBIC_ANTIALIASED;
    read_tower(r, "dinov2_with_registers.", 16,
               fv_section_int(&r->config, "num_register_tokens", 4, 0, FV_MAX_REGISTERS));
}
