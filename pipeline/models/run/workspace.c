#include "pipeline/models/run/workspace.h"

#include <stdlib.h>

struct fv_workspace {
    const fv_model *model;
    fv_backend *backend;
    fv_dtype dtype;
    fv_pass_capacity capacity;

    /* These lie in `memory` in this order. The tables come last, so that one copy uploads them all. */
    char *memory;
    void *residual, *scratch, *tokens, *pooled;
    float *cos_sin;
    fv_tables tables;
    fv_window_tables windows;
    size_t tables_offset, bytes;
};

/* ---- Sizes ---- */

int fv_most_layer_rows(const fv_model *m, const fv_layer *layer, fv_pass_capacity capacity)
{
    return layer->extent == FV_EACH_SEGMENT ? capacity.segments
           : layer->extent == FV_EACH_TOKEN ? capacity.rows / fv_merged_patches(m)
                                            : fv_rows_at(m, capacity.rows, layer->level);
}

/* Strides that are multiples of 64 are the fastest for every back end. */
static size_t input_stride(const fv_layer *layer)
{
    return (size_t)FV_ROUND_UP(layer->inputs, 64);
}

static size_t residual_elements(const fv_model *m, int rows)
{
    size_t most = 0;
    for (int level = 0; level < m->levels; level++)
        most = FV_MAX(most, (size_t)fv_rows_at(m, rows, level) * (size_t)fv_width_at(m, level));
    return most;
}

/* The classifier's input comes first in the scratch area, then the logits, and then one more row. */
static fv_matrix logits_in(void *scratch, fv_dtype dtype, const fv_model *m, int segments, size_t *end)
{
    const fv_layer *layer = &m->layers[m->classifier.layer];
    const size_t first = (size_t)segments * input_stride(layer),
                 stride = (size_t)FV_ROUND_UP(layer->outputs, 64);
    *end = first + ((size_t)segments + 1) * stride;
    return (fv_matrix){scratch ? (char *)scratch + first * fv_dtype_size(dtype) : NULL, dtype, segments,
                       FV_ROUND_UP(layer->outputs, FV_COLUMN_MULTIPLE), stride};
}

/* The scratch area holds either Q, K, V and attention's result together, or the input of any one layer. */
static size_t scratch_elements(const fv_model *m, fv_pass_capacity capacity)
{
    size_t most = 4 * residual_elements(m, capacity.rows);
    for (const fv_layer *l = m->layers; l < m->layers + m->layer_count; l++)
        most = FV_MAX(most, (size_t)fv_most_layer_rows(m, l, capacity) * input_stride(l));
    size_t classifying = 0;
    if (m->info.label_count)
        logits_in(NULL, FV_F32, m, capacity.segments, &classifying);
    return FV_MAX(most, classifying);
}

/* Sets the sizes and, once there is `memory`, the addresses. */
static void lay_out(fv_workspace *w)
{
    const fv_model *m = w->model;
    const size_t rows = (size_t)w->capacity.rows, element = fv_dtype_size(w->dtype);
    const size_t token_rows = m->merger_count ? rows / (size_t)fv_merged_patches(m) : 0;
    const size_t pooled_rows = fv_has_head(m) ? (size_t)w->capacity.segments : 0;
    fv_layout layout = {.base = w->memory};
    w->residual = fv_layout_take(&layout, residual_elements(m, w->capacity.rows), element);
    w->scratch = fv_layout_take(&layout, scratch_elements(m, w->capacity), element);
    w->tokens = fv_layout_take(&layout, token_rows * (size_t)m->info.token_cols, element);
    w->pooled = fv_layout_take(&layout, pooled_rows * (size_t)m->info.dim, element);
    if (m->embedding.rope_theta > 0)
        w->cos_sin = fv_layout_take(&layout, rows * (size_t)fv_head_dim(m), sizeof(float));
    w->tables_offset = layout.bytes;
    w->tables = fv_tables_lay_out(m, &layout);
    w->windows = fv_windows_lay_out(m, w->capacity, &layout);
    w->bytes = layout.bytes;
}

