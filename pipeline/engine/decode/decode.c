#include "pipeline/engine/decode/decode.h"

#include <string.h>

#include "pipeline/engine/decode/crops.h"
#include "pipeline/engine/decode/readers.h"
#include "pipeline/engine/device/usage.h"
#include "pipeline/media/jpeg_scan.h"

/* One frame as it is being decoded. */
typedef struct decoding {
    const fv_segment_decoder *decoder;
    fv_job_segment *segment;
    fv_frame *frame;
    size_t *reserved;
} decoding;

size_t fv_decode_need(const fv_job_segment *segment)
{
    size_t pixels = fv_upright_copy_bytes(segment), decoder = 0;
    for (const fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
        const bool ends_resized = !fv_device_resizes(segment, frame);
        pixels += fv_source_bytes(segment, frame) + (ends_resized ? fv_frame_resized_bytes(segment) : 0);
        decoder = FV_MAX(decoder, frame->picture.decoding_bytes);
    }
    return pixels + decoder;
}

static fv_buffer *take(const decoding *d, size_t bytes)
{
    if (fv_fault_strikes(d->decoder->fault, FV_FAULT_ALLOC))
        return NULL;
    assert(bytes <= *d->reserved);
    *d->reserved -= bytes;
    fv_buffer *buffer = fv_buffer_take(d->decoder->budget, bytes);
    fv_budget_trim(d->decoder->budget);
    return buffer;
}

/* Computing the resize's taps takes time in proportion to the picture's sides, which would delay a launch. */
static void write_taps(const decoding *d, size_t after_bytes)
{
    fv_frame *frame = d->frame;
    const fv_geometry *geometry = &d->segment->geometry;
    uint8_t *taps = frame->buffer->data + fv_staging_size(after_bytes);
    fv_staging staging = {taps, taps, 0, fv_frame_taps_bytes(d->segment)};
    if (d->segment->crop_count) {
        fv_write_crop_taps(d->segment, &staging);
    } else {
        frame->resize.x = fv_pixel_taps(&geometry->x, geometry->filter, &staging);
        frame->resize.y = fv_pixel_taps(&geometry->y, geometry->filter, &staging);
    }
    frame->resize.floats = geometry->sample_bytes > 1;
    frame->input_bytes = fv_staging_size(after_bytes) + staging.capacity;
}

/* Makes `resized` the frame's buffer, and returns the source's to the budget. */
static void adopt(const decoding *d, fv_buffer *resized)
{
    if (resized != d->frame->buffer)
        fv_buffer_return(d->decoder->budget, d->frame->buffer);
    d->frame->buffer = resized;
    d->frame->form = FV_FRAME_RESIZED;
}

