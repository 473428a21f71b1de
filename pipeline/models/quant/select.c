#include "pipeline/models/quant/select.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/models/quant/quantize.h"
#include "pipeline/models/spec/architecture.h"

static fovea_status keep_matching(fv_model *m, const char *pattern, fovea_error *err)
{
    bool matched = false;
    for (fv_layer *l = m->layers; l < m->layers + m->layer_count; l++) {
        if (l->name[0] && fnmatch(pattern, l->name, 0) == 0) {
            l->format = FV_WEIGHTS_FLOAT;
            matched = true;
        }
    }
    return matched
               ? FOVEA_OK
               : fv_fail(err, FOVEA_BAD_REQUEST,
                         "keep_layers: \"%s\" matches no layer; their names are blocks.N.qkv, .proj, .up and "
                         ".down, with N from 0 to %d",
                         pattern, m->depth - 1);
}

static fovea_status keep_layers(fv_model *m, const char *list, fovea_error *err)
{
    static const char separators[] = ", ";
    while (*(list += strspn(list, separators))) {
        char pattern[128];
        const size_t length = strcspn(list, separators);
        if (length >= sizeof pattern)
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "keep_layers: a pattern has %zu characters; the most is %zu", length,
                           sizeof pattern - 1);
        (void)snprintf(pattern, sizeof pattern, "%.*s", (int)length, list);
        FV_TRY(keep_matching(m, pattern, err));
        list += length;
    }
    for (int i = 0; i < m->layer_count; i++)
        if (m->layers[i].format != FV_WEIGHTS_FLOAT)
            return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "keep_layers keeps every layer: use a 16-bit precision instead");
}

fovea_status fv_model_quantize(fv_model *model, const fv_quantization *q, fovea_error *err)
{
    const fv_weight_format stored = model->info.format, format = q->format ? q->format : stored;
    const bool keeps = q->keep && *q->keep;
    if (stored && format != stored)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "precision is %s, but the checkpoint is quantized to %s already",
                       fv_format_name(format), fv_format_name(stored));
    if ((keeps || q->measure) && (stored || !format))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s needs precision " FV_FORMAT_NAMES ", and a checkpoint that is not quantized",
                       keeps ? "keep_layers" : "measure_layers");
    if (q->fake_inputs && format != FV_WEIGHTS_NVFP4)
        return fv_fail(err, FOVEA_BAD_REQUEST, "quantize_activations needs precision nvfp4");

    model->info.format = format;
    model->fake_inputs = q->fake_inputs;
    model->measure = q->measure;
    for (fv_layer *l = model->layers; !stored && l < model->layers + model->layer_count; l++)
        l->format = l->name[0] ? format : FV_WEIGHTS_FLOAT;
    return keeps ? keep_layers(model, q->keep, err) : FOVEA_OK;
}
