#include "pipeline/models/run/pack.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/models/quant/quantize.h"

/* Writes the tensor as floats at *room, and advances that. Returns where they start, or null for an absent
 * tensor. */
static const float *widen(float **room, const fv_tensor *tensor)
{
    if (!tensor->data)
        return NULL;
    fv_to_floats(*room, tensor->data, tensor->dtype, tensor->count);
    *room += tensor->count;
    return *room - tensor->count;
}

/* Stacks the slices' biases in `zeros`, where a slice without one keeps zeros. Returns null if no slice has a
 * bias. */
static const float *stack_biases(const fv_layer *layer, float *zeros)
{
    bool any = false;
    for (int i = 0, row = 0; i < FV_MAX_SLICES; row += layer->slices[i++].rows) {
        float *room = zeros + row;
        any |= widen(&room, &layer->slices[i].bias) != NULL;
    }
    return any ? zeros : NULL;
}

/* Back ends want RoPE's pairs, and SwiGLU's, side by side; checkpoints keep them half a group apart. Q and K
 * are permuted alike, so their dot product is unchanged. */
static const int *pair_rows(const fv_model *m, const fv_layer *layer, int *order)
{
    if (!layer->rope && layer->activation != FV_SWIGLU)
        return NULL;
    const int group = layer->rope ? fv_head_dim(m) : layer->outputs;
    const int paired = layer->rope ? 2 * m->width : layer->outputs;
    for (int i = 0; i < layer->outputs; i++) {
        const int within = i % group;
        order[i] = i < paired ? i - within + within / 2 + within % 2 * (group / 2) : i;
    }
    return order;
}

/* The next three functions may allocate *memory, which the caller frees even after a failure. */

static fovea_status put_channels_first(fv_weight_rows *rows, int inputs, void **memory, fovea_error *err)
{
    const size_t element = fv_dtype_size(rows->dtype), cols = (size_t)inputs,
                 count = (size_t)rows->rows * cols;
    char *moved = *memory = malloc(count * element);
    if (!moved)
        return fv_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const size_t col = i % cols, to = i - col + col % 3 * (cols / 3) + col / 3;
        memcpy(moved + to * element, (const char *)rows->data + i * element, element);
    }
    rows->data = moved;
    return FOVEA_OK;
}

static fovea_status add_row_scales(fv_weight_rows *rows, const fv_tensor *stored, void **memory,
                                   fovea_error *err)
{
    float *scales = *memory = malloc((size_t)rows->rows * sizeof *scales);
    if (!scales)
        return fv_fail_memory(err);
    fv_to_floats(scales, stored->data, stored->dtype, stored->count);
    for (size_t row = stored->count; row < (size_t)rows->rows; row++)
        scales[row] = scales[0];
    rows->scales = scales;
    return FOVEA_OK;
}

static fovea_status prepare_slice(const fv_layer *layer, const fv_slice *slice, fv_weight_format format,
                                  fv_weight_rows *rows, void **memory, fovea_error *err)
{
    const fv_weight_rows stored = {slice->weight.data, slice->weight.dtype, slice->rows, slice->scales.data,
                                   0};
    *rows = stored;
    if (format != layer->stored)
        return fv_quantize_rows(&stored, layer->inputs, format, slice->weight.name, rows, memory, err);
    if (fv_traits_of(format)->row_scales)
        return add_row_scales(rows, &slice->scales, memory, err);
    if (fv_traits_of(format)->block_scales)
        fv_to_floats(&rows->tensor_scale, slice->tensor_scale.data, slice->tensor_scale.dtype, 1);
    return layer->channels_last ? put_channels_first(rows, layer->inputs, memory, err) : FOVEA_OK;
}

static fv_linear_spec describe(const fv_model *m, const fv_layer *layer, fv_weight_format format,
                               float *zeros, int *order)
{
    fv_linear_spec spec = {
        .inputs = layer->inputs,
        .outputs = layer->outputs,
        .bias = stack_biases(layer, zeros),
        .order = pair_rows(m, layer, order),
        .norm = {.kind = layer->norm.kind, .epsilon = layer->norm.epsilon},
        .activation = layer->activation,
        .format = format,
        .fake_inputs = m->fake_inputs && format == FV_WEIGHTS_NVFP4,
    };
    float *room = zeros + layer->outputs;
    spec.scale = widen(&room, &layer->scale);
    spec.norm.gain = widen(&room, &layer->norm.gain);
    spec.norm.bias = widen(&room, &layer->norm.bias);
    return spec;
}

static fovea_status pack(const fv_layer *layer, fv_linear_spec spec, fv_backend *backend, fv_linear **packed,
                         fovea_error *err)
{
    void *memory[FV_MAX_SLICES] = {0};
    fovea_status status = FOVEA_OK;
    for (int i = 0; status == FOVEA_OK && i < FV_MAX_SLICES && layer->slices[i].rows; i++)
        status = prepare_slice(layer, &layer->slices[i], spec.format, &spec.slices[i], &memory[i], err);
    if (status == FOVEA_OK && !(*packed = backend->ops->linear_pack(backend, &spec, err)))
        status = err->status;
    for (int i = 0; i < FV_MAX_SLICES; i++)
        free(memory[i]);
    return status;
}

fovea_status fv_pack_layer(const fv_model *m, const fv_layer *layer, fv_weight_format format,
                           fv_backend *backend, fv_linear **packed, fovea_error *err)
{
    float *zeros = calloc(2 * (size_t)(layer->inputs + layer->outputs), sizeof *zeros);
    int *order = malloc((size_t)layer->outputs * sizeof *order);
    const fovea_status status =
        zeros && order ? pack(layer, describe(m, layer, format, zeros, order), backend, packed, err)
                       : fv_fail_memory(err);
    free(order);
    free(zeros);
    return status;
}
