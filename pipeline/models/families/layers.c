/* How a family reads tensors, layers and blocks. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "pipeline/models/families/family.h"

enum { NAME_SIZE = 256 };

/* ---- Tensors ---- */

void fv_choose_root(fv_reader *r, const char *attention_pool, const char *usual, const char *other)
{
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s%s", other, attention_pool);
    r->root = fv_weights_has(r->model->weights, name) ? other : usual;
}

void fv_enter_scope(fv_reader *r, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(r->scope, sizeof r->scope, format, args);
    va_end(args);
}

void fv_leave_scope(fv_reader *r)
{
    r->scope[0] = '\0';
}

typedef struct full_name {
    char text[NAME_SIZE];
} full_name;

static full_name name_of(const fv_reader *r, const char *name, const char *member)
{
    full_name full;
    (void)snprintf(full.text, sizeof full.text, "%s%s%s%s", r->root, r->scope, name, member);
    return full;
}

/* `type` is null for floats. */
static fv_tensor read_member(fv_reader *r, const char *name, const char *member, const char *type,
                             fv_shape shape)
{
    fv_tensor tensor = {0};
    if (r->err->status == FOVEA_OK)
        fv_weights_get(r->model->weights, name_of(r, name, member).text, type, shape, &tensor, r->err);
    return tensor;
}

static fv_tensor read_parameter(fv_reader *r, const char *name, const char *member, fv_shape shape)
{
    const fv_tensor tensor = read_member(r, name, member, NULL, shape);
    r->model->info.parameters += (int64_t)tensor.count;
    return tensor;
}

bool fv_has_tensor(const fv_reader *r, const char *name)
{
    return fv_weights_has(r->model->weights, name_of(r, name, "").text);
}

fv_tensor fv_read_tensor(fv_reader *r, const char *name, fv_shape shape)
{
    return read_parameter(r, name, "", shape);
}

fv_norm_weights fv_read_norm(fv_reader *r, const char *name, fv_norm_kind kind, int width, float epsilon)
{
    fv_norm_weights norm = {.kind = kind, .epsilon = epsilon};
    norm.gain = read_parameter(r, name, ".weight", FV_SHAPE(width));
    if (kind == FV_NORM_LAYER)
        norm.bias = read_parameter(r, name, ".bias", FV_SHAPE(width));
    return norm;
}

/* ---- Quantized weights, in Model-Optimizer's layout ---- */

static void refuse(fv_reader *r, fovea_status status, const char *name, const char *member,
                   const char *reason)
{
    if (r->err->status == FOVEA_OK)
        fv_error_set(r->err, status, "tensor %s %s", name_of(r, name, member).text, reason);
}

static fv_weight_format stored_format(fv_reader *r, const char *name)
{
    static const char *const foreign[] = {".weight_scale_inv", ".weight_packed", ".pre_quant_scale",
                                          ".svdquant_lora_a"};
    for (size_t i = 0; i < FV_COUNT(foreign); i++)
        if (fv_weights_has(r->model->weights, name_of(r, name, foreign[i]).text))
            refuse(r, FOVEA_UNSUPPORTED, name, foreign[i],
                   "belongs to a quantization that is not read; expected Model-Optimizer's FP8 or NVFP4");
    const char *type = fv_weights_peek(r->model->weights, name_of(r, name, ".weight").text).type;
    return strcmp(type, FV_E4M3_TYPE) == 0   ? FV_WEIGHTS_FP8
           : strcmp(type, FV_BYTE_TYPE) == 0 ? FV_WEIGHTS_NVFP4
                                             : FV_WEIGHTS_FLOAT;
}

/* One scale, or `rows` of them; exporters differ in whether they add an axis of 1. */
static fv_tensor read_scales(fv_reader *r, const char *name, const char *member, int rows)
{
    const fv_shape found = fv_weights_peek(r->model->weights, name_of(r, name, member).text).shape;
    const fv_shape shape = FV_SHAPE(found.dims[0] <= 1 ? found.dims[0] : rows, found.dims[1] == 1);
    const fv_tensor scales = read_member(r, name, member, NULL, shape);
    for (size_t i = 0; i < scales.count; i++) {
        float scale;
        fv_to_floats(&scale, (const char *)scales.data + i * fv_dtype_size(scales.dtype), scales.dtype, 1);
        if (!isfinite(scale) || scale < 0)
            refuse(r, FOVEA_BAD_REQUEST, name, member, "holds a scale that is negative or not finite");
    }
    return scales;
}

