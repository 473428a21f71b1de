#include "pipeline/engine/decode/crops.h"

#define FOR_EACH_CROP(crop, segment)                   \
    for (fv_crop * (crop) = (segment)->item->crops.at; \
         (crop) < (segment)->item->crops.at + (segment)->item->crops.count; (crop)++)

static fv_taps taps_from(int origin, const fv_axis *axis, fv_filter filter, fv_staging *staging)
{
    const fv_taps taps = fv_pixel_taps(axis, filter, staging);
    for (int i = 0; i < taps.count; i++)
        ((int32_t *)taps.first)[i] += origin;
    return taps;
}

void fv_write_crop_taps(const fv_job_segment *segment, fv_staging *staging)
{
    assert(staging->host == staging->device);
    FOR_EACH_CROP (crop, segment) {
        const fv_geometry *geometry = &crop->geometry;
        crop->x = taps_from(crop->window.x, &geometry->x, geometry->filter, staging);
        crop->y = taps_from(crop->window.y, &geometry->y, geometry->filter, staging);
    }
}

fv_rectangle fv_crops_reach(const fv_job_segment *segment)
{
    int left = INT32_MAX, top = INT32_MAX, right = 0, bottom = 0;
    FOR_EACH_CROP (crop, segment) {
        const fv_rectangle own = fv_resize_reach(&(fv_resize_job){.x = crop->x, .y = crop->y});
        left = FV_MIN(left, own.x);
        top = FV_MIN(top, own.y);
        right = FV_MAX(right, own.x + own.width);
        bottom = FV_MAX(bottom, own.y + own.height);
    }
    return (fv_rectangle){left, top, right - left, bottom - top};
}

/* Only the part that is read gets filled. */
static fv_pixels copy_upright(const fv_pixels *source, fv_rectangle part, uint8_t *to)
{
    const fv_pixels copy = {.plane = {to},
                            .stride = {(size_t)fv_upright_width(source) * 3},
                            .format = FV_RGB,
                            .width = fv_upright_width(source),
                            .height = fv_upright_height(source)};
    for (int y = part.y; y < part.y + part.height; y++) {
        uint8_t *out = to + (size_t)y * copy.stride[0] + (size_t)part.x * 3;
        for (int x = part.x; x < part.x + part.width; x++) {
            const fv_rgb rgb = fv_upright_pixel(source, x, y);
            *out++ = (uint8_t)rgb.r;
            *out++ = (uint8_t)rgb.g;
            *out++ = (uint8_t)rgb.b;
        }
    }
    return copy;
}

fovea_status fv_resize_crops(const fv_job_segment *segment, uint8_t *upright, uint8_t *out, fovea_error *err)
{
    fv_resize_job job = segment->frames->resize;
    if (fv_upright_copy_bytes(segment))
        job.source = copy_upright(&job.source, fv_crops_reach(segment), upright);
    FOR_EACH_CROP (crop, segment) {
        job.x = crop->x;
        job.y = crop->y;
        job.out = out + crop->resized_at;
        FV_TRY(fv_cpu_resize(&job, err));
    }
    return FOVEA_OK;
}

void fv_share_frame(const fv_job_segment *first, fv_job_segment *follower)
{
    *follower->frames = *first->frames;
    fv_buffer_share(follower->frames->buffer);
    follower->decode_started = first->decode_started;
    follower->decode_ended = first->decode_ended;
}
