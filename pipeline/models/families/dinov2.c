#include "pipeline/models/families/dinov2.h"

#include "pipeline/models/families/blocks.h"
#include "pipeline/models/families/classifier.h"
#include "pipeline/models/families/processor.h"
#include "pipeline/models/families/settings.h"
#include "pipeline/models/families/tensors.h"
#include "pipeline/models/families/vit.h"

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

static void read_tower(fv_importer *im, const char *classifier_root, int default_patch, int registers)
{
    fv_model *m = im->model;
    const fv_section *config = &im->config;
    fv_read_dimensions(im, config, (fv_dimension){"hidden_size", 768},
                       (fv_dimension){"num_attention_heads", 12}, (fv_dimension){"num_hidden_layers", 12});
    m->info.patch = fv_section_side(config, "patch_size", default_patch, FV_MAX_PATCH);
    fv_block_layout layout = read_layout(config, m->width);
    fv_read_processor(im, "BitImageProcessor");
    fv_allow_sizes(im, m->embedding.filter);

    fv_choose_root(im, "embeddings.cls_token", "", classifier_root);
    if (fv_has_tensor(im, "encoder.layer.0.attention.q_proj.weight"))
        fv_use_module_names(&layout);
    fv_read_vit_embedding(im, registers);
    fv_read_blocks(im, "encoder.layer", &layout);
    m->final_norm = fv_read_norm(im, "layernorm", FV_NORM_LAYER, m->width, layout.epsilon);
    fv_read_classifier(im, classifier_root, (fv_classifier){.takes_first = true, .takes_mean = true});
}

void fv_read_dinov2(fv_importer *im)
{
    im->model->embedding.filter = FV_TABLE_BICUBIC;
    read_tower(im, "dinov2.", 14, 0);
}

void fv_read_dinov2_with_registers(fv_importer *im)
{
    im->model->embedding.filter = FV_TABLE_BICUBIC_ANTIALIASED;
    read_tower(im, "dinov2_with_registers.", 16,
               fv_section_int(&im->config, "num_register_tokens", 4, 0, FV_MAX_REGISTERS));
}
