#include "pipeline/models/run/losses.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/models/run/pack.h"

enum { CHUNK = 1024, NO_LAYER = -1 };

struct fv_losses {
    fv_backend *backend;
    fv_linear *originals[FV_MAX_LAYERS]; /* null for a layer that is not quantized */
    double lost[FV_MAX_LAYERS], whole; /* sums of squares: of each layer's errors, and of the exact tokens */
    char *exact, *result;              /* tokens, on the host */
};

static size_t token_values(const fv_model *m, int rows)
{
    return (size_t)fv_tokens_of(m, rows) * (size_t)m->info.token_cols;
}

fovea_status fv_losses_create(const fv_model *m, fv_backend *backend, fv_pass_capacity capacity,
                              fv_losses **losses, fovea_error *err)
{
    fv_losses *l = *losses = calloc(1, sizeof *l);
    if (!l)
        return fv_fail_memory(err);
    l->backend = backend;
    for (int i = 0; i < m->layer_count; i++) {
        const fv_layer *layer = &m->layers[i];
        if (layer->format == FV_WEIGHTS_FLOAT)
            continue;
        FV_TRY(fv_pack_layer(m, layer, FV_WEIGHTS_FLOAT, backend, &l->originals[i], err));
        FV_TRY(backend->ops->linear_reserve(backend, l->originals[i], fv_most_layer_rows(m, layer, capacity),
                                            err));
    }
    const size_t bytes = token_values(m, capacity.rows) * fv_dtype_size(backend->activations);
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

/* Runs the batch with no layer quantized but `only`, and waits for its tokens. */
static bool try_batch(const fv_losses *l, const fv_inputs *inputs, fv_pass pass, int only, char *tokens)
{
    fv_linear *layers[FV_MAX_LAYERS];
    for (int i = 0; i < pass.model->layer_count; i++)
        layers[i] = l->originals[i] && i != only ? l->originals[i] : pass.layers[i];
    pass.layers = layers;
    fv_inputs_write(inputs, &pass);
    fv_run_layers(&pass);
    const fv_matrix result = fv_workspace_tokens(pass.workspace);
    pass.ops->copy(pass.stream, tokens, result.data,
                   token_values(pass.model, pass.rows) * fv_dtype_size(result.dtype));
    fovea_error ignored; /* the back end returns it again from the batch's own wait */
    return pass.ops->stream_wait(pass.stream, &ignored) == FOVEA_OK;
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

void fv_losses_measure(fv_losses *losses, const fv_inputs *inputs, const fv_pass *quantized)
{
    const fv_dtype dtype = losses->backend->activations;
    const size_t count = token_values(quantized->model, quantized->rows);
    if (!try_batch(losses, inputs, *quantized, NO_LAYER, losses->exact))
        return;
    losses->whole += squared_distance(losses->exact, NULL, dtype, count);
    for (int i = 0; i < quantized->model->layer_count; i++)
        if (losses->originals[i] && try_batch(losses, inputs, *quantized, i, losses->result))
            losses->lost[i] += squared_distance(losses->result, losses->exact, dtype, count);
}

double fv_losses_error(const fv_losses *losses, int layer)
{
    return losses->whole == 0 ? 0 : sqrt(losses->lost[layer] / losses->whole);
}
