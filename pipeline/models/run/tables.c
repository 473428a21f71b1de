/* A tower's fp32 constants: positions, special tokens, RoPE's frequencies, lone norms and a head's query. */
#include <math.h>
#include <stdlib.h>

#include "pipeline/models/run/tower.h"

static size_t take(fv_tables *t, size_t floats)
{
    size_t bytes = t->floats * sizeof(float);
    const size_t at = fv_reserve(&bytes, floats * sizeof(float));
    t->floats = bytes / sizeof(float);
    return at / sizeof(float);
}

static fv_norm_table take_norm(fv_tables *t, const fv_norm_weights *norm)
{
    const size_t gain = take(t, norm->gain.count);
    return (fv_norm_table){gain, take(t, norm->bias.count)};
}

fv_tables fv_tables_layout(const fv_model *m)
{
    fv_tables t = {.width = m->embedding.side, .height = m->embedding.side};
    if (m->info.fixed_size && (m->embedding.table.data || m->embedding.pads)) {
        t.width = fv_fixed_grid(m, 0).width;
        t.height = fv_fixed_grid(m, 0).height;
    }
    const size_t cols = (size_t)m->width;
    t.positions = take(&t, (size_t)t.width * (size_t)t.height * cols);
    t.prefix_rows = take(&t, (size_t)m->info.prefix * cols);
    t.frequencies = take(&t, (size_t)fv_head_dim(m) / 4);
    t.query = take(&t, m->head.attention_pool.count);
    t.first_norm = take_norm(&t, &m->embedding.norm);
    t.final_norm = take_norm(&t, &m->final_norm);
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
static fovea_status fill_positions(const fv_model *m, const fv_tables *t, const float *table,
                                   const float *bias, float *out, fovea_error *err)
{
    const fv_embedding *e = &m->embedding;
    const size_t cols = (size_t)m->width;
    const size_t bytes =
        fv_table_taps_size(e->side, t->width, e->filter) + fv_table_taps_size(e->side, t->height, e->filter);
    uint8_t *memory = malloc(bytes);
    if (!memory)
        return fv_fail_memory(err);
    fv_staging staging = {.host = memory, .device = memory, .capacity = bytes};
    const fv_taps across = fv_table_taps(e->side, t->width, e->filter, &staging);
    const fv_taps down = fv_table_taps(e->side, t->height, e->filter, &staging);
    for (int y = 0; y < t->height; y++) {
        for (int x = 0; x < t->width; x++, out += cols) {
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

/* Takes from `out` what a patch owes to the black beyond its first `width` x `height` pixels, with the
 * operands rounded as the GEMM's are. */
static void cancel_black(const fv_model *m, fv_dtype dtype, int width, int height, float *out)
{
    const fv_tensor *kernel = &m->layers[m->embedding.layer].parts[0].weight;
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

/* The reference pads with zeros after normalising, which no 8-bit pixel gives. So the resize pads with black,
 * and the table cancels that: the patch layer is linear. */
static void cancel_padding(const fv_model *m, const fv_tables *t, fv_dtype dtype, float *positions)
{
    const int patch = m->info.patch;
    for (int y = 0; y < t->height; y++) {
        for (int x = 0; x < t->width; x++, positions += m->width) {
            const int width = m->processor.crop_width - x * patch;
            const int height = m->processor.crop_height - y * patch;
            if (width < patch || height < patch)
                cancel_black(m, dtype, width, height, positions);
        }
    }
}

static fovea_status fill_embedding(const fv_model *m, const fv_tables *layout, float *block, fovea_error *err)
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
        widen(block + layout->prefix_rows, &e->class_token);
        add_scaled(block + layout->prefix_rows, table, 1, cols);
        widen(block + layout->prefix_rows + cols, &e->registers);
        table += cols;
    }
    const fovea_status status = fill_positions(m, layout, table, bias, block + layout->positions, err);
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

/* The probe is the same for every picture, and so is its query. */
static fovea_status fill_query(const fv_model *m, float *query, fovea_error *err)
{
    const fv_tensor *weight = &m->head.query_weight;
    const size_t cols = (size_t)m->width;
    float *attention_pool = malloc(2 * cols * sizeof *attention_pool);
    if (!attention_pool)
        return fv_fail_memory(err);
    float *row = attention_pool + cols;
    fv_to_floats(attention_pool, m->head.attention_pool.data, m->head.attention_pool.dtype, cols);
    widen(query, &m->head.query_bias);
    for (size_t i = 0; i < cols; i++) {
        fv_to_floats(row, (const char *)weight->data + i * cols * fv_dtype_size(weight->dtype), weight->dtype,
                     cols);
        double sum = query[i];
        for (size_t c = 0; c < cols; c++)
            sum += (double)row[c] * attention_pool[c];
        query[i] = (float)(sum / sqrt(fv_head_dim(m)));
    }
    free(attention_pool);
    return FOVEA_OK;
}

static void fill_norm(const fv_norm_weights *norm, fv_norm_table table, float *block)
{
    widen(block + table.gain, &norm->gain);
    widen(block + table.bias, &norm->bias);
}

fovea_status fv_tables_fill(const fv_model *m, const fv_tables *layout, fv_dtype activations, float *block,
                            fovea_error *err)
{
    fill_norm(&m->embedding.norm, layout->first_norm, block);
    fill_norm(&m->final_norm, layout->final_norm, block);
    if (m->embedding.rope_theta > 0)
        fill_frequencies(m, block + layout->frequencies);
    if (m->head.pooling == FV_POOL_ATTENTION)
        FV_TRY(fill_query(m, block + layout->query, err));
    if (fv_has_table(m))
        FV_TRY(fill_embedding(m, layout, block, err));
    if (m->embedding.pads)
        cancel_padding(m, layout, activations, block + layout->positions);
    return FOVEA_OK;
}
