#include "pipeline/models/run/tables.h"

#include <math.h>
#include <stdlib.h>

fv_grid fv_position_grid(const fv_model *m)
{
    if (m->info.fixed_size && (m->embedding.table.data || m->embedding.pads))
        return fv_fixed_grid(m, 0);
    return (fv_grid){0, m->embedding.side, m->embedding.side};
}

static bool keeps_trained_table(const fv_model *m)
{
    const fv_grid grid = fv_position_grid(m);
    return m->info.takes_size && (grid.width != m->embedding.side || grid.height != m->embedding.side);
}

static float *take_floats(fv_layout *layout, size_t count)
{
    return fv_layout_take(layout, count, sizeof(float));
}

static fv_norm_table take_norm(fv_layout *layout, const fv_norm_weights *norm)
{
    float *gain = take_floats(layout, norm->gain.count);
    return (fv_norm_table){gain, norm->bias.data ? take_floats(layout, norm->bias.count) : NULL};
}

fv_tables fv_tables_lay_out(const fv_model *m, fv_layout *layout)
{
    const fv_grid grid = fv_position_grid(m);
    const size_t cols = (size_t)m->width, side = (size_t)m->embedding.side;
    fv_tables t;
    t.positions = take_floats(layout, (size_t)grid.width * (size_t)grid.height * cols);
    t.trained = keeps_trained_table(m) ? take_floats(layout, side * side * cols) : t.positions;
    t.prefix_rows = take_floats(layout, (size_t)m->info.prefix * cols);
    t.frequencies = take_floats(layout, (size_t)fv_head_dim(m) / 4);
    t.query = take_floats(layout, m->head.latent.count);
    t.first_norm = take_norm(layout, &m->embedding.norm);
    t.final_norm = take_norm(layout, &m->final_norm);
    return t;
}

static void widen(float *out, const fv_tensor *tensor)
{
    if (tensor->data)
        fv_to_floats(out, tensor->data, tensor->dtype, tensor->count);
}

static void add_scaled(float *restrict sum, const float *restrict row, float weight, size_t cols)
{
    for (size_t c = 0; c < cols; c++)
        sum[c] += weight * row[c];
}

static void resample_entry(float *out, const float *table, int side, size_t cols, const fv_taps *across,
                           int x, const fv_taps *down, int y)
{
    const float *x_weights = (const float *)across->weights + (size_t)x * (size_t)across->width;
    const float *y_weights = (const float *)down->weights + (size_t)y * (size_t)down->width;
    for (int j = 0; j < down->width; j++) {
        const size_t first = (size_t)(down->first[y] + j) * (size_t)side + (size_t)across->first[x];
        for (int i = 0; i < across->width; i++)
            add_scaled(out, table + (first + (size_t)i) * cols, y_weights[j] * x_weights[i], cols);
    }
}

/* Every resampling filter sums to one, so a bias added to the table reaches each patch unchanged. */
static fovea_status fill_positions(const fv_model *m, const float *table, const float *bias, fv_grid grid,
                                   float *out, fovea_error *err)
{
    const fv_embedding *e = &m->embedding;
    const size_t cols = (size_t)m->width;
    const size_t bytes = fv_table_taps_size(e->side, grid.width, e->filter) +
                         fv_table_taps_size(e->side, grid.height, e->filter);
    uint8_t *memory = malloc(bytes);
    if (!memory)
        return fv_fail_memory(err);
    fv_staging staging = {.host = memory, .device = memory, .capacity = bytes};
    const fv_taps across = fv_table_taps(e->side, grid.width, e->filter, &staging);
    const fv_taps down = fv_table_taps(e->side, grid.height, e->filter, &staging);
    for (int y = 0; y < grid.height; y++) {
        for (int x = 0; x < grid.width; x++, out += cols) {
            resample_entry(out, table, e->side, cols, &across, x, &down, y);
            add_scaled(out, bias, 1, cols);
        }
    }
    free(memory);
    return FOVEA_OK;
}

static double rounded(float value, fv_dtype dtype)
{
    uint8_t narrow[sizeof value];
    fv_from_floats(narrow, dtype, &value, 1);
    fv_to_floats(&value, narrow, dtype, 1);
    return value;
}

/* Subtracts from `out` what the black pixels beyond a patch's first `width` x `height` add to its embedding.
 * The operands are rounded as the GEMM's are. */
