#include "pipeline/models/quant/export.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parallel.h"
#include "pipeline/checkpoint/layout.h"
#include "pipeline/checkpoint/section.h"
#include "pipeline/checkpoint/writer.h"
#include "pipeline/models/quant/quantize.h"
#include "pipeline/models/spec/architecture.h"
#include "pipeline/models/spec/stored.h"

enum { MOST_TENSORS = 3, NAME_SIZE = 272 };

/* What is written for one original tensor: itself, or its quantized weight and scales. */
typedef struct entry {
    fv_tensor tensors[MOST_TENSORS]; /* unused ones have no data */
    char names[MOST_TENSORS - 1][NAME_SIZE];
    fv_weight_rows rows;
    void *memory;
} entry;

typedef struct conversion {
    const fv_model *model;
    const fv_tensor *originals;
    size_t count;
    entry *entries;
} conversion;

/* The length of a weight's name without its ".weight". */
static int module_length(const fv_tensor *t)
{
    return (int)(strrchr(t->name, '.') - t->name);
}

/* The layer whose weight the tensor is, or null. */
static const fv_layer *layer_of(const fv_model *m, const fv_tensor *t)
{
    for (const fv_layer *l = m->layers; l < m->layers + m->layer_count; l++)
        for (int i = 0; i < FV_MAX_SLICES; i++)
            if (l->slices[i].weight.name == t->name)
                return l;
    return NULL;
}

static fv_tensor tensor_of(const char *name, const char *type, fv_shape shape, const void *data)
{
    const size_t count = (size_t)FV_MAX(shape.dims[0], 1) * (size_t)FV_MAX(shape.dims[1], 1);
    return (fv_tensor){
        name, type, shape, data, FV_F32, count, strcmp(type, "F32") == 0 ? count * sizeof(float) : count};
}

static fovea_status convert(void *context, int index, fovea_error *err)
{
    const conversion *c = context;
    const fv_tensor *t = &c->originals[index];
    const fv_layer *layer = layer_of(c->model, t);
    entry *e = &c->entries[index];
    e->tensors[0] = *t;
    if (!layer || layer->format == FV_WEIGHTS_FLOAT)
        return FOVEA_OK;

    const fv_stored_names *names = fv_stored_names_of(layer->format);
    const int rows = t->shape.dims[0],
              bytes = (int)fv_stored_row_bytes(layer->format, t->dtype, layer->inputs);
    const fv_weight_rows floats = {.data = t->data, .dtype = t->dtype, .rows = rows};
    FV_TRY(fv_quantize_rows(&floats, layer->inputs, layer->format, t->name, &e->rows, &e->memory, err));
    (void)snprintf(e->names[0], NAME_SIZE, "%.*s%s", module_length(t), t->name, names->scales);
    e->tensors[0] = tensor_of(t->name, names->type, FV_SHAPE(rows, bytes), e->rows.data);
    if (fv_traits_of(layer->format)->block_scales) {
        const int blocks = (int)fv_stored_scale_bytes(layer->format, layer->inputs);
        (void)snprintf(e->names[1], NAME_SIZE, "%.*s" FV_TENSOR_SCALE_MEMBER, module_length(t), t->name);
        e->tensors[1] = tensor_of(e->names[0], FV_E4M3_TYPE, FV_SHAPE(rows, blocks), e->rows.scales);
        e->tensors[2] = tensor_of(e->names[1], "F32", FV_SHAPE(0), &e->rows.tensor_scale);
    } else {
        e->tensors[1] = tensor_of(e->names[0], "F32", FV_SHAPE(rows), e->rows.scales);
    }
    return FOVEA_OK;
}

/* ---- Settings. These fail only when memory runs out. ---- */

static json_t *unquantized_modules(const conversion *c)
{
    json_t *names = json_array();
    for (const fv_tensor *t = c->originals; t < c->originals + c->count; t++) {
        const fv_layer *layer = layer_of(c->model, t);
        if (layer && layer->format == FV_WEIGHTS_FLOAT &&
            json_array_append_new(names, json_stringn(t->name, (size_t)module_length(t)))) {
            json_decref(names);
            return NULL;
        }
    }
    return names;
}

