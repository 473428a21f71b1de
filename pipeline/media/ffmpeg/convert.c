#include "pipeline/media/ffmpeg/convert.h"

#include <libavutil/imgutils.h>
#include <libswscale/swscale.h>

/* Formats whose names carry the range. */
static bool is_jpeg_format(int format)
{
    return format == AV_PIX_FMT_YUVJ420P || format == AV_PIX_FMT_YUVJ422P || format == AV_PIX_FMT_YUVJ444P ||
           format == AV_PIX_FMT_YUVJ440P || format == AV_PIX_FMT_YUVJ411P;
}

bool fv_is_full_range(const AVFrame *frame)
{
    return frame->color_range == AVCOL_RANGE_JPEG || is_jpeg_format(frame->format);
}

/* An untagged stream is BT.601 whatever its size, as in FFmpeg. */
bool fv_find_yuv_standard(const AVFrame *frame, fv_yuv_standard *standard)
{
    switch (frame->colorspace) {
    case AVCOL_SPC_UNSPECIFIED:
    case AVCOL_SPC_BT470BG:
    case AVCOL_SPC_SMPTE170M: *standard = FV_BT601; return true;
    case AVCOL_SPC_BT709: *standard = FV_BT709; return true;
    case AVCOL_SPC_BT2020_NCL: *standard = FV_BT2020; return true;
    default: return false;
    }
}

/* At even sizes FFmpeg takes the nearest chroma sample, as fv_pixels does; at odd ones it interpolates. */
bool fv_passes_as_i420(fv_frame_shape shape, const AVFrame *frame, fv_pixels *p)
{
    *p = (fv_pixels){.width = shape.width, .height = shape.height, .orientation = shape.orientation};
    fv_yuv_standard standard;
    if ((frame->format != AV_PIX_FMT_YUV420P && frame->format != AV_PIX_FMT_YUVJ420P) ||
        frame->width != p->width || frame->height != p->height || p->width % 2 || p->height % 2 ||
        !fv_find_yuv_standard(frame, &standard))
        return false;
    p->yuv = fv_make_yuv_matrix(standard, fv_is_full_range(frame));
    return true;
}

static void copy_i420(const AVFrame *frame, uint8_t *buffer, fv_pixels *p)
{
    p->format = FV_I420;
    for (int i = 0; i < 3; i++) {
        const int width = i ? p->width / 2 : p->width, height = i ? p->height / 2 : p->height;
        av_image_copy_plane(buffer, width, frame->data[i], frame->linesize[i], width, height);
        p->plane[i] = buffer;
        p->stride[i] = (size_t)width;
        buffer += (size_t)width * (size_t)height;
    }
}

static fovea_status allocate_padded(fv_converter *c, const fv_pixels *p, fovea_error *err)
{
    c->padded = av_frame_alloc();
    if (!c->padded)
        return fv_fail_memory(err);
    c->padded->format = p->format == FV_RGBA ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24;
    c->padded->width = p->width + 16;
    c->padded->height = p->height;
    return av_frame_get_buffer(c->padded, 0) < 0 ? fv_fail_memory(err) : FOVEA_OK;
}

/* Sets libswscale up as the ffmpeg program does. */
static fovea_status prepare_scaler(fv_converter *c, const AVFrame *frame, const fv_pixels *p,
                                   fovea_error *err)
{
    const struct fv_conversion source = {frame->format, frame->width, frame->height, frame->colorspace,
                                         fv_is_full_range(frame)};
    if (c->scaler && memcmp(&source, &c->source, sizeof source) == 0)
        return FOVEA_OK;
    c->source = source;
    sws_freeContext(c->scaler);
    c->scaler = sws_getContext(frame->width, frame->height, frame->format, p->width, p->height,
                               c->padded->format, SWS_BICUBIC, NULL, NULL, NULL);
    if (!c->scaler)
        return fv_fail(err, FOVEA_UNSUPPORTED, "cannot convert %dx%d frames of %s to %dx%d RGB", frame->width,
                       frame->height, av_get_pix_fmt_name(frame->format), p->width, p->height);
    const int *matrix = sws_getCoefficients(source.matrix);
    sws_setColorspaceDetails(c->scaler, matrix, source.full_range, matrix, 1, 0, 1 << 16, 1 << 16);
    return FOVEA_OK;
}

fovea_status fv_convert_frame(fv_converter *converter, fv_frame_shape shape, const AVFrame *frame,
                              uint8_t *buffer, fv_pixels *pixels, fovea_error *err)
{
    if (fv_passes_as_i420(shape, frame, pixels)) {
        copy_i420(frame, buffer, pixels);
        return FOVEA_OK;
    }

    pixels->plane[0] = buffer;
    pixels->format = shape.alpha ? FV_RGBA : FV_RGB;
    if (!converter->padded)
        FV_TRY(allocate_padded(converter, pixels, err));
    FV_TRY(prepare_scaler(converter, frame, pixels, err));
    const AVFrame *rgb = converter->padded;
    if (sws_scale(converter->scaler, (const uint8_t *const *)frame->data, frame->linesize, 0, frame->height,
                  rgb->data, rgb->linesize) != pixels->height)
        return fv_fail(err, FOVEA_INTERNAL, "converting a frame of %s failed",
                       av_get_pix_fmt_name(frame->format));
    const int stride = pixels->width * (shape.alpha ? 4 : 3);
    av_image_copy_plane(buffer, stride, rgb->data[0], rgb->linesize[0], stride, pixels->height);
    pixels->stride[0] = (size_t)stride;
    return FOVEA_OK;
}

void fv_converter_release(fv_converter *converter)
{
    sws_freeContext(converter->scaler);
    av_frame_free(&converter->padded);
}