static fovea_status resize_on_host(const decoding *d, fv_buffer *resized, fovea_error *err)
{
    if (!d->segment->crop_count) {
        d->frame->resize.out = resized->data;
        return fv_cpu_resize(&d->frame->resize, err);
    }
    const size_t copy_bytes = fv_upright_copy_bytes(d->segment);
    fv_buffer *copy = copy_bytes ? take(d, copy_bytes) : NULL;
    if (copy_bytes && !copy)
        return fv_fail_memory(err);
    const fovea_status status = fv_resize_crops(d->segment, copy ? copy->data : NULL, resized->data, err);
    fv_buffer_return(d->decoder->budget, copy);
    return status;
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

/* Copies raw pixels into the frame's buffer. Only a resize on the host can read them from the payload. */
static void fetch_raw(const decoding *d)
{
    fv_frame *frame = d->frame;
    if (d->segment->source != FV_SOURCE_RAW)
        return;
    memcpy(frame->buffer->data, frame->payload.data, frame->payload.bytes);
    frame->resize.source = fv_moved_pixels(frame->resize.source, frame->payload.data, frame->buffer->data);
}

static fovea_status prepare(const decoding *d, fovea_error *err)
{
    if (!d->segment->crop_count && needs_no_resize(&d->frame->resize.source, &d->segment->geometry)) {
        fetch_raw(d);
        adopt(d, d->frame->buffer);
        return FOVEA_OK;
    }
    write_taps(d, d->frame->picture.pixel_bytes);
    d->frame->form = FV_FRAME_SOURCE;
    if (fv_device_resizes(d->segment, d->frame)) {
        fetch_raw(d);
        return FOVEA_OK;
    }
    fv_buffer *resized = take(d, fv_frame_resized_bytes(d->segment));
    if (!resized)
        return fv_fail_memory(err);
    const fovea_status status = resize_on_host(d, resized, err);
    adopt(d, resized);
    return status;
}

static fovea_status decode_file(fv_frame *frame, fovea_error *err)
{
    return fv_picture_decode(frame->payload.data, frame->payload.bytes, &frame->picture, frame->buffer->data,
                             &frame->resize.source, err);
}

/* The host should decode what it can finish before the device gets to it, since that spares the device and
 * delays nothing. The rates are libjpeg-turbo's on a server's core; a poor guess costs only time. */
static bool is_for_the_device(const decoding *d)
{
    const double ms_per_pixel = 2.5e-6, ms_per_byte = 12e-6, device_latency_ms = 0.15;
    const fv_frame *frame = d->frame;
    if (d->segment->source != FV_SOURCE_FILE || d->segment->jpeg_place == FV_JPEG_ON_HOST ||
        frame->picture.halvings)
        return false;
    const double host_ms = ms_per_pixel * frame->picture.width * frame->picture.height +
                           ms_per_byte * (double)frame->payload.bytes;
    return d->segment->jpeg_place == FV_JPEG_ON_DEVICE || host_ms > d->decoder->queued_ms + device_latency_ms;
}

/* Sets *taken if the frame is a JPEG that the device will decode. The scan must fit in the memory that was
 * reserved for this frame on the host. */
static fovea_status offer_to_device(const decoding *d, bool *taken, fovea_error *err)
{
    fv_frame *frame = d->frame;
    fv_jpeg_scan scan;
    if (!is_for_the_device(d) ||
        !fv_jpeg_scan_read(frame->payload.data, frame->payload.bytes, &frame->picture, &scan))
        return FOVEA_OK;
    const size_t bytes = fv_staging_size(scan.input_bytes) + fv_frame_taps_bytes(d->segment);
    const size_t reserved =
        fv_source_bytes(d->segment, frame) + frame->picture.decoding_bytes / (size_t)d->segment->frame_count;
    *taken = bytes <= reserved && fv_device_decodes(d->segment, &scan.job, bytes);
    if (!*taken)
        return FOVEA_OK;
    if (!(frame->buffer = take(d, bytes)))
        return fv_fail_memory(err);

    fv_jpeg_scan_write(&scan, frame->buffer->data);
    write_taps(d, scan.input_bytes);
    frame->form = FV_FRAME_JPEG;
    frame->jpeg = scan.job;
    const fv_pixels stored = fv_stored_size(frame);
    const fv_rectangle reach =
        d->segment->crop_count ? fv_crops_reach(d->segment) : fv_resize_reach(&frame->resize);
    fv_jpeg_want(&frame->jpeg, fv_stored_rectangle(&stored, reach));
    return FOVEA_OK;
}

static fovea_status decode_frame(const decoding *d, fovea_error *err)
{
    bool taken = false;
    FV_TRY(offer_to_device(d, &taken, err));
    if (taken)
        return FOVEA_OK;
    if (!(d->frame->buffer = take(d, fv_source_bytes(d->segment, d->frame))))
        return fv_fail_memory(err);
    if (d->segment->source == FV_SOURCE_FILE)
        FV_TRY(decode_file(d->frame, err));
    else if (d->segment->source == FV_SOURCE_VIDEO)
        FV_TRY(fv_reader_read(d->segment, d->frame, err));
    return prepare(d, err);
}

fovea_status fv_decode_segment(const fv_segment_decoder *decoder, fv_job_segment *segment, size_t *reserved,
                               fovea_error *err)
{
    for (fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
        const decoding d = {decoder, segment, frame, reserved};
        if (decode_frame(&d, err) == FOVEA_OK)
            continue;
        if (segment->is_video && segment->source == FV_SOURCE_FILE)
            return fv_fail(err, err->status, "frame %d: %s", fv_frame_number(segment, frame), err->message);
        return err->status;
    }
    return FOVEA_OK;
}
