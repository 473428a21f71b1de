#include "pipeline/models/run/tower.h"

#include <stdlib.h>
#include <string.h>

#include "base/parallel.h"
#include "pipeline/models/quant/quantize.h"
#include "pipeline/models/run/forward.h"
#include "pipeline/models/run/inputs.h"
#include "pipeline/models/run/losses.h"
#include "pipeline/models/run/pack.h"
#include "pipeline/models/run/texts.h"
#include "pipeline/models/run/workspace.h"

enum { GRAPH_STEP = 32 };

typedef struct plan {
    int graph_count, graph_step; /* graph i runs (i + 1) * graph_step rows */
    fv_pass_capacity capacity;   /* it may exceed the limits, since a graph rounds a batch up */
} plan;

struct fv_tower {
    const fv_model *model;
    fv_backend *backend;
    fv_tower_limits limits;
    plan plan;

    fv_linear *layers[FV_MAX_LAYERS]; /* in the model's order */
    fv_workspace *workspace;
    fv_segments *segments, *sized; /* as in fv_pass; null where the model can have none */
    fv_inputs *inputs;
    fv_output_job *classifier_jobs;
    fv_token_embedder *embedder; /* null in a vision tower */
    fv_graph **graphs;           /* each is null until it is recorded, and a null ends the array */

    fv_losses *losses; /* null unless the model was quantized with `measure` */
    bool measuring;
};

/* ---- Loading ---- */

static plan make_plan(const fv_model *m, const fv_tower_limits *limits)
{
    const int most = m->measure ? 0 : FV_CLAMP(limits->graph_rows, 0, limits->max_rows);
    plan p;
    if (fv_uniform_rows(m, 0)) {
        p.graph_step = fv_uniform_rows(m, 0);
        p.graph_count =
            FV_MAX(most / p.graph_step, most > 0); /* one picture gains from a graph at any size */
    } else {
        p.graph_step = FV_ROUND_UP(GRAPH_STEP, fv_merged_patches(m));
        p.graph_count = FV_DIV_UP(most, p.graph_step);
    }
    p.capacity =
        (fv_pass_capacity){FV_MAX(limits->max_rows, p.graph_count * p.graph_step), limits->max_segments};
    return p;
}

size_t fv_tower_arena_bytes(const fv_model *model, fv_dtype activations, const fv_tower_limits *limits)
{
    return fv_workspace_bytes(model, activations, make_plan(model, limits).capacity);
}

static bool attends_whole_segments(const fv_model *m)
{
    for (int i = 0; i < m->depth; i++)
        if (m->blocks[i].reach == FV_WHOLE_SEGMENT)
            return true;
    return false;
}

static fovea_status allocate(fv_tower *t, fovea_error *err)
{
    const fv_pass_capacity capacity = t->plan.capacity;
    fv_backend *b = t->backend;
    t->inputs = fv_inputs_create(capacity.segments);
    t->graphs = calloc((size_t)t->plan.graph_count + 1, sizeof(fv_graph *));
    t->classifier_jobs = calloc(2 * (size_t)capacity.segments, sizeof *t->classifier_jobs);
    if (!t->inputs || !t->graphs || !t->classifier_jobs)
        return fv_fail_memory(err);
    if (fv_is_text(t->model) && !(t->embedder = fv_token_embedder_create(t->model, b->activations)))
        return fv_fail_memory(err);
    t->workspace = fv_workspace_create(t->model, b, capacity, err);
    if (!t->workspace)
        return err->status;
    if (!attends_whole_segments(t->model))
        return FOVEA_OK;
    t->segments = b->ops->segments_create(b, t->model->heads, capacity.rows, capacity.segments, err);
    if (!t->segments)
        return err->status;
    if (!t->model->info.takes_size)
        return FOVEA_OK;
    t->sized = b->ops->segments_create(b, t->model->heads, capacity.rows, capacity.segments, err);
    return t->sized ? FOVEA_OK : err->status;
}

/* Step 0 loads the tables, and the others pack the layers from last to first. The last layers, the mergers,
 * are the largest, and packing them last would leave the other threads idle. */
static fovea_status load_step(void *tower, int index, fovea_error *err)
{
    fv_tower *t = tower;
    if (index == 0)
        return fv_workspace_load_tables(t->workspace, err);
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

    FV_TRY(allocate(t, err));
    FV_TRY(fv_parallel_try(t->limits.threads, m->layer_count + 1, load_step, t, err));
    if (m->measure)
        FV_TRY(fv_losses_create(m, b, t->plan.capacity, &t->losses, err));
    fv_weights_evict(m->weights);

    for (int i = 0; i < m->layer_count; i++)
        FV_TRY(b->ops->linear_reserve(b, t->layers[i], fv_most_layer_rows(m, &m->layers[i], t->plan.capacity),
                                      err));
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
    t->plan = make_plan(model, limits);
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
    b->ops->segments_destroy(b, tower->sized);
    fv_workspace_destroy(tower->workspace);
    fv_inputs_destroy(tower->inputs);
    fv_token_embedder_destroy(tower->embedder);
    free(tower->classifier_jobs);
    free(tower->graphs);
    free(tower);
}

/* ---- Batches ---- */

size_t fv_tower_staging_size(const fv_model *model, const fv_geometry *geometry)
{
    return fv_is_text(model) ? fv_text_staging_size(model, geometry)
                             : fv_segment_staging_size(model, geometry);
}

