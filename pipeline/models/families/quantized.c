#include "pipeline/models/families/quantized.h"

#include <math.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "pipeline/models/families/tensors.h"

static void refuse(fv_importer *im, fovea_status status, const char *name, const char *member,
                   const char *reason)
{
    if (im->err->status == FOVEA_OK)
        fv_error_set(im->err, status, "tensor %s %s", fv_full_name(im, name, member).text, reason);
}

fv_weight_format fv_stored_format(fv_importer *im, const char *name)
{
    static const char *const foreign[] = {".weight_scale_inv", ".weight_packed", ".pre_quant_scale",
                                          ".svdquant_lora_a"};
    for (size_t i = 0; i < FV_COUNT(foreign); i++)
        if (fv_weights_has(im->model->weights, fv_full_name(im, name, foreign[i]).text))
            refuse(im, FOVEA_UNSUPPORTED, name, foreign[i],
                   "belongs to a quantization that is not read; expected Model-Optimizer's FP8 or NVFP4");
    const char *type = fv_weights_peek(im->model->weights, fv_full_name(im, name, ".weight").text).type;
    return strcmp(type, FV_E4M3_TYPE) == 0   ? FV_WEIGHTS_FP8
           : strcmp(type, FV_BYTE_TYPE) == 0 ? FV_WEIGHTS_NVFP4
                                             : FV_WEIGHTS_FLOAT;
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
    const int rows = slice->rows, blocks = FV_DIV_UP(layer->inputs, FV_NVFP4_BLOCK);
    if (layer->stored == FV_WEIGHTS_FP8) {
        slice->weight = fv_read_member(im, name, ".weight", FV_E4M3_TYPE, FV_SHAPE(rows, layer->inputs));
        slice->scales = read_scales(im, name, ".weight_scale", rows);
    } else {
        slice->weight =
            fv_read_member(im, name, ".weight", FV_BYTE_TYPE, FV_SHAPE(rows, blocks * FV_NVFP4_BLOCK / 2));
        slice->scales = fv_read_member(im, name, ".weight_scale", FV_E4M3_TYPE, FV_SHAPE(rows, blocks));
        slice->tensor_scale = read_scales(im, name, ".weight_scale_2", 1);
    }
    fv_model_info *info = &im->model->info;
    if (info->format != FV_WEIGHTS_FLOAT && info->format != layer->stored)
        refuse(im, FOVEA_UNSUPPORTED, name, ".weight",
               "mixes FP8 with NVFP4; expected one of them in a tower");
    info->format = layer->stored;
    info->parameters += (int64_t)rows * layer->inputs;
}
