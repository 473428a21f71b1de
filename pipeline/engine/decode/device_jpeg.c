#include "pipeline/engine/decode/device_jpeg.h"

enum { CHUNK_BYTES = 1 << 20 };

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

fovea_status fv_device_jpeg_open(fv_device_jpeg *jpeg, fv_backend *backend, const fv_settings *settings,
                                 fovea_error *err)
{
    *jpeg = (fv_device_jpeg){.area_bytes = area_bytes(settings)};
    FV_TRY(fv_conveyor_open(&jpeg->conveyor, backend, CHUNK_BYTES, 1, err));
    if (!(jpeg->decoder = backend->ops->jpeg_create(backend, err)) ||
        !(jpeg->area = backend->ops->alloc(backend, FV_MEMORY_DEVICE, jpeg->area_bytes, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_device_jpeg_close(fv_device_jpeg *jpeg)
{
    fv_backend *backend = jpeg->conveyor.backend;
    if (!backend)
        return;
    backend->ops->jpeg_destroy(jpeg->decoder);
    backend->ops->free(backend, FV_MEMORY_DEVICE, jpeg->area);
    fv_conveyor_close(&jpeg->conveyor);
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
    const fv_parcel up = {taps, 0, fv_resize_taps_bytes(geometry)}, down = {out, 0, at.end - at.out};

    fv_conveyor *conveyor = &jpeg->conveyor;
    FV_TRY(fv_conveyor_upload(conveyor, jpeg->area, &up, 1, err));
    conveyor->backend->ops->resize(conveyor->stream, &resize, 1);
    return fv_conveyor_download(conveyor, resize.out, &down, 1, err);
}

fovea_status fv_device_jpeg_decode(fv_device_jpeg *jpeg, const fv_frame *frame, const fv_geometry *geometry,
                                   uint8_t *out, bool *taken, fovea_error *err)
{
    const fv_backend_ops *ops = jpeg->conveyor.backend->ops;
    fv_stream *stream = jpeg->conveyor.stream;
    *taken = ops->jpeg_decode(stream, jpeg->decoder, frame->buffer->data, frame->payload.bytes,
                              jpeg->area + lay_out(frame, geometry).source, frame->picture.width,
                              frame->picture.height);
    const fovea_status status = *taken ? resize_and_fetch(jpeg, frame, geometry, out, err) : FOVEA_OK;
    /* Even after a failure: only this wait says that the file is no longer being read. */
    FV_TRY(ops->stream_wait(stream, err));
    return status;
}
