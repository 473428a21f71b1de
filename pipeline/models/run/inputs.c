#include "pipeline/models/run/inputs.h"

#include <stdlib.h>
#include <string.h>

struct fv_inputs {
    int count, usual_count;
    fv_span *spans;
    fv_patchify_job *patchify_jobs;
    fv_position_job *position_jobs;
};

static size_t slot_bytes(const fv_model *m, const fv_grid *grid)
{
    return (size_t)fv_grid_windows(m, grid) * (size_t)fv_window_size(m) * sizeof(fv_slot);
}

static bool is_usual(const fv_model *m, const fv_geometry *geometry)
{
    return fv_is_usual_grid(m, geometry->grid_width, geometry->grid_height);
}

/* The table that a segment's positions are resampled from, and how. */
typedef struct position_source {
    int width, height;
    fv_table_filter filter;
} position_source;

static position_source source_of(const fv_model *m, bool usual)
{
    const fv_embedding *e = &m->embedding;
    const fv_grid own = fv_position_grid(m);
    return usual ? (position_source){own.width, own.height, e->filter}
                 : (position_source){e->side, e->side, e->size_filter};
}

size_t fv_segment_staging_size(const fv_model *m, const fv_geometry *geometry)
{
    const position_source table = source_of(m, is_usual(m, geometry));
    const fv_grid grid = {0, geometry->grid_width, geometry->grid_height};
    size_t bytes = fv_stages_windows(m) ? fv_staging_size(slot_bytes(m, &grid)) : 0;
    if (fv_has_table(m))
        bytes += fv_table_taps_size(table.width, grid.width, table.filter) +
                 fv_table_taps_size(table.height, grid.height, table.filter);
    return bytes;
}

static void stage(const fv_model *m, fv_segment *segment, int first_row, fv_staging *staging)
{
    const position_source table = source_of(m, is_usual(m, &segment->geometry));
    fv_position_job *job = &segment->position;
    *job =
        (fv_position_job){.grid = {first_row, segment->geometry.grid_width, segment->geometry.grid_height}};
    if (fv_has_table(m)) {
        job->x = fv_table_taps(table.width, job->grid.width, table.filter, staging);
        job->y = fv_table_taps(table.height, job->grid.height, table.filter, staging);
    }
    if (fv_stages_windows(m)) {
        const fv_staged slots = fv_staging_take(staging, slot_bytes(m, &job->grid));
        fv_fill_slots(m, &job->grid, slots.host);
        segment->slots = slots.device;
    }
}

void fv_segments_stage(const fv_model *m, fv_segment *segments, int count, fv_staging *staging)
{
    int place = 0, row = 0;
    for (int usual = 1; usual >= 0; usual--) {
        for (fv_segment *segment = segments; segment < segments + count; segment++) {
            if (is_usual(m, &segment->geometry) != usual)
                continue;
            stage(m, segment, row, staging);
            segment->place = place++;
            row += segment->geometry.rows;
        }
    }
}

fv_inputs *fv_inputs_create(int max_segments)
{
    fv_inputs *inputs = calloc(1, sizeof *inputs);
    if (!inputs)
        return NULL;
    inputs->spans = calloc((size_t)max_segments, sizeof *inputs->spans);
    inputs->patchify_jobs = calloc((size_t)max_segments, sizeof *inputs->patchify_jobs);
    inputs->position_jobs = calloc((size_t)max_segments, sizeof *inputs->position_jobs);
    if (inputs->spans && inputs->patchify_jobs && inputs->position_jobs)
        return inputs;
    fv_inputs_destroy(inputs);
    return NULL;
}

void fv_inputs_destroy(fv_inputs *inputs)
{
    if (!inputs)
        return;
    free(inputs->position_jobs);
    free(inputs->patchify_jobs);
    free(inputs->spans);
    free(inputs);
}

void fv_inputs_set(fv_inputs *inputs, const fv_segment *segments, int count, fv_pass *p)
{
    inputs->count = count;
    inputs->usual_count = p->rows = p->usual_rows = 0;
    for (const fv_segment *segment = segments; segment < segments + count; segment++) {
        const int i = segment->place, rows = segment->geometry.rows;
        inputs->spans[i] = (fv_span){segment->position.grid.first_row, rows};
        inputs->position_jobs[i] = segment->position;
        inputs->patchify_jobs[i].grid = segment->position.grid;
        memcpy(inputs->patchify_jobs[i].frames, segment->frames, sizeof segment->frames);
        p->rows += rows;
        if (is_usual(p->model, &segment->geometry)) {
            inputs->usual_count++;
            p->usual_rows += rows;
        }
    }
}

const fv_span *fv_inputs_spans(const fv_inputs *inputs)
{
    return inputs->spans;
}

int fv_inputs_usual_count(const fv_inputs *inputs)
{
    return inputs->usual_count;
}

static void write_patches(const fv_inputs *inputs, const fv_pass *p)
{
    const fv_model *m = p->model;
    fv_patchify_args args = {
        .out = fv_workspace_layer_input(p->workspace, m->embedding.layer, p->rows),
        .order = {m->info.prefix, m->info.merge},
        .patch = m->info.patch,
        .temporal = m->info.temporal,
        .floats = fv_filter_is_float(m->processor.filter),
    };
    memcpy(args.mean, m->processor.mean, sizeof args.mean);
    memcpy(args.deviation, m->processor.deviation, sizeof args.deviation);
    p->ops->patchify(p->stream, &args, inputs->patchify_jobs, inputs->count);
}

static void write_positions(const fv_inputs *inputs, const fv_pass *p, bool usual)
{
    const int first = usual ? 0 : inputs->usual_count, end = usual ? inputs->usual_count : inputs->count;
    const fv_model *m = p->model;
    const fv_tables *tables = fv_workspace_tables(p->workspace);
    const fv_position_args args = {
        .out = fv_workspace_residual(p->workspace, p->rows, 0),
        .order = {m->info.prefix, m->info.merge},
        .prefix_rows = tables->prefix_rows,
        .table = !fv_has_table(m) ? NULL
                 : usual          ? tables->positions
                                  : tables->trained,
        .table_width = source_of(m, usual).width,
        .cos_sin = fv_workspace_cos_sin(p->workspace),
        .frequencies = tables->frequencies,
        .head_dim = fv_head_dim(m),
        .centred = m->embedding.rope_centred,
    };
    if (first < end && (args.table || args.cos_sin))
        p->ops->positions(p->stream, &args, inputs->position_jobs + first, end - first);
}

void fv_inputs_write(const fv_inputs *inputs, const fv_pass *p)
{
    write_patches(inputs, p);
    write_positions(inputs, p, true);
    write_positions(inputs, p, false);
}

/* Segments whose slots lie end to end in the staging share one copy. */
int fv_write_windows(const fv_pass *p, const fv_segment *segments, int count)
{
    if (!fv_stages_windows(p->model))
        return 0;
    const fv_window_tables *tables = fv_workspace_windows(p->workspace);
    uint8_t *to = (uint8_t *)tables->slots[0][0];
    int windows = 0;
    for (int i = 0; i < count;) {
        const uint8_t *from = (const uint8_t *)segments[i].slots;
        size_t bytes = 0;
        for (; i < count && (const uint8_t *)segments[i].slots == from + bytes; i++) {
            bytes += slot_bytes(p->model, &segments[i].position.grid);
            windows += fv_grid_windows(p->model, &segments[i].position.grid);
        }
        p->ops->copy(p->stream, to, from, bytes);
        to += bytes;
    }
    p->ops->copy(p->stream, tables->live, &tables->numbers[windows], sizeof *tables->live);
    return windows;
}