size_t fv_workspace_bytes(const fv_model *m, fv_dtype activations, fv_pass_capacity capacity)
{
    fv_workspace w = {.model = m, .dtype = activations, .capacity = capacity};
    lay_out(&w);
    return w.bytes;
}

/* ---- Loading ---- */

fv_workspace *fv_workspace_create(const fv_model *m, fv_backend *backend, fv_pass_capacity capacity,
                                  fovea_error *err)
{
    fv_workspace *w = malloc(sizeof *w);
    if (!w) {
        (void)fv_fail_memory(err);
        return NULL;
    }
    *w = (fv_workspace){.model = m, .backend = backend, .dtype = backend->activations, .capacity = capacity};
    w->memory =
        backend->ops->alloc(backend, FV_MEMORY_DEVICE, fv_workspace_bytes(m, w->dtype, capacity), err);
    if (!w->memory) {
        free(w);
        return NULL;
    }
    lay_out(w);
    return w;
}

static fovea_status upload(fv_backend *b, void *to, const void *from, size_t bytes, fovea_error *err)
{
    fv_stream *stream = b->ops->stream_create(b, err);
    if (!stream)
        return err->status;
    b->ops->copy(stream, to, from, bytes);
    const fovea_status status = b->ops->stream_wait(stream, err);
    b->ops->stream_destroy(stream);
    return status;
}

fovea_status fv_workspace_load_tables(fv_workspace *w, fovea_error *err)
{
    fv_layout host = {.base = calloc(w->bytes - w->tables_offset, 1)};
    if (!host.base)
        return fv_fail_memory(err);
    const fv_tables tables = fv_tables_lay_out(w->model, &host);
    const fv_window_tables windows = fv_windows_lay_out(w->model, w->capacity, &host);
    fv_windows_fill(w->model, &windows, w->capacity, w->dtype);
    fovea_status status = fv_tables_fill(w->model, &tables, w->dtype, err);
    if (status == FOVEA_OK)
        status = upload(w->backend, w->memory + w->tables_offset, host.base, host.bytes, err);
    free(host.base);
    return status;
}

void fv_workspace_destroy(fv_workspace *w)
{
    if (!w)
        return;
    w->backend->ops->free(w->backend, FV_MEMORY_DEVICE, w->memory);
    free(w);
}

/* ---- Views ---- */

static fv_matrix dense(const fv_workspace *w, void *data, int rows, int cols)
{
    return (fv_matrix){data, w->dtype, rows, cols, (size_t)cols};
}

fv_matrix fv_workspace_residual(const fv_workspace *w, int rows, int level)
{
    return dense(w, w->residual, fv_rows_at(w->model, rows, level), fv_width_at(w->model, level));
}

fv_matrix fv_workspace_scratch(const fv_workspace *w, size_t offset, int rows, int cols)
{
    return dense(w, (char *)w->scratch + offset * fv_dtype_size(w->dtype), rows, cols);
}

fv_matrix fv_workspace_layer_input(const fv_workspace *w, int layer, int rows)
{
    const fv_layer *l = &w->model->layers[layer];
    return (fv_matrix){w->scratch, w->dtype, rows, FV_ROUND_UP(l->inputs, FV_COLUMN_MULTIPLE),
                       input_stride(l)};
}

fv_matrix fv_workspace_tokens(const fv_workspace *w)
{
    const fv_model *m = w->model;
    return m->merger_count ? dense(w, w->tokens, w->capacity.rows / fv_merged_patches(m), m->info.token_cols)
                           : fv_workspace_residual(w, w->capacity.rows, m->levels - 1);
}

fv_matrix fv_workspace_pooled(const fv_workspace *w)
{
    return dense(w, w->pooled, w->capacity.segments, w->model->info.dim);
}

fv_matrix fv_workspace_logits(const fv_workspace *w)
{
    return logits_in(w->scratch, w->dtype, w->model, w->capacity.segments, &(size_t){0});
}

float *fv_workspace_cos_sin(const fv_workspace *w)
{
    return w->cos_sin;
}

const fv_tables *fv_workspace_tables(const fv_workspace *w)
{
    return &w->tables;
}

const fv_window_tables *fv_workspace_windows(const fv_workspace *w)
{
    return &w->windows;
}
