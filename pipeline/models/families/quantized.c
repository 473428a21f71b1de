#include "pipeline/models/families/quantized.h"

#include <math.h>
#include <string.h>

#include "pipeline/models/families/tensors.h"
#include "pipeline/models/spec/stored.h"

static void refuse(fv_importer *im, fovea_status status, const char *name, const char *member,
                   const char *reason)
{
    if (im->err->status == FOVEA_OK)
        fv_error_set(im->err, status, "tensor %s %s", fv_full_name(im, name, member).text, reason);
}

static bool has_member(const fv_importer *im, const char *name, const char *member)
{
    return fv_weights_has(im->model->weights, fv_full_name(im, name, member).text);
}

fv_weight_format fv_stored_format(fv_importer *im, const char *name)
{
    static const char *const foreign[] = {".weight_scale_inv", ".weight_packed", ".pre_quant_scale",
                                          ".svdquant_lora_a"};
    static const char unread[] = "belongs to a quantization that is not read; expected fovea's INT8, or "
                                 "Model-Optimizer's FP8 or NVFP4";
    for (size_t i = 0; i < FV_COUNT(foreign); i++)
        if (has_member(im, name, foreign[i]))
            refuse(im, FOVEA_UNSUPPORTED, name, foreign[i], unread);
    const char *type = fv_weights_peek(im->model->weights, fv_full_name(im, name, ".weight").text).type;
    fv_weight_format format = FV_WEIGHT_FORMATS - 1;
    while (format != FV_WEIGHTS_FLOAT && strcmp(type, fv_stored_names_of(format)->type) != 0)
        format--;
    if (format == FV_WEIGHTS_INT8 && !has_member(im, name, fv_stored_names_of(format)->scales))
        refuse(im, FOVEA_UNSUPPORTED, name, ".weight", unread);
    return format;
}

/* Reads one scale, or `rows` of them. Exporters differ in whether they add an axis of 1. */
static fv_tensor read_scales(fv_importer *im, const char *name, const char *member, int rows)
{
    const fv_shape found = fv_weights_peek(im->model->weights, fv_full_name(im, name, member).text).shape;
    const fv_shape shape = FV_SHAPE(found.dims[0] <= 1 ? found.dims[0] : rows, found.dims[1] == 1);
    const fv_tensor scales = fv_read_member(im, name, member, NULL, shape);
    for (size_t i = 0; i < scales.count; i++) {
        float scale;
        fv_to_floats(&scale, (const char *)scales.data + i * fv_dtype_size(scales.dtype), scales.dtype, 1);
        if (!isfinite(scale) || scale < 0)
            refuse(im, FOVEA_BAD_REQUEST, name, member, "holds a scale that is negative or not finite");
    }
    return scales;
}

void fv_read_quantized(fv_importer *im, const char *name, const fv_layer *layer, fv_slice *slice)
{
    const fv_stored_names *names = fv_stored_names_of(layer->stored);
    const int rows = slice->rows, bytes = (int)fv_stored_row_bytes(layer->stored, FV_F32, layer->inputs);
    slice->weight = fv_read_member(im, name, ".weight", names->type, FV_SHAPE(rows, bytes));
    if (fv_traits_of(layer->stored)->block_scales) {
        const int blocks = (int)fv_stored_scale_bytes(layer->stored, layer->inputs);
        slice->scales = fv_read_member(im, name, names->scales, FV_E4M3_TYPE, FV_SHAPE(rows, blocks));
        slice->tensor_scale = read_scales(im, name, FV_TENSOR_SCALE_MEMBER, 1);
    } else {
        slice->scales = read_scales(im, name, names->scales, rows);
    }
    fv_model_info *info = &im->model->info;
    if (info->format != FV_WEIGHTS_FLOAT && info->format != layer->stored)
        refuse(im, FOVEA_UNSUPPORTED, name, ".weight",
               "is quantized to another format than the layers before it; expected one in a tower");
    info->format = layer->stored;
    info->parameters += (int64_t)rows * layer->inputs;
}
