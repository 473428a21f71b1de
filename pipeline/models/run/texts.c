#include "pipeline/models/run/texts.h"

#include <stdlib.h>
#include <string.h>

struct fv_token_embedder {
    const fv_model *model;
    fv_dtype dtype;
    size_t row_bytes;
    float *positions; /* [length][width] */
    float *sum;       /* one row */
    char *padding;    /* [length] finished rows of the padding token, which are most of a short text's */
};

static void embed(fv_token_embedder *e, int32_t id, int position, void *out)
{
    const fv_tensor *table = &e->model->text.tokens;
    const size_t cols = (size_t)e->model->width;
    assert(id >= 0 && id < e->model->text.vocabulary);
    fv_to_floats(e->sum, (const char *)table->data + (size_t)id * cols * fv_dtype_size(table->dtype),
                 table->dtype, cols);
    for (size_t c = 0; c < cols; c++)
        e->sum[c] += e->positions[(size_t)position * cols + c];
    fv_from_floats(out, e->dtype, e->sum, cols);
}

fv_token_embedder *fv_token_embedder_create(const fv_model *m, fv_dtype activations)
{
    const fv_tensor *positions = &m->text.positions;
    const size_t cols = (size_t)m->width, row_bytes = cols * fv_dtype_size(activations);
    fv_token_embedder *e = malloc(sizeof *e + (2 * positions->count + cols) * sizeof(float));
    if (!e)
        return NULL;
    float *floats = (float *)(e + 1);
    *e = (fv_token_embedder){m,
                             activations,
                             row_bytes,
                             floats,
                             floats + positions->count,
                             (char *)(floats + positions->count + cols)};
    fv_to_floats(e->positions, positions->data, positions->dtype, positions->count);
    for (int i = 0; i < m->text.length; i++)
        embed(e, m->text.pad_id, i, e->padding + (size_t)i * row_bytes);
    return e;
}

void fv_token_embedder_destroy(fv_token_embedder *embedder)
{
    free(embedder);
}

static size_t slot_count(const fv_model *m)
{
    return (size_t)fv_window_size(m);
}

/* This counts on the widest activations. */
size_t fv_text_staging_size(const fv_model *m, const fv_geometry *geometry)
{
    return fv_staging_size((size_t)geometry->rows * (size_t)m->width * sizeof(float)) +
           fv_staging_size(slot_count(m) * sizeof(fv_slot)) + fv_staging_size(sizeof(int32_t));
}

static void embed_text(fv_token_embedder *e, const fv_tokens *tokens, int rows, char *out)
{
    const int count = FV_MIN(tokens->count, rows);
    for (int i = 0; i < count; i++)
        embed(e, tokens->ids[i], i, out + (size_t)i * e->row_bytes);
    const size_t filled = (size_t)count * e->row_bytes;
    memcpy(out + filled, e->padding + filled, (size_t)rows * e->row_bytes - filled);
}

void fv_texts_stage(fv_token_embedder *embedder, fv_segment *segments, int count, fv_staging *staging)
{
    const size_t size = slot_count(embedder->model), texts = (size_t)count;
    size_t all_rows = 0;
    for (size_t i = 0; i < texts; i++)
        all_rows += (size_t)segments[i].geometry.rows;
    const fv_staged embeddings = fv_staging_take(staging, all_rows * embedder->row_bytes);
    const fv_staged slots = fv_staging_take(staging, texts * size * sizeof(fv_slot));
    const fv_staged last_rows = fv_staging_take(staging, texts * sizeof(int32_t));

    int first = 0;
    for (size_t i = 0; i < texts; first += segments[i++].geometry.rows) {
        fv_segment *s = &segments[i];
        const int rows = s->geometry.rows;
        const size_t offset = (size_t)first * embedder->row_bytes;
        embed_text(embedder, s->tokens, rows, (char *)embeddings.host + offset);
        fv_slot *window = (fv_slot *)slots.host + i * size;
        for (int slot = 0; slot < (int)size; slot++)
            window[slot] = fv_make_slot(slot < rows ? first + slot : FV_NO_ROW, 0);
        ((int32_t *)last_rows.host)[i] = first + rows - 1;

        s->place = (int)i;
        s->position = (fv_position_job){.grid = {first, rows, 1}};
        s->embeddings = (const char *)embeddings.device + offset;
        s->slots = (const fv_slot *)slots.device + i * size;
        s->last_row = (const int32_t *)last_rows.device + i;
    }
}

void fv_texts_write(const fv_pass *p, const fv_segment *segments)
{
    const fv_matrix x = fv_workspace_residual(p->workspace, p->rows, 0);
    p->ops->copy(p->stream, x.data, segments[0].embeddings,
                 (size_t)x.rows * x.stride * fv_dtype_size(x.dtype));
}
