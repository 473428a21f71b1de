#include "pipeline/engine/decode/device_jpeg.h"

#include <stdlib.h>

#include "pipeline/engine/device/pinned_transfer.h"

enum { CHUNK_BYTES = 1 << 20 };

struct fv_device_jpeg {
    fv_backend *backend;
    fv_pinned_transfer *transfer;
    fv_jpeg_decoder *decoder;
    uint8_t *area; /* on the device */
    size_t area_bytes;
};

/* Offsets in the device's area, which begins with the taps. */
typedef struct layout {
    size_t source, scratch, out, end;
} layout;

static layout lay_out(const fv_frame *frame, const fv_geometry *geometry)
{
    layout at = {.source = FV_ROUND_UP(fv_resize_taps_bytes(geometry), 256)};
    at.scratch =
        at.source + fv_staging_size((size_t)frame->picture.width * (size_t)frame->picture.height * 3);
    at.out = at.scratch + fv_staging_size(fv_resize_scratch_bytes(geometry));
    at.end = at.out + fv_resized_bytes(geometry);
    return at;
}

static size_t area_bytes(const fv_settings *settings)
{
    return settings->options.staging_bytes / 2;
}

bool fv_device_jpeg_suits(const fv_settings *settings, const fv_frame *frame, const fv_geometry *geometry)
{
    return settings->device_jpeg && frame->picture.plain_jpeg &&
           frame->payload.bytes <= frame->picture.pixel_bytes &&
           lay_out(frame, geometry).end <= area_bytes(settings);
}

fovea_status fv_device_jpeg_open(fv_backend *backend, const fv_settings *settings, fv_device_jpeg **opened,
                                 fovea_error *err)
{
    fv_device_jpeg *jpeg = *opened = malloc(sizeof *jpeg);
    if (!jpeg)
        return fv_fail_memory(err);
    *jpeg = (fv_device_jpeg){.backend = backend, .area_bytes = area_bytes(settings)};
    FV_TRY(fv_pinned_transfer_open(backend, CHUNK_BYTES, 1, &jpeg->transfer, err));
    if (!(jpeg->decoder = backend->ops->jpeg_create(backend, err)) ||
        !(jpeg->area = backend->ops->alloc(backend, FV_MEMORY_DEVICE, jpeg->area_bytes, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_device_jpeg_close(fv_device_jpeg *jpeg)
{
    if (!jpeg)
        return;
    jpeg->backend->ops->jpeg_destroy(jpeg->decoder);
    jpeg->backend->ops->free(jpeg->backend, FV_MEMORY_DEVICE, jpeg->area);
    fv_pinned_transfer_close(jpeg->transfer);
    free(jpeg);
}

void fv_device_jpeg_count_memory(const fv_device_jpeg *jpeg, fovea_memory_plan *plan)
{
    plan->transfers += jpeg->area_bytes;
    plan->pinned += fv_pinned_transfer_bytes(jpeg->transfer);
}

static fovea_status resize_and_fetch(fv_device_jpeg *jpeg, const fv_frame *frame, const fv_geometry *geometry,
                                     uint8_t *out, fovea_error *err)
{
    const layout at = lay_out(frame, geometry);
    const fv_picture_info *picture = &frame->picture;
    const fv_pixels source = {.plane = {jpeg->area + at.source},
                              .stride = {(size_t)picture->width * 3},
                              .format = FV_RGB,
                              .width = picture->width,
                              .height = picture->height,
                              .orientation = picture->orientation};
    uint8_t *taps = frame->buffer->data + fv_staging_size(picture->pixel_bytes);
    const fv_resize_job resize = {.source = source,
                                  .x = fv_moved_taps(frame->resize.x, taps, jpeg->area),
                                  .y = fv_moved_taps(frame->resize.y, taps, jpeg->area),
                                  .scratch = jpeg->area + at.scratch,
                                  .out = jpeg->area + at.out,
                                  .floats = frame->resize.floats};
    const fv_copy_range up = {taps, 0, fv_resize_taps_bytes(geometry)}, down = {out, 0, at.end - at.out};

    fv_pinned_transfer *transfer = jpeg->transfer;
    FV_TRY(fv_pinned_transfer_upload(transfer, jpeg->area, &up, 1, err));
    jpeg->backend->ops->resize(fv_pinned_transfer_stream(transfer), &resize, 1);
    return fv_pinned_transfer_download(transfer, resize.out, &down, 1, err);
}

fovea_status fv_device_jpeg_decode(fv_device_jpeg *jpeg, const fv_frame *frame, const fv_geometry *geometry,
                                   uint8_t *out, bool *taken, fovea_error *err)
{
    const fv_backend_ops *ops = jpeg->backend->ops;
    fv_stream *stream = fv_pinned_transfer_stream(jpeg->transfer);
    *taken = ops->jpeg_decode(stream, jpeg->decoder, frame->buffer->data, frame->payload.bytes,
                              jpeg->area + lay_out(frame, geometry).source, frame->picture.width,
                              frame->picture.height);
    const fovea_status status = *taken ? resize_and_fetch(jpeg, frame, geometry, out, err) : FOVEA_OK;
    /* Wait even after a failure, since until then the decoder may still be reading the file. */
    FV_TRY(ops->stream_wait(stream, err));
    return status;
}
