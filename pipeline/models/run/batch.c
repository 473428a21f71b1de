/* A batch's way through a tower: its tables, its inputs, a graph or the layers, and its results. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/models/run/tower.h"

static bool stages_windows(const fv_model *m)
{
    return m->window && !m->info.fixed_size;
}

static size_t slot_bytes(const fv_model *m, const fv_grid *grid)
{
    return (size_t)fv_grid_windows(m, grid) * (size_t)(m->window * m->window) * sizeof(fv_slot);
}

size_t fv_tower_staging_size(const fv_model *model, const fv_geometry *geometry)
{
    const fv_tables tables = fv_tables_layout(model);
    const fv_grid grid = {0, geometry->grid_width, geometry->grid_height};
    size_t bytes = stages_windows(model) ? fv_staging_size(slot_bytes(model, &grid)) : 0;
    if (fv_has_table(model))
        bytes += fv_table_taps_size(tables.width, grid.width, model->embedding.filter) +
                 fv_table_taps_size(tables.height, grid.height, model->embedding.filter);
    return bytes;
}

void fv_tower_stage(const fv_tower *tower, fv_segment *segment, int first_row, fv_staging *staging)
{
    const fv_model *m = tower->model;
    fv_position_job *job = &segment->position;
    *job =
        (fv_position_job){.grid = {first_row, segment->geometry.grid_width, segment->geometry.grid_height}};
    if (fv_has_table(m)) {
        job->x = fv_table_taps(tower->tables.width, job->grid.width, m->embedding.filter, staging);
        job->y = fv_table_taps(tower->tables.height, job->grid.height, m->embedding.filter, staging);
    }
    if (stages_windows(m)) {
        const fv_staged slots = fv_staging_take(staging, slot_bytes(m, &job->grid));
        fv_fill_slots(m, &job->grid, slots.host);
        segment->slots = slots.device;
    }
}

/* Returns the batch's rows. */
static int gather_jobs(fv_tower *t, const fv_segment *segments, int count)
{
    int rows = 0;
    for (int i = 0; i < count; i++) {
        const fv_segment *segment = &segments[i];
        assert(segment->position.grid.first_row == rows);
        t->spans[i] = (fv_span){rows, segment->geometry.rows};
        t->position_jobs[i] = segment->position;
        t->patchify_jobs[i].grid = segment->position.grid;
        memcpy(t->patchify_jobs[i].frames, segment->frames, sizeof segment->frames);
        rows += segment->geometry.rows;
    }
    t->span_count = count;
    return rows;
}

static void write_patches(const fv_tower *t, fv_stream *s, int rows)
{
    const fv_model *m = t->model;
    fv_patchify_args args = {
        .out = fv_patches(t, rows),
        .order = {m->info.prefix, m->info.merge},
        .patch = m->info.patch,
        .temporal = m->info.temporal,
        .floats = fv_filter_is_float(m->processor.filter),
    };
    memcpy(args.mean, m->processor.mean, sizeof args.mean);
    memcpy(args.deviation, m->processor.deviation, sizeof args.deviation);
    t->backend->ops->patchify(s, &args, t->patchify_jobs, t->span_count);
}

static void write_positions(const fv_tower *t, fv_stream *s, int rows)
{
    const fv_model *m = t->model;
    const fv_position_args args = {
        .out = fv_residual(t, rows, 0),
        .order = {m->info.prefix, m->info.merge},
        .prefix_rows = t->constants + t->tables.prefix_rows,
        .table = fv_has_table(m) ? t->constants + t->tables.positions : NULL,
        .table_width = t->tables.width,
        .cos_sin = t->cos_sin,
        .frequencies = t->constants + t->tables.frequencies,
        .head_dim = fv_head_dim(m),
        .centred = m->embedding.rope_centred,
    };
    if (args.table || args.cos_sin)
        t->backend->ops->positions(s, &args, t->position_jobs, t->span_count);
}

