/* Putting a model on a device: its memory plan, its layers and its constants. */
#include "pipeline/models/run/tower.h"

#include <stdlib.h>

#include "base/parallel.h"
#include "pipeline/models/quant/quantize.h"

enum { GRAPH_STEP = 32 };

typedef struct plan {
    int rows, segments; /* the most that a call sees: a graph may round a batch up */
    int graph_count, graph_step;
    size_t residual, work, tokens, pooled, cos_sin, constants, windows; /* offsets into the arena */
    size_t bytes;
} plan;

static void plan_graphs(const fv_model *m, const fv_tower_limits *limits, plan *p)
{
    const int most = m->measure ? 0 : FV_CLAMP(limits->graph_rows, 0, limits->max_rows);
    if (m->info.fixed_size) {
        p->graph_step = fv_fixed_rows(m, 0);
        p->graph_count = FV_MAX(most / p->graph_step, most > 0); /* a lone picture always gains */
    } else {
        p->graph_step = FV_ROUND_UP(GRAPH_STEP, fv_merged_patches(m));
        p->graph_count = FV_DIV_UP(most, p->graph_step);
    }
    p->rows = FV_MAX(limits->max_rows, p->graph_count * p->graph_step);
}

static int most_rows(const fv_model *m, const fv_layer *layer, const plan *p)
{
    return layer->extent == FV_EACH_SEGMENT ? p->segments
           : layer->extent == FV_EACH_TOKEN ? p->rows / fv_merged_patches(m)
                                            : fv_rows_at(m, p->rows, layer->level);
}

static size_t residual_elements(const fv_model *m, const plan *p)
{
    size_t most = 0;
    for (int level = 0; level < m->levels; level++)
        most = FV_MAX(most, (size_t)fv_rows_at(m, p->rows, level) * (size_t)fv_width_at(m, level));
    return most;
}

/* Q, K, V and attention's result together, or the input of any one layer. */
static size_t work_elements(const fv_model *m, const plan *p)
{
    size_t most = 4 * residual_elements(m, p);
    for (const fv_layer *l = m->layers; l < m->layers + m->layer_count; l++)
        most = FV_MAX(most, (size_t)most_rows(m, l, p) * fv_input_stride(l));
    return most;
}

static plan make_plan(const fv_model *m, fv_dtype activations, const fv_tower_limits *limits)
{
    plan p = {.segments = limits->max_segments};
    plan_graphs(m, limits, &p);
    const size_t rows = (size_t)p.rows, element = fv_dtype_size(activations);
    const size_t token_rows = m->merger_count ? rows / (size_t)fv_merged_patches(m) : 0;
    const size_t pooled_rows = fv_has_head(m) ? (size_t)p.segments : 0;
    const size_t cos_sin = m->embedding.rope_theta > 0 ? rows * (size_t)fv_head_dim(m) : 0;
    p.residual = fv_reserve(&p.bytes, residual_elements(m, &p) * element);
    p.work = fv_reserve(&p.bytes, work_elements(m, &p) * element);
    p.tokens = fv_reserve(&p.bytes, token_rows * (size_t)m->info.token_cols * element);
    p.pooled = fv_reserve(&p.bytes, pooled_rows * (size_t)m->info.dim * element);
    p.cos_sin = fv_reserve(&p.bytes, cos_sin * sizeof(float));
    p.constants = fv_reserve(&p.bytes, fv_tables_layout(m).floats * sizeof(float));
    p.windows = fv_reserve(&p.bytes, fv_windows_layout(m, p.rows, p.segments).bytes);
    return p;
}

size_t fv_tower_arena_bytes(const fv_model *model, fv_dtype activations, const fv_tower_limits *limits)
{
    return make_plan(model, activations, limits).bytes;
}

static void *in_arena(const fv_tower *t, size_t offset)
{
    return (char *)t->arena + offset;
}

static fv_matrix matrix_at(const fv_tower *t, size_t offset, int rows, int cols)
{
    return (fv_matrix){in_arena(t, offset), t->backend->activations, rows, cols, (size_t)cols};
}

static bool attends_whole_segments(const fv_model *m)
{
    for (int i = 0; i < m->depth; i++)
        if (m->blocks[i].reach == FV_WHOLE_SEGMENT)
            return true;
    return false;
}

static fovea_status allocate_device(fv_tower *t, const plan *p, fovea_error *err)
{
    const fv_model *m = t->model;
    fv_backend *b = t->backend;
    t->arena = b->ops->alloc(b, FV_MEMORY_DEVICE, p->bytes, err);
    if (!t->arena)
        return err->status;
    t->residual = in_arena(t, p->residual);
    t->work = in_arena(t, p->work);
    t->tokens = m->merger_count ? matrix_at(t, p->tokens, p->rows / fv_merged_patches(m), m->info.token_cols)
                                : fv_residual(t, p->rows, m->levels - 1);
    t->pooled = matrix_at(t, p->pooled, p->segments, m->info.dim);
    t->cos_sin = m->embedding.rope_theta > 0 ? in_arena(t, p->cos_sin) : NULL;
    t->constants = in_arena(t, p->constants);
    t->windows = in_arena(t, p->windows);

    if (attends_whole_segments(m) &&
        !(t->segments = b->ops->segments_create(b, m->heads, p->rows, p->segments, err)))
        return err->status;
    return FOVEA_OK;
}

