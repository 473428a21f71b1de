/* What quantization costs each layer: the error of the tokens when that layer alone is quantized.
 *
 * That takes a pass for each layer, but nothing cheaper finds the layers that matter. On some photos, DINOv2
 * turns an error of 1% in its first MLP into 29% at the end, while larger ones elsewhere fade. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/models/run/tower.h"

enum { CHUNK = 1024, NO_LAYER = -1 };

struct fv_losses {
    fv_backend *backend;
    fv_linear *originals[FV_MAX_LAYERS]; /* null for a layer that is not quantized */
    double lost[FV_MAX_LAYERS], whole;   /* sums of squares */
    char *exact, *result;                /* tokens, on the host */
    bool started;
};

fovea_status fv_losses_create(fv_tower *t, int rows, fovea_error *err)
{
    const fv_model *m = t->model;
    fv_backend *b = t->backend;
    fv_losses *l = t->losses = calloc(1, sizeof *l);
    if (!l)
        return fv_fail_memory(err);
    l->backend = b;
    for (int i = 0; i < m->layer_count; i++) {
        if (m->layers[i].format == FV_WEIGHTS_FLOAT)
            continue;
        FV_TRY(fv_pack_layer(m, &m->layers[i], FV_WEIGHTS_FLOAT, b, &l->originals[i], err));
        FV_TRY(b->ops->linear_reserve(b, l->originals[i], fv_rows_at(m, rows, m->layers[i].level), err));
    }
    const size_t bytes = (size_t)t->tokens.rows * t->tokens.stride * fv_dtype_size(t->tokens.dtype);
    l->exact = malloc(bytes);
    l->result = malloc(bytes);
    return l->exact && l->result ? FOVEA_OK : fv_fail_memory(err);
}

void fv_losses_destroy(fv_losses *losses)
{
    if (!losses)
        return;
    for (int i = 0; i < FV_MAX_LAYERS; i++)
        losses->backend->ops->linear_destroy(losses->backend, losses->originals[i]);
    free(losses->exact);
    free(losses->result);
    free(losses);
}

static size_t token_values(const fv_tower *t, int rows)
{
    return (size_t)fv_tokens_of(t->model, rows) * t->tokens.stride;
}

/* Runs the batch with no layer quantized but `only`, and waits for its tokens. */
static bool try_batch(const fv_tower *t, fv_stream *s, int only, int rows, int windows, char *tokens)
{
    fv_tower trial = *t;
    for (int i = 0; i < t->model->layer_count; i++)
        if (t->losses->originals[i] && i != only)
            trial.layers[i] = t->losses->originals[i];
    fv_write_inputs(&trial, s, rows);
    fv_run_layers(&trial, s, rows, windows);
    t->backend->ops->copy(s, tokens, t->tokens.data, token_values(t, rows) * fv_dtype_size(t->tokens.dtype));
    fovea_error ignored; /* the back end returns it again from the batch's own wait */
    return t->backend->ops->stream_wait(s, &ignored) == FOVEA_OK;
}

/* A null `b` stands for zeros. */
static double squared_distance(const char *a, const char *b, fv_dtype dtype, size_t count)
{
    double sum = 0;
    for (size_t at = 0; at < count; at += CHUNK) {
        float x[CHUNK], y[CHUNK] = {0};
        const size_t length = FV_MIN(count - at, CHUNK);
        fv_to_floats(x, a + at * fv_dtype_size(dtype), dtype, length);
        if (b)
            fv_to_floats(y, b + at * fv_dtype_size(dtype), dtype, length);
        for (size_t i = 0; i < length; i++)
            sum += ((double)x[i] - y[i]) * ((double)x[i] - y[i]);
    }
    return sum;
}

void fv_losses_measure(const fv_tower *t, fv_stream *s, int rows, int windows)
{
    fv_losses *l = t->losses;
    if (!l->started || !try_batch(t, s, NO_LAYER, rows, windows, l->exact))
        return;
    l->whole += squared_distance(l->exact, NULL, t->tokens.dtype, token_values(t, rows));
    for (int i = 0; i < t->model->layer_count; i++)
        if (l->originals[i] && try_batch(t, s, i, rows, windows, l->result))
            l->lost[i] += squared_distance(l->result, l->exact, t->tokens.dtype, token_values(t, rows));
}

void fv_tower_start_losses(fv_tower *tower)
{
    if (tower->losses)
        tower->losses->started = true;
}

int fv_tower_losses(const fv_tower *tower, fv_layer_loss *losses, int room)
{
    const fv_losses *l = tower->losses;
    int count = 0;
    for (int i = 0; l && i < tower->model->layer_count; i++) {
        if (l->originals[i] && count < room) {
            memcpy(losses[count].name, tower->model->layers[i].name, FV_LAYER_NAME_SIZE);
            losses[count].error = l->whole == 0 ? 0 : sqrt(l->lost[i] / l->whole);
        }
        count += l->originals[i] != NULL;
    }
    return count;
}
