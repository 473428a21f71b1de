#include "pipeline/media/live/packer.h"

#include <libavutil/imgutils.h>

/* What the engine converts itself, while it resizes. */
static const char *raw_yuv_format(enum AVPixelFormat format)
{
    switch (format) {
    case AV_PIX_FMT_YUV420P:
    case AV_PIX_FMT_YUVJ420P: return "i420";
    case AV_PIX_FMT_NV12: return "nv12";
    case AV_PIX_FMT_NV21: return "nv21";
    case AV_PIX_FMT_YUYV422: return "yuyv";
    case AV_PIX_FMT_UYVY422: return "uyvy";
    default: return NULL;
    }
}

static fovea_status make_room(fv_live_packer *p, size_t bytes, fv_live_frame *packed, fovea_error *err)
{
    av_fast_malloc(&p->payload, &p->payload_room, bytes);
    packed->data = p->payload;
    packed->bytes = bytes;
    return p->payload ? FOVEA_OK : fv_fail_memory(err);
}

static fovea_status copy_samples(fv_live_packer *p, const AVFrame *frame, fv_live_frame *packed,
                                 fovea_error *err)
{
    const int bytes = av_image_get_buffer_size(frame->format, frame->width, frame->height, 1);
    FV_TRY(make_room(p, (size_t)bytes, packed, err));
    av_image_copy_to_buffer(p->payload, bytes, (const uint8_t *const *)frame->data, frame->linesize,
                            frame->format, frame->width, frame->height, 1);
    packed->width = frame->width;
    packed->height = frame->height;
    return FOVEA_OK;
}

static void turn_upright(const fv_pixels *pixels, uint8_t *out)
{
    for (int y = 0; y < fv_upright_height(pixels); y++) {
        for (int x = 0; x < fv_upright_width(pixels); x++) {
            const fv_rgb c = fv_upright_pixel(pixels, x, y);
            *out++ = (uint8_t)c.r;
            *out++ = (uint8_t)c.g;
            *out++ = (uint8_t)c.b;
        }
    }
}

static fovea_status convert_to_rgb(fv_live_packer *p, const AVFrame *frame, int orientation,
                                   fv_live_frame *packed, fovea_error *err)
{
    if (frame->width != p->shape.width || frame->height != p->shape.height) {
        fv_converter_release(&p->converter);
        p->converter = (fv_converter){0};
    }
    p->shape = (fv_frame_shape){frame->width, frame->height, orientation, .alpha = false};
    FV_TRY(make_room(p, (size_t)3 * frame->width * frame->height, packed, err));
    const bool turned = orientation != 1;
    if (turned)
        av_fast_malloc(&p->converted, &p->converted_room, packed->bytes);
    if (turned && !p->converted)
        return fv_fail_memory(err);
    fv_pixels pixels;
    FV_TRY(
        fv_convert_frame(&p->converter, p->shape, frame, turned ? p->converted : p->payload, &pixels, err));
    if (turned)
        turn_upright(&pixels, p->payload);
    packed->format = "rgb";
    packed->matrix = packed->range = NULL;
    packed->width = fv_upright_width(&pixels);
    packed->height = fv_upright_height(&pixels);
    return FOVEA_OK;
}

fovea_status fv_live_packer_fill(fv_live_packer *packer, const AVFrame *frame, int orientation,
                                 fv_live_frame *packed, fovea_error *err)
{
    fv_yuv_standard standard;
    packed->format = raw_yuv_format(frame->format);
    if (!packed->format || orientation != 1 || !fv_find_yuv_standard(frame, &standard))
        return convert_to_rgb(packer, frame, orientation, packed, err);
    packed->matrix = fv_yuv_standard_names[standard];
    packed->range = fv_is_full_range(frame) ? "full" : "limited";
    return copy_samples(packer, frame, packed, err);
}

void fv_live_packer_release(fv_live_packer *packer)
{
    fv_converter_release(&packer->converter);
    av_free(packer->payload);
    av_free(packer->converted);
}
