/* From a task's payloads to pixels that a batch can take. */
#include <string.h>

#include "pipeline/engine/engine.h"

/* One frame on its way. */
typedef struct decoding {
    fv_worker *worker;
    fovea_engine *engine;
    fv_task *task;
    fv_frame *frame;
    size_t *reserved;
} decoding;

size_t fv_decode_need(const fovea_engine *engine, const fv_task *task)
{
    const fv_geometry *geometry = &task->geometry;
    size_t pixels = 0, decoder = 0;
    for (const fv_frame *frame = task->frames; frame < task->frames + task->frame_count; frame++) {
        const bool ends_resized = fv_device_jpeg_suits(&engine->settings, frame, geometry) ||
                                  !fv_encoder_resizes(&engine->encoder, frame, geometry);
        pixels += fv_source_bytes(frame, geometry) + (ends_resized ? fv_resized_bytes(geometry) : 0);
        decoder = FV_MAX(decoder, frame->picture.decoding_bytes);
    }
    return pixels + decoder;
}

static fv_buffer *take(const decoding *d, size_t bytes)
{
    if (fv_fault_strikes(&d->engine->fault, FV_FAULT_ALLOC))
        return NULL;
    assert(bytes <= *d->reserved);
    *d->reserved -= bytes;
    fv_buffer *buffer = fv_buffer_take(&d->engine->budget, bytes);
    fv_budget_trim(&d->engine->budget);
    return buffer;
}

void fv_task_free_pixels(fovea_engine *engine, fv_task *task)
{
    for (fv_frame *frame = task->frames; frame < task->frames + task->frame_count; frame++) {
        fv_buffer_return(&engine->budget, frame->buffer);
        frame->buffer = NULL;
    }
}

/* Here rather than in the dispatcher, since they take time in proportion to the picture's sides. */
static void write_taps(fv_frame *frame, const fv_geometry *geometry)
{
    uint8_t *taps = frame->buffer->data + fv_staging_size(frame->picture.pixel_bytes);
    fv_staging staging = {taps, taps, 0, fv_resize_taps_bytes(geometry)};
    frame->resize.x = fv_pixel_taps(&geometry->x, geometry->filter, &staging);
    frame->resize.y = fv_pixel_taps(&geometry->y, geometry->filter, &staging);
    frame->resize.floats = geometry->sample_bytes > 1;
    frame->input_bytes = fv_source_bytes(frame, geometry);
}

/* Puts `resized` in the place of the source. */
static void adopt(const decoding *d, fv_buffer *resized)
{
    if (resized != d->frame->buffer)
        fv_buffer_return(&d->engine->budget, d->frame->buffer);
    d->frame->buffer = resized;
    d->frame->input_bytes = fv_resized_bytes(&d->task->geometry);
    d->frame->resized = true;
}

static fovea_status resize_on_host(fv_frame *frame, fv_buffer *resized, fovea_error *err)
{
    frame->resize.out = resized->data;
    return fv_cpu_resize(&frame->resize, err);
}

static bool is_unchanged(const fv_axis *axis)
{
    return axis->source == axis->resized && axis->count == axis->source && !axis->padding;
}

static bool needs_no_resize(const fv_pixels *p, const fv_geometry *geometry)
{
    return geometry->sample_bytes == 1 && is_unchanged(&geometry->x) && is_unchanged(&geometry->y) &&
           p->format == FV_RGB && p->orientation <= 1 && p->stride[0] == (size_t)p->width * 3;
}

/* Raw pixels that the host resizes are read where they lie; the rest must be in the buffer. */
static void fetch_raw(const decoding *d)
{
    fv_frame *frame = d->frame;
    if (d->task->source != FV_SOURCE_RAW)
        return;
    memcpy(frame->buffer->data, frame->payload.data, frame->payload.bytes);
    frame->resize.source = fv_moved_pixels(frame->resize.source, frame->payload.data, frame->buffer->data);
}

static fovea_status prepare(const decoding *d, fovea_error *err)
{
    const fv_geometry *geometry = &d->task->geometry;
    if (needs_no_resize(&d->frame->resize.source, geometry)) {
        fetch_raw(d);
        adopt(d, d->frame->buffer);
        return FOVEA_OK;
    }
    write_taps(d->frame, geometry);
    if (fv_encoder_resizes(&d->engine->encoder, d->frame, geometry)) {
        fetch_raw(d);
        return FOVEA_OK;
    }
    fv_buffer *resized = take(d, fv_resized_bytes(geometry));
    if (!resized)
        return fv_fail_memory(err);
    const fovea_status status = resize_on_host(d->frame, resized, err);
    adopt(d, resized);
    return status;
}

static fovea_status decode_file(fv_frame *frame, fovea_error *err)
{
    return fv_picture_decode(frame->payload.data, frame->payload.bytes, &frame->picture, frame->buffer->data,
                             &frame->resize.source, err);
}

/* Fails once the device has, and then the payload may be gone. */
static fovea_status watch_device(fv_worker *worker, bool waiting, const fovea_error *failure,
                                 fovea_error *err)
{
    fovea_engine *engine = worker->engine;
    pthread_mutex_lock(&engine->lock);
    if (failure && failure->status)
        fv_fail_engine(engine, failure);
    const fovea_status status = engine->failure.status;
    if (status)
        *err = engine->failure;
    worker->watch = (fv_watch){.waiting = waiting && !status};
    pthread_mutex_unlock(&engine->lock);
    return status;
}

static fovea_status decode_on_device(const decoding *d, fv_buffer *resized, fovea_error *err)
{
    fv_frame *frame = d->frame;
    write_taps(frame, &d->task->geometry);
    memcpy(frame->buffer->data, frame->payload.data, frame->payload.bytes);
    bool taken;
    fovea_error failure;
    FV_TRY(watch_device(d->worker, true, NULL, err));
    failure.status =
        fv_device_jpeg_decode(&d->worker->jpeg, frame, &d->task->geometry, resized->data, &taken, &failure);
    FV_TRY(watch_device(d->worker, false, &failure, err));
    if (taken)
        return FOVEA_OK;
    FV_TRY(decode_file(frame, err));
    return resize_on_host(frame, resized, err);
}

static fovea_status decode_frame(const decoding *d, fovea_error *err)
{
    const fv_geometry *geometry = &d->task->geometry;
    if (!(d->frame->buffer = take(d, fv_source_bytes(d->frame, geometry))))
        return fv_fail_memory(err);
    if (fv_device_jpeg_suits(&d->engine->settings, d->frame, geometry)) {
        fv_buffer *resized = take(d, fv_resized_bytes(geometry));
        if (!resized)
            return fv_fail_memory(err);
        const fovea_status status = decode_on_device(d, resized, err);
        adopt(d, resized);
        return status;
    }
    if (d->task->source == FV_SOURCE_FILE)
        FV_TRY(decode_file(d->frame, err));
    else if (d->task->source == FV_SOURCE_VIDEO)
        FV_TRY(fv_reader_read(d->task, d->frame, err));
    return prepare(d, err);
}

fovea_status fv_task_decode(fv_worker *worker, fv_task *task, size_t *reserved, fovea_error *err)
{
    for (fv_frame *frame = task->frames; frame < task->frames + task->frame_count; frame++) {
        const decoding d = {worker, worker->engine, task, frame, reserved};
        if (decode_frame(&d, err) == FOVEA_OK)
            continue;
        if (task->moving && task->source == FV_SOURCE_FILE)
            return fv_fail(err, err->status, "frame %d: %s", fv_frame_number(task, frame), err->message);
        return err->status;
    }
    return FOVEA_OK;
}