static bool describe_quantization(const conversion *c, json_t *documents)
{
    const fv_stored_names *names = fv_stored_names_of(c->model->info.format);
    const int multiple = fv_traits_of(c->model->info.format)->multiple;
    json_t *excluded = unquantized_modules(c), *group = multiple > 1 ? json_integer(multiple) : NULL;
    json_t *producer = json_pack("{s:s, s:s}", "name", "fovea", "version", FOVEA_VERSION);
    json_t *own_file =
        json_pack("{s:O, s:{s:s, s:O*, s:O}}", "producer", producer, "quantization", "quant_algo",
                  names->algorithm, "group_size", group, "exclude_modules", excluded);
    json_t *in_config =
        json_pack("{s:s, s:s, s:O*, s:O, s:O}", "quant_method", names->method, "quant_algo", names->algorithm,
                  "group_size", group, "ignore", excluded, "producer", producer);
    json_decref(excluded);
    json_decref(group);
    json_decref(producer);
    const int failures =
        json_object_set_new(documents, "hf_quant_config.json", own_file) +
        json_object_set_new(json_object_get(documents, FV_CONFIG_FILE), "quantization_config", in_config);
    return failures == 0;
}

static fovea_status gather_documents(const conversion *c, json_t *documents, fovea_error *err)
{
    static const char *const files[] = {FV_CONFIG_FILE, FV_IMAGE_PROCESSOR_FILE, FV_PROCESSOR_FILE,
                                        FV_VIDEO_PROCESSOR_FILE};
    const char *source = fv_weights_folder(c->model->weights);
    for (size_t i = 0; i < FV_COUNT(files); i++) {
        fovea_error failure = {0};
        if (fv_file_exists(source, files[i]) &&
            json_object_set_new(documents, files[i], fv_section_load(source, files[i], &failure).object))
            return failure.status ? fv_fail(err, failure.status, "%s", failure.message) : fv_fail_memory(err);
    }
    return describe_quantization(c, documents) ? FOVEA_OK : fv_fail_memory(err);
}

/* ---- The checkpoint ---- */

static fovea_status write_all(conversion *c, fv_tensor *tensors, json_t *documents, const char *folder,
                              int threads, fovea_error *err)
{
    FV_TRY(gather_documents(c, documents, err));
    FV_TRY(fv_parallel_try(threads, (int)c->count, convert, c, err));
    size_t count = 0;
    for (const entry *e = c->entries; e < c->entries + c->count; e++)
        for (int i = 0; i < MOST_TENSORS && e->tensors[i].data; i++)
            tensors[count++] = e->tensors[i];
    return fv_checkpoint_write(folder, tensors, count, documents, err);
}

fovea_status fv_model_write(const fv_model *model, const char *folder, int threads, fovea_error *err)
{
    for (int i = 0; i < model->layer_count; i++)
        if (model->layers[i].stored != FV_WEIGHTS_FLOAT)
            return fv_fail(err, FOVEA_BAD_REQUEST, "the checkpoint is quantized to %s already",
                           fv_format_name(model->layers[i].stored));
    if (model->info.format == FV_WEIGHTS_FLOAT)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "a checkpoint is written in " FV_FORMAT_NAMES ", and none was chosen");
    FV_TRY(fv_checkpoint_check_room(folder, err));

    conversion c = {.model = model};
    c.originals = fv_weights_used(model->weights, &c.count);
    c.entries = calloc(c.count, sizeof *c.entries);
    fv_tensor *tensors = calloc(c.count * MOST_TENSORS, sizeof *tensors);
    json_t *documents = json_object();
    const fovea_status status = c.entries && tensors && documents
                                    ? write_all(&c, tensors, documents, folder, threads, err)
                                    : fv_fail_memory(err);
    for (size_t i = 0; c.entries && i < c.count; i++)
        free(c.entries[i].memory);
    json_decref(documents);
    free(tensors);
    free(c.entries);
    return status;
}