static void read_quantized(fv_reader *r, const char *name, const fv_layer *layer, fv_part *part)
{
    const int rows = part->rows, blocks = FV_DIV_UP(layer->inputs, FV_NVFP4_BLOCK);
    if (layer->stored == FV_WEIGHTS_FP8) {
        part->weight = read_member(r, name, ".weight", FV_E4M3_TYPE, FV_SHAPE(rows, layer->inputs));
        part->scales = read_scales(r, name, ".weight_scale", rows);
    } else {
        part->weight =
            read_member(r, name, ".weight", FV_BYTE_TYPE, FV_SHAPE(rows, blocks * FV_NVFP4_BLOCK / 2));
        part->scales = read_member(r, name, ".weight_scale", FV_E4M3_TYPE, FV_SHAPE(rows, blocks));
        part->tensor_scale = read_scales(r, name, ".weight_scale_2", 1);
    }
    fv_model_info *info = &r->model->info;
    if (info->format != FV_WEIGHTS_FLOAT && info->format != layer->stored)
        refuse(r, FOVEA_UNSUPPORTED, name, ".weight",
               "mixes FP8 with NVFP4; expected one of them in a tower");
    info->format = layer->stored;
    info->parameters += (int64_t)rows * layer->inputs;
}

/* ---- Layers ---- */

int fv_add_layer(fv_reader *r, fv_layer layer)
{
    fv_model *m = r->model;
    assert(m->layer_count < FV_MAX_LAYERS);
    m->layers[m->layer_count] = layer;
    return m->layer_count++;
}

int fv_read_linear(fv_reader *r, fv_linear_names names, fv_layer layer)
{
    int count = 1;
    while (count < FV_MAX_PARTS && names.parts[count])
        count++;
    layer.format = layer.stored = stored_format(r, names.parts[0]);
    for (int i = 0; i < count; i++) {
        fv_part *part = &layer.parts[i];
        part->rows = layer.outputs / count;
        if (layer.stored == FV_WEIGHTS_FLOAT)
            part->weight = read_parameter(r, names.parts[i], ".weight", FV_SHAPE(part->rows, layer.inputs));
        else
            read_quantized(r, names.parts[i], &layer, part);
        if (!names.unbiased[i])
            part->bias = read_parameter(r, names.parts[i], ".bias", FV_SHAPE(part->rows));
    }
    return fv_add_layer(r, layer);
}

void fv_read_patch_layer(fv_reader *r, const char *name, fv_shape shape, bool biased)
{
    fv_model *m = r->model;
    fv_layer layer = {.inputs = 3 * m->info.temporal * m->info.patch * m->info.patch, .outputs = m->width};
    layer.parts[0] = (fv_part){.rows = m->width, .weight = read_parameter(r, name, ".weight", shape)};
    if (biased)
        *(fv_has_table(m) ? &m->embedding.bias : &layer.parts[0].bias) =
            read_parameter(r, name, ".bias", FV_SHAPE(m->width));
    m->embedding.layer = fv_add_layer(r, layer);
}

static int read_block_layer(fv_reader *r, int block, const char *role, fv_linear_names names, fv_layer layer)
{
    (void)snprintf(layer.name, sizeof layer.name, "blocks.%d.%s", block, role);
    layer.level = r->model->blocks[block].level;
    return fv_read_linear(r, names, layer);
}

void fv_read_block(fv_reader *r, int index, const fv_block_layout *layout)
{
    fv_model *m = r->model;
    fv_block *b = &m->blocks[index];
    const int width = fv_width_at(m, b->level), hidden = layout->hidden;
    fv_layer qkv = {.inputs = width, .outputs = 3 * width, .rotated = m->embedding.rope_theta > 0};
    fv_layer projection = {.inputs = width, .outputs = width};
    fv_layer up = {.inputs = width, .outputs = hidden, .activation = layout->activation};
    fv_layer down = {.inputs = hidden, .outputs = width};
    if (layout->activation == FV_SWIGLU)
        up.outputs *= 2;
    qkv.norm = fv_read_norm(r, layout->norms[0], layout->norm, width, layout->epsilon);
    up.norm = fv_read_norm(r, layout->norms[1], layout->norm, width, layout->epsilon);
    if (layout->scales[0]) {
        projection.scale = fv_read_tensor(r, layout->scales[0], FV_SHAPE(width));
        down.scale = fv_read_tensor(r, layout->scales[1], FV_SHAPE(width));
    }
    b->qkv = read_block_layer(r, index, "qkv", layout->qkv, qkv);
    b->projection = read_block_layer(r, index, "proj", layout->projection, projection);
    b->up = read_block_layer(r, index, "up", layout->up, up);
    b->down = read_block_layer(r, index, "down", layout->down, down);
}

void fv_read_blocks(fv_reader *r, const char *list, const fv_block_layout *layout)
{
    for (int i = 0; i < r->model->depth; i++) {
        fv_enter_scope(r, "%s.%d.", list, i);
        r->model->blocks[i].heads = r->model->heads;
        fv_read_block(r, i, layout);
    }
    fv_leave_scope(r);
}
