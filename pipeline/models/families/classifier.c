#include "pipeline/models/families/classifier.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/models/families/layers.h"
#include "pipeline/models/families/tensors.h"

/* Moves the root up by `tower_root`, if it ends so. */
static bool leave_tower(fv_importer *im, const char *tower_root)
{
    const size_t length = strlen(im->root.text), last = strlen(tower_root);
    if (length < last || strcmp(im->root.text + length - last, tower_root) != 0)
        return false;
    im->root.text[length - last] = '\0';
    fv_leave_scope(im);
    return true;
}

static bool read_layer(fv_importer *im, fv_layer *layer)
{
    fv_model *m = im->model;
    const fv_tensor_name weight = fv_full_name(im, "classifier", ".weight");
    const fv_tensor_name bias = fv_full_name(im, "classifier", ".bias");
    fv_slice *slice = layer->slices;
    const int rows = layer->outputs = slice->rows = fv_weights_peek(m->weights, weight.text).shape.dims[0];
    fovea_error unfit;
    if (rows < 1 || rows > FV_MAX_WIDTH ||
        fv_weights_get(m->weights, weight.text, NULL, FV_SHAPE(rows, layer->inputs), &slice->weight, &unfit))
        return false;
    m->unhashed_tensors++;
    if (fv_weights_get(m->weights, bias.text, NULL, FV_SHAPE(rows), &slice->bias, &unfit))
        return false;
    m->unhashed_tensors++;
    return true;
}

/* transformers' default is LABEL_0, LABEL_1 and so on. */
static char *label_of(const json_t *id2label, int id)
{
    char key[16], *label;
    (void)snprintf(key, sizeof key, "%d", id);
    const char *given = json_string_value(json_object_get(id2label, key));
    return given ? strdup(given) : asprintf(&label, "LABEL_%d", id) < 0 ? NULL : label;
}

static fovea_status read_labels(fv_importer *im, int count)
{
    fv_model_info *info = &im->model->info;
    if (!(info->labels = calloc((size_t)count, sizeof *info->labels)))
        return fv_fail_memory(im->err);
    for (; info->label_count < count; info->label_count++)
        if (!(info->labels[info->label_count] =
                  label_of(fv_section_get(&im->config, "id2label"), info->label_count)))
            return fv_fail_memory(im->err);
    return FOVEA_OK;
}

void fv_read_classifier(fv_importer *im, const char *tower_root, fv_classifier classifier)
{
    fv_model *m = im->model;
    fv_layer layer = {.inputs = (classifier.takes_first + classifier.takes_mean) * m->info.dim,
                      .extent = FV_EACH_SEGMENT};
    if (im->err->status != FOVEA_OK || !leave_tower(im, tower_root) || !read_layer(im, &layer) ||
        read_labels(im, layer.outputs) != FOVEA_OK)
        return;
    m->classifier = classifier;
    m->classifier.layer = fv_add_layer(im, layer);
}