void fv_tower_stage(const fv_tower *tower, fv_segment *segments, int count, fv_staging *staging)
{
    if (tower->embedder)
        fv_texts_stage(tower->embedder, segments, count, staging);
    else
        fv_segments_stage(tower->model, segments, count, staging);
}

static fv_pass make_pass(const fv_tower *t, fv_stream *stream, int rows)
{
    return (fv_pass){.model = t->model,
                     .ops = t->backend->ops,
                     .stream = stream,
                     .workspace = t->workspace,
                     .layers = t->layers,
                     .segments = t->segments,
                     .sized = t->sized,
                     .rows = rows,
                     .usual_rows = rows};
}

fovea_status fv_tower_record(fv_tower *tower, fv_stream *stream, fovea_error *err)
{
    const fv_backend_ops *ops = tower->backend->ops;
    fovea_error failure = {0};
    for (int i = 0; ops->graph_begin && i < tower->plan.graph_count; i++) {
        assert(!tower->graphs[i]);
        fv_pass pass = make_pass(tower, stream, (i + 1) * tower->plan.graph_step);
        pass.windows = fv_most_windows(tower->model, pass.rows, tower->limits.max_segments, 0);
        ops->graph_begin(stream);
        fv_run_layers(&pass);
        tower->graphs[i] = ops->graph_end(stream, &failure);
        if (!tower->graphs[i])
            return fv_fail(err, failure.status, "%s", failure.message);
    }
    return FOVEA_OK;
}

void fv_tower_encode(fv_tower *tower, fv_stream *stream, const fv_segment *segments, int count,
                     fv_tower_extras extras)
{
    assert(count > 0 && count <= tower->limits.max_segments);
    fv_pass pass = make_pass(tower, stream, 0);
    fv_inputs_set(tower->inputs, segments, count, &pass);
    assert(pass.rows <= tower->limits.max_rows);
    const fv_span *spans = fv_inputs_spans(tower->inputs);
    const int usual = fv_inputs_usual_count(tower->inputs);
    if (tower->segments && usual)
        pass.ops->segments_set(stream, tower->segments, spans, usual);
    if (usual < count)
        pass.ops->segments_set(stream, tower->sized, spans + usual, count - usual);
    pass.windows = fv_write_windows(&pass, segments, count);
    if (tower->measuring)
        fv_losses_measure(tower->losses, tower->inputs, &pass);
    pass.extras = extras;
    pass.last_rows = segments[0].last_row;
    if (tower->embedder)
        fv_texts_write(&pass, segments);
    else
        fv_inputs_write(tower->inputs, &pass);

    /* A graph's spare rows hold leftovers of earlier batches. They lie in no span, and so affect nothing. */
    const int graph = (pass.rows - 1) / tower->plan.graph_step;
    const bool is_plain = usual == count && !extras.read_state;
    if (is_plain && graph < tower->plan.graph_count && tower->graphs[graph])
        pass.ops->graph_replay(stream, tower->graphs[graph]);
    else
        fv_run_layers(&pass);
    if (fv_has_head(tower->model))
        fv_run_head(&pass, spans, count);
    if (extras.logits)
        fv_run_classifier(&pass, spans, count, tower->classifier_jobs);
}

fv_output_job fv_tower_result(const fv_tower *tower, const fv_segment *segment, bool pooled)
{
    const fv_model *m = tower->model;
    const int row = segment->position.grid.first_row;
    if (pooled && fv_has_head(m))
        return (fv_output_job){.in =
                                   fv_matrix_rows(fv_workspace_pooled(tower->workspace), segment->place, 1)};
    const fv_matrix tokens = fv_workspace_tokens(tower->workspace);
    fv_output_job job = {.in = fv_matrix_rows(tokens, fv_tokens_of(m, row), segment->geometry.tokens)};
    if (pooled) {
        job.in.cols = m->info.dim;
        job.mean = m->head.pooling == FV_POOL_MEAN;
        if (!job.mean)
            job.in.rows = 1;
    }
    return job;
}

fv_output_job fv_tower_logits(const fv_tower *tower, const fv_segment *segment)
{
    return (fv_output_job){.in = fv_matrix_rows(fv_workspace_logits(tower->workspace), segment->place, 1)};
}

fv_output_job fv_tower_state(const fv_tower *tower, const fv_segment *segment, int state)
{
    const fv_model *m = tower->model;
    const fv_matrix all =
        fv_workspace_residual(tower->workspace, tower->plan.capacity.rows, fv_level_of_state(m, state));
    return (fv_output_job){.in =
                               fv_matrix_rows(all, fv_state_rows(m, state, segment->position.grid.first_row),
                                              fv_state_rows(m, state, segment->geometry.rows))};
}

/* ---- Layer losses ---- */

void fv_tower_start_losses(fv_tower *tower)
{
    tower->measuring = tower->losses != NULL;
}

int fv_tower_losses(const fv_tower *tower, fv_layer_loss *losses, int room)
{
    int count = 0;
    for (int i = 0; tower->losses && i < tower->model->layer_count; i++) {
        const fv_layer *layer = &tower->model->layers[i];
        if (layer->format == FV_WEIGHTS_FLOAT)
            continue;
        if (count < room) {
            memcpy(losses[count].name, layer->name, sizeof layer->name);
            losses[count].error = fv_losses_error(tower->losses, i);
        }
        count++;
    }
    return count;
}
