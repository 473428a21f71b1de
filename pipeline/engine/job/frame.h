/* One frame of a segment, and the sizes of its pixels on their way to the tower. */
#ifndef FV_PIPELINE_ENGINE_JOB_FRAME_H
#define FV_PIPELINE_ENGINE_JOB_FRAME_H

#include <fovea/fovea.h>

#include "pipeline/engine/job/budget.h"
#include "pipeline/media/picture.h"
#include "pipeline/models/model.h"

/* What a decoded frame's buffer holds, and so what is left for the device to do. */
typedef enum fv_frame_form {
    FV_FRAME_JPEG,      /* the input of `jpeg`, then the taps of `resize` */
    FV_FRAME_SOURCE,    /* the source's pixels, then the taps of `resize` */
    FV_FRAME_RESIZED,   /* the resized picture, or each of its crops */
    FV_FRAME_ON_DEVICE, /* no buffer: the resized picture is at `resize.out`, in the frame pool */
} fv_frame_form;

typedef struct fv_frame {
    fovea_payload payload;
    fv_picture_info picture; /* of raw pixels and video, only the sizes */

    /* Set by decoding. The jobs point into the buffer. Planning points the `resize.source` of raw pixels into
     * their payload. */
    fv_frame_form form;
    fv_buffer *buffer;
    size_t input_bytes; /* of the buffer, in use; only with taps */
    fv_jpeg_job jpeg;
    fv_resize_job resize;
} fv_frame;

/* The picture's size and orientation, without pixels. */
static inline fv_pixels fv_stored_size(const fv_frame *frame)
{
    const fv_picture_info *picture = &frame->picture;
    return (fv_pixels){
        .width = picture->width, .height = picture->height, .orientation = picture->orientation};
}

static inline size_t fv_resized_bytes(const fv_geometry *geometry)
{
    return (size_t)geometry->x.count * (size_t)geometry->y.count * 3 * (size_t)geometry->sample_bytes;
}

/* A device's room for the picture between the two passes of a resize. With floats, either axis may be first.
 */
static inline size_t fv_resize_scratch_bytes(const fv_geometry *geometry)
{
    const size_t across = (size_t)geometry->x.count * (size_t)geometry->y.source;
    const size_t down = (size_t)geometry->x.source * (size_t)geometry->y.count;
    return (geometry->sample_bytes > 1 ? FV_MAX(across, down) : across) * 3 * (size_t)geometry->sample_bytes;
}

static inline size_t fv_resize_taps_bytes(const fv_geometry *geometry)
{
    return fv_staging_size(fv_pixel_taps_size(&geometry->x, geometry->filter)) +
           fv_staging_size(fv_pixel_taps_size(&geometry->y, geometry->filter));
}

/* These two take pointers into the memory at `from`, and give the same pointers into its copy at `to`. */

static inline fv_taps fv_moved_taps(fv_taps taps, const uint8_t *from, const uint8_t *to)
{
    taps.first = (const int32_t *)(to + ((const uint8_t *)taps.first - from));
    taps.weights = to + ((const uint8_t *)taps.weights - from);
    return taps;
}

static inline fv_pixels fv_moved_pixels(fv_pixels pixels, const uint8_t *from, const uint8_t *to)
{
    for (size_t i = 0; i < FV_COUNT(pixels.plane); i++)
        if (pixels.plane[i])
            pixels.plane[i] = to + (pixels.plane[i] - from);
    return pixels;
}

#endif