static void cancel_black(const fv_model *m, fv_dtype dtype, int width, int height, float *out)
{
    const fv_tensor *kernel = &m->layers[m->embedding.layer].slices[0].weight;
    const int patch = m->info.patch;
    const fv_processor *p = &m->processor;
    const char *at = kernel->data;
    for (int col = 0; col < m->width; col++) {
        double sum = 0;
        for (int i = 0; i < 3 * patch * patch; i++, at += fv_dtype_size(kernel->dtype)) {
            const int channel = i / (patch * patch);
            float weight;
            fv_to_floats(&weight, at, kernel->dtype, 1);
            if (i % patch >= width || i / patch % patch >= height)
                sum += rounded(weight, dtype) * rounded(p->mean[channel] / p->deviation[channel], dtype);
        }
        out[col] += (float)sum;
    }
}

/* transformers pads with zeros after normalising, and no 8-bit pixel normalises to zero. So the resize pads
 * with black, and since the patch layer is linear, the position table can cancel the difference. */
static void cancel_padding(const fv_model *m, fv_dtype dtype, float *positions)
{
    const fv_grid grid = fv_position_grid(m);
    const int patch = m->info.patch;
    for (int y = 0; y < grid.height; y++) {
        for (int x = 0; x < grid.width; x++, positions += m->width) {
            const int width = m->processor.crop_width - x * patch;
            const int height = m->processor.crop_height - y * patch;
            if (width < patch || height < patch)
                cancel_black(m, dtype, width, height, positions);
        }
    }
}

static fovea_status fill_embedding(const fv_model *m, const fv_tables *tables, fovea_error *err)
{
    const fv_embedding *e = &m->embedding;
    const size_t cols = (size_t)m->width;
    float *bias = calloc(cols + FV_MAX(e->table.count, 2 * cols), sizeof *bias);
    if (!bias)
        return fv_fail_memory(err);
    float *table = bias + cols;
    widen(bias, &e->bias);
    widen(table, &e->table);

    if (e->class_token.data) { /* it has a position of its own; registers have none */
        widen(tables->prefix_rows, &e->class_token);
        add_scaled(tables->prefix_rows, table, 1, cols);
        widen(tables->prefix_rows + cols, &e->registers);
        table += cols;
    }
    fovea_status status = fill_positions(m, table, bias, fv_position_grid(m), tables->positions, err);
    if (status == FOVEA_OK && keeps_trained_table(m))
        status = fill_positions(m, table, bias, (fv_grid){0, e->side, e->side}, tables->trained, err);
    free(bias);
    return status;
}

static void fill_frequencies(const fv_model *m, float *out)
{
    const int count = fv_head_dim(m) / 4;
    const float unit = m->embedding.rope_centred ? (float)(2 * M_PI) : 1;
    for (int i = 0; i < count; i++)
        out[i] = unit / powf(m->embedding.rope_theta, (float)i / (float)count);
}

/* Attention pooling's latent is the same for every picture, so it is projected and scaled once. */
static fovea_status fill_query(const fv_model *m, float *query, fovea_error *err)
{
    const fv_tensor *weight = &m->head.query_weight;
    const size_t cols = (size_t)m->width;
    float *latent = malloc(2 * cols * sizeof *latent);
    if (!latent)
        return fv_fail_memory(err);
    float *row = latent + cols;
    fv_to_floats(latent, m->head.latent.data, m->head.latent.dtype, cols);
    widen(query, &m->head.query_bias);
    for (size_t i = 0; i < cols; i++) {
        fv_to_floats(row, (const char *)weight->data + i * cols * fv_dtype_size(weight->dtype), weight->dtype,
                     cols);
        double sum = query[i];
        for (size_t c = 0; c < cols; c++)
            sum += (double)row[c] * latent[c];
        query[i] = (float)(sum / sqrt(fv_head_dim(m)));
    }
    free(latent);
    return FOVEA_OK;
}

static void fill_norm(const fv_norm_weights *norm, fv_norm_table table)
{
    widen(table.gain, &norm->gain);
    widen(table.bias, &norm->bias);
}

fovea_status fv_tables_fill(const fv_model *m, const fv_tables *tables, fv_dtype activations,
                            fovea_error *err)
{
    fill_norm(&m->embedding.norm, tables->first_norm);
    fill_norm(&m->final_norm, tables->final_norm);
    if (m->embedding.rope_theta > 0)
        fill_frequencies(m, tables->frequencies);
    if (m->head.pooling == FV_POOL_ATTENTION)
        FV_TRY(fill_query(m, tables->query, err));
    if (fv_has_table(m))
        FV_TRY(fill_embedding(m, tables, err));
    if (m->embedding.pads)
        cancel_padding(m, activations, tables->positions);
    return FOVEA_OK;
}
