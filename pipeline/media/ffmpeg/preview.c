#include "pipeline/media/ffmpeg/preview.h"

#include <stdlib.h>

#include "pipeline/media/ffmpeg/convert.h"

struct fv_previewer {
    const fv_clip *clip;
    AVCodecContext *decoder;
    AVPacket *packet;
    AVFrame *frame;
    fv_pixels pixels;
    bool plain;
};

/* The numbers are the standards' own. FFmpeg puts H.264's constraints above the low byte. */
static bool has_common_profile(const AVCodecContext *decoder)
{
    const int profile = decoder->profile & 0xff;
    switch (decoder->codec_id) {
    case AV_CODEC_ID_H264: return profile == 66 || profile == 77 || profile == 100;
    case AV_CODEC_ID_HEVC: return profile == 1;
    default: return profile == 0;
    }
}

static void look_at(fv_previewer *p, const AVFrame *frame)
{
    p->plain = has_common_profile(p->decoder) && fv_passes_as_i420(fv_shape_of(p->clip), frame, &p->pixels);
}

/* The decoder asks for a buffer between the headers and the pixels, at the size before cropping. */
static int refuse_buffer(AVCodecContext *decoder, AVFrame *frame, int flags)
{
    (void)flags;
    frame->width = decoder->width;
    frame->height = decoder->height;
    look_at(decoder->opaque, frame);
    return AVERROR(ENOMEM);
}

static bool open_decoder(fv_previewer *p)
{
    p->decoder = avcodec_alloc_context3(p->clip->decoder);
    if (!p->decoder || avcodec_parameters_to_context(p->decoder, p->clip->parameters) < 0)
        return false;
    p->decoder->opaque = p;
    p->decoder->get_buffer2 = refuse_buffer;
    p->decoder->thread_count = 1;
    p->decoder->max_pixels = p->clip->max_pixels;
    return avcodec_open2(p->decoder, p->clip->decoder, NULL) >= 0;
}

fv_previewer *fv_previewer_open(const fv_clip *clip)
{
    fv_previewer *p = malloc(sizeof *p);
    if (!p)
        return NULL;
    *p = (fv_previewer){.clip = clip, .packet = av_packet_alloc(), .frame = av_frame_alloc()};
    if (p->packet && p->frame && open_decoder(p))
        return p;
    fv_previewer_close(p);
    return NULL;
}

void fv_previewer_close(fv_previewer *p)
{
    if (!p)
        return;
    av_frame_free(&p->frame);
    av_packet_free(&p->packet);
    avcodec_free_context(&p->decoder);
    free(p);
}

bool fv_preview(fv_previewer *p, const fv_packet *packet, fv_pixels *pixels)
{
    if (fv_packet_load(packet, p->packet) < 0)
        return false;
    p->plain = false;
    /* dav1d has buffers of its own, and so decodes the frame. */
    if (avcodec_send_packet(p->decoder, p->packet) >= 0 && avcodec_receive_frame(p->decoder, p->frame) >= 0)
        look_at(p, p->frame);
    av_frame_unref(p->frame);
    avcodec_flush_buffers(p->decoder);
    *pixels = p->pixels;
    return p->plain;
}