void fv_write_inputs(const fv_tower *t, fv_stream *s, int rows)
{
    write_patches(t, s, rows);
    write_positions(t, s, rows);
}

/* Moves the segments' slots to where a graph expects them, neighbours in one copy. Returns the windows. */
static int write_windows(const fv_tower *t, fv_stream *s, const fv_segment *segments, int count)
{
    const fv_backend_ops *ops = t->backend->ops;
    uint8_t *to = t->windows + t->window_tables.slots[0][0];
    int windows = 0;
    for (int i = 0; i < count;) {
        const uint8_t *from = (const uint8_t *)segments[i].slots;
        size_t bytes = 0;
        for (; i < count && (const uint8_t *)segments[i].slots == from + bytes; i++) {
            bytes += slot_bytes(t->model, &segments[i].position.grid);
            windows += fv_grid_windows(t->model, &segments[i].position.grid);
        }
        ops->copy(s, to, from, bytes);
        to += bytes;
    }
    const int32_t *numbers = (const int32_t *)(t->windows + t->window_tables.numbers);
    ops->copy(s, t->windows + t->window_tables.live, &numbers[windows], sizeof *numbers);
    return windows;
}

fovea_status fv_tower_record(fv_tower *tower, fv_stream *stream, fovea_error *err)
{
    const fv_backend_ops *ops = tower->backend->ops;
    fovea_error failure = {0};
    for (int i = 0; ops->graph_begin && i < tower->graph_count; i++) {
        assert(!tower->graphs[i]);
        const int rows = (i + 1) * tower->graph_step;
        ops->graph_begin(stream);
        fv_run_layers(tower, stream, rows,
                      fv_most_windows(tower->model, rows, tower->limits.max_segments, 0));
        tower->graphs[i] = ops->graph_end(stream, &failure);
        if (!tower->graphs[i])
            return fv_fail(err, failure.status, "%s", failure.message);
    }
    return FOVEA_OK;
}

void fv_tower_encode(fv_tower *tower, fv_stream *stream, const fv_segment *segments, int count)
{
    assert(count > 0 && count <= tower->limits.max_segments);
    const int rows = gather_jobs(tower, segments, count);
    assert(rows <= tower->limits.max_rows);
    if (tower->segments)
        tower->backend->ops->segments_set(stream, tower->segments, tower->spans, count);
    const int windows = stages_windows(tower->model) ? write_windows(tower, stream, segments, count) : 0;
    if (tower->losses)
        fv_losses_measure(tower, stream, rows, windows);
    fv_write_inputs(tower, stream, rows);

    /* A graph's spare rows hold leftovers of earlier batches. They lie in no span, and so affect nothing. */
    const int graph = (rows - 1) / tower->graph_step;
    if (graph < tower->graph_count && tower->graphs[graph])
        tower->backend->ops->graph_replay(stream, tower->graphs[graph]);
    else
        fv_run_layers(tower, stream, rows, windows);
    if (fv_has_head(tower->model))
        fv_run_head(tower, stream, rows);
}

static int compare_first_rows(const void *row, const void *span)
{
    return *(const int *)row - ((const fv_span *)span)->first;
}

fv_output_job fv_tower_result(const fv_tower *tower, const fv_segment *segment, bool pooled)
{
    const fv_model *m = tower->model;
    const int row = segment->position.grid.first_row;
    if (pooled && fv_has_head(m)) {
        const fv_span *span =
            bsearch(&row, tower->spans, (size_t)tower->span_count, sizeof *span, compare_first_rows);
        assert(span);
        return (fv_output_job){.in = fv_matrix_rows(tower->pooled, (int)(span - tower->spans), 1)};
    }
    fv_output_job job = {.in = fv_matrix_rows(tower->tokens, fv_tokens_of(m, row), segment->geometry.tokens)};
    if (pooled) {
        job.in.cols = m->info.dim;
        job.mean = m->head.pooling == FV_POOL_MEAN;
        if (!job.mean)
            job.in.rows = 1;
    }
    return job;
}