static fovea_status allocate_host(fv_tower *t, fovea_error *err)
{
    const size_t segments = (size_t)t->limits.max_segments;
    t->spans = calloc(segments, sizeof *t->spans);
    t->patchify_jobs = calloc(segments, sizeof *t->patchify_jobs);
    t->position_jobs = calloc(segments, sizeof *t->position_jobs);
    t->graphs = calloc((size_t)t->graph_count + 1, sizeof(fv_graph *));
    return t->spans && t->patchify_jobs && t->position_jobs && t->graphs ? FOVEA_OK : fv_fail_memory(err);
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

/* They end the arena. */
static fovea_status load_constants(fv_tower *t, fovea_error *err)
{
    const plan p = make_plan(t->model, t->backend->activations, &t->limits);
    const size_t bytes = p.bytes - p.constants;
    float *block = calloc(bytes, 1);
    if (!block)
        return fv_fail_memory(err);
    fv_windows_fill(t->model, &t->window_tables, p.rows, p.segments, t->backend->activations,
                    (uint8_t *)block + (p.windows - p.constants));
    fovea_status status = fv_tables_fill(t->model, &t->tables, t->backend->activations, block, err);
    if (status == FOVEA_OK)
        status = upload(t->backend, t->constants, block, bytes, err);
    free(block);
    return status;
}

/* The constants, then the layers from the last: the mergers are the largest, and must not come at the end. */
static fovea_status load_part(void *tower, int index, fovea_error *err)
{
    fv_tower *t = tower;
    if (index == 0)
        return load_constants(t, err);
    const int at = t->model->layer_count - index;
    const fv_layer *layer = &t->model->layers[at];
    return fv_pack_layer(t->model, layer, layer->format, t->backend, &t->layers[at], err);
}

static fovea_status load(fv_tower *t, fovea_error *err)
{
    const fv_model *m = t->model;
    fv_backend *b = t->backend;
    if (m->info.format != FV_WEIGHTS_FLOAT && !(b->weight_formats >> m->info.format & 1))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "%s cannot run %s layers with its %s kernels and %s activations", b->name,
                       fv_format_name(m->info.format), b->kernels, fv_dtype_name(b->activations));

    const plan p = make_plan(m, b->activations, &t->limits);
    t->graph_step = p.graph_step;
    t->graph_count = p.graph_count;
    t->tables = fv_tables_layout(m);
    t->window_tables = fv_windows_layout(m, p.rows, p.segments);
    FV_TRY(allocate_host(t, err));
    FV_TRY(allocate_device(t, &p, err));
    FV_TRY(fv_parallel_try(t->limits.threads, m->layer_count + 1, load_part, t, err));
    if (m->measure)
        FV_TRY(fv_losses_create(t, p.rows, err));
    fv_weights_evict(m->weights);

    for (int i = 0; i < m->layer_count; i++)
        FV_TRY(b->ops->linear_reserve(b, t->layers[i], most_rows(m, &m->layers[i], &p), err));
    return FOVEA_OK;
}

fovea_status fv_tower_load(const fv_model *model, fv_backend *backend, const fv_tower_limits *limits,
                           fv_tower **tower, fovea_error *err)
{
    assert(limits->max_rows >= fv_merged_patches(model) && limits->max_segments > 0);
    fv_tower *t = calloc(1, sizeof *t);
    if (!t)
        return fv_fail_memory(err);
    t->model = model;
    t->backend = backend;
    t->limits = *limits;
    fovea_error failure = {0};
    if (load(t, &failure) != FOVEA_OK) {
        fv_tower_destroy(t);
        return fv_fail(err, failure.status, "%s", failure.message);
    }
    *tower = t;
    return FOVEA_OK;
}

void fv_tower_destroy(fv_tower *tower)
{
    if (!tower)
        return;
    fv_backend *b = tower->backend;
    for (int i = 0; tower->graphs && tower->graphs[i]; i++)
        b->ops->graph_destroy(tower->graphs[i]);
    for (int i = 0; i < tower->model->layer_count; i++)
        b->ops->linear_destroy(b, tower->layers[i]);
    fv_losses_destroy(tower->losses);
    b->ops->segments_destroy(b, tower->segments);
    b->ops->free(b, FV_MEMORY_DEVICE, tower->arena);
    free(tower->graphs);
    free(tower->position_jobs);
    free(tower->patchify_jobs);
    free(tower->spans);
    free(tower);
}
