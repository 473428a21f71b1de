/* What fits a batch, how it is laid out, and its three steps on the device. */
#include <string.h>

#include "pipeline/engine/device/encoder.h"

enum { SOURCES_PER_BATCH = 4 }; /* a source that would leave no room for this many is resized on the host */

bool fv_encoder_resizes(const fv_encoder *encoder, const fv_frame *frame, const fv_geometry *geometry)
{
    const size_t share = encoder->settings->options.staging_bytes / SOURCES_PER_BATCH;
    return !encoder->backend->host_memory && fv_source_bytes(frame, geometry) <= share &&
           fv_resize_scratch_bytes(geometry) <= share;
}

static size_t tower_tables_bytes(const fv_encoder *encoder, const fv_geometry *geometry)
{
    return fv_staging_size(fv_tower_staging_size(encoder->model, geometry));
}

fovea_status fv_encoder_check(const fv_encoder *encoder, const fv_task *task, fovea_error *err)
{
    const fv_geometry *geometry = &task->geometry;
    const fv_settings *s = encoder->settings;
    const size_t pixels = FV_MAX(fv_resized_bytes(geometry), s->options.staging_bytes / SOURCES_PER_BATCH);
    if (geometry->rows > s->capacity.rows ||
        (size_t)task->frame_count * fv_staging_size(pixels) + tower_tables_bytes(encoder, geometry) >
            s->capacity.input)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "the picture resizes to %d x %d, or %d patches; memory is planned for %d",
                       geometry->x.count, geometry->y.count, fv_patch_count(geometry), s->capacity.rows);
    return FOVEA_OK;
}

bool fv_encoder_fit(const fv_encoder *encoder, fv_load *load, const fv_task *task)
{
    const fv_geometry *geometry = &task->geometry;
    fv_load sum = *load;
    sum.segments++;
    sum.patches += fv_patch_count(geometry);
    sum.rows += geometry->rows;
    sum.moving_patches += task->moving ? fv_patch_count(geometry) : 0;
    sum.input += tower_tables_bytes(encoder, geometry);
    sum.output += fv_staging_size(task->out_bytes);
    for (const fv_frame *frame = task->frames; frame < task->frames + task->frame_count; frame++) {
        sum.input += fv_staging_size(frame->input_bytes);
        sum.scratch += frame->resized ? 0 : fv_staging_size(fv_resize_scratch_bytes(geometry));
    }

    const fv_load *most = &encoder->settings->capacity;
    const bool in_budget =
        sum.patches <= most->patches && (!task->moving || sum.moving_patches <= most->moving_patches);
    const bool fits = sum.segments <= most->segments && sum.rows <= most->rows && sum.input <= most->input &&
                      sum.scratch <= most->scratch && sum.output <= most->output &&
                      (in_budget || !load->segments);
    assert(fits || load->segments);
    if (fits)
        *load = sum;
    return fits;
}

/* Reserves `bytes` at the end of an area that is `*used` long, and returns where they begin. */
static size_t append(size_t *used, size_t bytes)
{
    const size_t offset = *used;
    *used += fv_staging_size(bytes);
    return offset;
}

/* How much of each of the device's areas the batch has taken so far. */
typedef struct cursor {
    size_t input, scratch, resized;
} cursor;

/* Lists a frame's parcel and its resize. Returns where the back end will find it resized. */
static const uint8_t *lay_out_frame(fv_encoder *encoder, const fv_batch *batch, const fv_frame *frame,
                                    const fv_geometry *geometry, cursor *at)
{
    uint8_t *original = frame->buffer->data;
    const size_t offset = append(&at->input, frame->input_bytes);
    encoder->parcels[encoder->parcel_count++] = (fv_parcel){original, offset, frame->input_bytes};
    const uint8_t *copy = encoder->backend->host_memory ? original : batch->input + offset;
    if (frame->resized)
        return copy;

    fv_resize_job *resize = &encoder->resizes[encoder->resize_count++];
    *resize = frame->resize;
    resize->source = fv_moved_pixels(resize->source, original, copy);
    resize->x = fv_moved_taps(resize->x, original, copy);
    resize->y = fv_moved_taps(resize->y, original, copy);
    resize->scratch = encoder->scratch + append(&at->scratch, fv_resize_scratch_bytes(geometry));
    return resize->out = encoder->resized + append(&at->resized, fv_resized_bytes(geometry));
}

