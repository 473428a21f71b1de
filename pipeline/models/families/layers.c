#include "pipeline/models/families/layers.h"

#include <assert.h>

#include "pipeline/models/families/quantized.h"
#include "pipeline/models/families/tensors.h"

int fv_add_layer(fv_importer *im, fv_layer layer)
{
    fv_model *m = im->model;
    assert(m->layer_count < FV_MAX_LAYERS);
    m->layers[m->layer_count] = layer;
    return m->layer_count++;
}

int fv_read_linear(fv_importer *im, fv_linear_names names, fv_layer layer)
{
    int count = 1;
    while (count < FV_MAX_SLICES && names.slices[count])
        count++;
    layer.format = layer.stored = fv_stored_format(im, names.slices[0]);
    for (int i = 0; i < count; i++) {
        fv_slice *slice = &layer.slices[i];
        slice->rows = layer.outputs / count;
        if (layer.stored == FV_WEIGHTS_FLOAT)
            slice->weight =
                fv_read_parameter(im, names.slices[i], ".weight", FV_SHAPE(slice->rows, layer.inputs));
        else
            fv_read_quantized(im, names.slices[i], &layer, slice);
        if (!names.unbiased[i])
            slice->bias = fv_read_parameter(im, names.slices[i], ".bias", FV_SHAPE(slice->rows));
    }
    return fv_add_layer(im, layer);
}

void fv_read_patch_layer(fv_importer *im, const char *name, fv_shape shape, bool biased)
{
    fv_model *m = im->model;
    fv_layer layer = {.inputs = 3 * m->info.temporal * m->info.patch * m->info.patch, .outputs = m->width};
    layer.slices[0] = (fv_slice){.rows = m->width, .weight = fv_read_parameter(im, name, ".weight", shape)};
    if (biased)
        *(fv_has_table(m) ? &m->embedding.bias : &layer.slices[0].bias) =
            fv_read_parameter(im, name, ".bias", FV_SHAPE(m->width));
    m->embedding.layer = fv_add_layer(im, layer);
}
