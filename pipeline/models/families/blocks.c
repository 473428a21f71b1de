#include "pipeline/models/families/blocks.h"

#include <stdio.h>

#include "pipeline/models/families/tensors.h"

void fv_use_module_names(fv_block_layout *layout)
{
    const bool gated = layout->activation == FV_SWIGLU;
    layout->qkv.slices[0] = "attention.q_proj";
    layout->qkv.slices[1] = "attention.k_proj";
    layout->qkv.slices[2] = "attention.v_proj";
    layout->projection = FV_BIASED("attention.o_proj");
    layout->up = gated ? FV_BIASED("mlp.gate_proj", "mlp.up_proj") : FV_BIASED("mlp.fc1");
    layout->down = FV_BIASED(gated ? "mlp.down_proj" : "mlp.fc2");
}

static int read_block_layer(fv_importer *im, int block, const char *role, fv_linear_names names,
                            fv_layer layer)
{
    (void)snprintf(layer.name, sizeof layer.name, "blocks.%d.%s", block, role);
    layer.level = im->model->blocks[block].level;
    return fv_read_linear(im, names, layer);
}

void fv_read_block(fv_importer *im, int index, const fv_block_layout *layout)
{
    fv_model *m = im->model;
    fv_block *b = &m->blocks[index];
    const int width = fv_width_at(m, b->level), hidden = layout->hidden;
    fv_layer qkv = {.inputs = width, .outputs = 3 * width, .rope = m->embedding.rope_theta > 0};
    fv_layer projection = {.inputs = width, .outputs = width};
    fv_layer up = {.inputs = width, .outputs = hidden, .activation = layout->activation};
    fv_layer down = {.inputs = hidden, .outputs = width};
    if (layout->activation == FV_SWIGLU)
        up.outputs *= 2;
    qkv.norm = fv_read_norm(im, layout->norms[0], layout->norm, width, layout->epsilon);
    up.norm = fv_read_norm(im, layout->norms[1], layout->norm, width, layout->epsilon);
    if (layout->scales[0]) {
        projection.scale = fv_read_tensor(im, layout->scales[0], FV_SHAPE(width));
        down.scale = fv_read_tensor(im, layout->scales[1], FV_SHAPE(width));
    }
    b->qkv = read_block_layer(im, index, "qkv", layout->qkv, qkv);
    b->projection = read_block_layer(im, index, "proj", layout->projection, projection);
    b->up = read_block_layer(im, index, "up", layout->up, up);
    b->down = read_block_layer(im, index, "down", layout->down, down);
}

void fv_read_blocks(fv_importer *im, const char *list, const fv_block_layout *layout)
{
    for (int i = 0; i < im->model->depth; i++) {
        fv_enter_scope(im, "%s.%d.", list, i);
        im->model->blocks[i].heads = im->model->heads;
        fv_read_block(im, i, layout);
    }
    fv_leave_scope(im);
}