/* Writes the tables, and lists the parcels, resizes and segments. */
static void lay_out_input(fv_encoder *encoder, const fv_batch *batch)
{
    cursor at = {0};
    for (int i = 0; i < batch->load.segments; i++)
        at.input += tower_tables_bytes(encoder, &batch->tasks[i]->geometry);
    fv_staging tables = {encoder->tables, encoder->backend->host_memory ? encoder->tables : batch->input, 0,
                         at.input};

    encoder->parcel_count = 1;
    encoder->resize_count = 0;
    for (int i = 0, row = 0; i < batch->load.segments; i++) {
        const fv_task *task = batch->tasks[i];
        fv_segment *segment = &encoder->segments[i];
        *segment = (fv_segment){.geometry = task->geometry};
        const uint8_t *pixels = NULL;
        for (int t = 0; t < FV_MAX_TEMPORAL; t++) {
            if (t < task->frame_count)
                pixels = lay_out_frame(encoder, batch, &task->frames[t], &task->geometry, &at);
            segment->frames[t] = pixels;
        }
        fv_tower_stage(encoder->tower, segment, row, &tables);
        row += task->geometry.rows;
    }
    encoder->parcels[0] = (fv_parcel){tables.host, 0, tables.used};
}

static void lay_out_output(fv_batch *batch)
{
    size_t output = 0;
    const size_t flags = (size_t)batch->load.segments * sizeof *batch->not_finite;
    memset(batch->not_finite, 0, flags);
    batch->results[0] = (fv_parcel){batch->not_finite, append(&output, flags), flags};
    for (int i = 0; i < batch->load.segments; i++) {
        const fv_task *task = batch->tasks[i];
        batch->results[1 + i] = (fv_parcel){task->out, append(&output, task->out_bytes), task->out_bytes};
    }
}

fovea_status fv_encoder_upload(fv_encoder *encoder, fv_batch *batch, fovea_error *err)
{
    lay_out_input(encoder, batch);
    lay_out_output(batch);
    if (encoder->backend->host_memory)
        return FOVEA_OK;

    const fv_backend_ops *ops = encoder->backend->ops;
    ops->copy(encoder->up.stream, batch->output, encoder->zeros, batch->results[0].bytes);
    FV_TRY(fv_conveyor_upload(&encoder->up, batch->input, encoder->parcels, encoder->parcel_count, err));
    ops->event_record(encoder->up.stream, batch->uploaded);
    ops->stream_follow(encoder->stream, batch->uploaded);
    return FOVEA_OK;
}

/* Where the back end writes what the parcel will hold. */
static void *written_at(const fv_encoder *encoder, const fv_batch *batch, const fv_parcel *parcel)
{
    return encoder->backend->host_memory ? parcel->host : batch->output + parcel->offset;
}

void fv_encoder_compute(fv_encoder *encoder, fv_batch *batch)
{
    const fv_backend_ops *ops = encoder->backend->ops;
    const int count = batch->load.segments;
    ops->event_record(encoder->stream, batch->started);
    if (encoder->resize_count)
        ops->resize(encoder->stream, encoder->resizes, encoder->resize_count);
    fv_tower_encode(encoder->tower, encoder->stream, encoder->segments, count);

    int32_t *flags = written_at(encoder, batch, &batch->results[0]);
    for (int i = 0; i < count; i++) {
        const fv_output_form *form = &batch->tasks[i]->form;
        fv_output_job *write_output = &encoder->output_jobs[i];
        *write_output = fv_tower_result(encoder->tower, &encoder->segments[i], form->pooled);
        write_output->normalize = form->normalize;
        write_output->dtype = form->dtype;
        write_output->encoding = form->encoding;
        write_output->out = written_at(encoder, batch, &batch->results[1 + i]);
        write_output->not_finite = &flags[i];
    }
    ops->write_output(encoder->stream, encoder->output_jobs, count);
    ops->event_record(encoder->stream, batch->computed);
}

fovea_status fv_encoder_download(fv_encoder *encoder, fv_batch *batch, fovea_error *err)
{
    const fv_backend_ops *ops = encoder->backend->ops;
    if (encoder->backend->host_memory)
        return ops->event_wait(batch->computed, err);
    ops->stream_follow(encoder->down.stream, batch->computed);
    return fv_conveyor_download(&encoder->down, batch->output, batch->results, 1 + batch->load.segments, err);
}
