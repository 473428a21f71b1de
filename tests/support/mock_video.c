#include "tests/support/mock_video.h"

#include <assert.h>
#include <libavcodec/avcodec.h>
#include <stdlib.h>

enum { SURFACES = 8 };

mock_video_controls mock_video;

struct fv_video_decoder {
    fv_backend *backend;
    fv_coded_video video;
    AVCodecContext *codec;
    AVFrame *surfaces[SURFACES]; /* a ring; each has its frame's number as its pts */
    unsigned decoded;
    int number;    /* of the frame that is being decoded */
    bool kept;     /* that frame has a surface */
    uint8_t *nv12; /* on the device */
    bool mapped, failed;
};

static size_t pitch(const fv_video_decoder *d)
{
    return FV_ROUND_UP((size_t)d->video.width, 256);
}

static size_t surface_bytes(const fv_video_decoder *d)
{
    return pitch(d) * (size_t)d->video.height * 3 / 2;
}

static bool reorders(const fv_video_decoder *d)
{
    return d->video.coding == FV_H264 || d->video.coding == FV_HEVC;
}

static void keep(fv_video_decoder *d, const AVFrame *frame)
{
    AVFrame **surface = &d->surfaces[d->decoded++ % SURFACES];
    av_frame_free(surface);
    *surface = av_frame_clone(frame);
    assert(*surface);
    (*surface)->pts = d->number;
    d->kept = true;
}

/* A frame can be had as soon as it is decoded, which is before libavcodec would return it. A packet's
 * later buffers stand in for references that a jump left behind. */
static int get_buffer(AVCodecContext *codec, AVFrame *frame, int flags)
{
    fv_video_decoder *d = codec->opaque;
    const int result = avcodec_default_get_buffer2(codec, frame, flags);
    if (result >= 0 && reorders(d) && !d->kept)
        keep(d, frame);
    return result;
}

static void end_stream(fv_video_decoder *d)
{
    assert(!d->mapped);
    for (int i = 0; i < SURFACES; i++)
        av_frame_free(&d->surfaces[i]);
    avcodec_free_context(&d->codec);
    d->backend->ops->free(d->backend, FV_MEMORY_DEVICE, d->nv12);
    *d = (fv_video_decoder){.backend = d->backend};
}

static fovea_status check(fovea_error *err)
{
    return mock_video.lacks_driver ? fv_fail(err, FOVEA_UNSUPPORTED, "the driver has no video") : FOVEA_OK;
}

static fv_video_decoder *create(fv_backend *b, fovea_error *err)
{
    (void)err;
    fv_video_decoder *d = calloc(1, sizeof *d);
    assert(d);
    d->backend = b;
    mock_video.decoders++;
    return d;
}

static void destroy(fv_video_decoder *d)
{
    if (!d)
        return;
    end_stream(d);
    mock_video.decoders--;
    free(d);
}

static bool begin(fv_video_decoder *d, const fv_coded_video *video, size_t most_bytes)
{
    static const enum AVCodecID ids[] = {[FV_H264] = AV_CODEC_ID_H264,
                                         [FV_HEVC] = AV_CODEC_ID_HEVC,
                                         [FV_VP9] = AV_CODEC_ID_VP9,
                                         [FV_AV1] = AV_CODEC_ID_AV1};
    end_stream(d);
    d->video = *video;
    fovea_error err;
    if (mock_video.lacks_driver || SURFACES * surface_bytes(d) > most_bytes ||
        !(d->nv12 = d->backend->ops->alloc(d->backend, FV_MEMORY_DEVICE, surface_bytes(d), &err)))
        return false;
    mock_video.streams++;
    d->codec = avcodec_alloc_context3(avcodec_find_decoder(ids[video->coding]));
    assert(d->codec);
    d->codec->opaque = d;
    d->codec->get_buffer2 = get_buffer;
    d->codec->thread_count = 1;
    d->codec->err_recognition = AV_EF_EXPLODE;
    return avcodec_open2(d->codec, NULL, NULL) >= 0;
}

static bool decode(fv_video_decoder *d, const fv_coded_frame *frame)
{
    assert(d->codec && !d->mapped && !d->failed);
    mock_video.packets++;
    AVPacket *packet = av_packet_alloc();
    AVFrame *shown = av_frame_alloc();
    if (!packet || !shown || av_new_packet(packet, (int)frame->bytes) < 0)
        abort();
    memcpy(packet->data, frame->data, frame->bytes);
    d->number = frame->number;
    d->kept = false;
    d->failed = mock_video.packets_left-- == 1 || avcodec_send_packet(d->codec, packet) < 0;
    while (avcodec_receive_frame(d->codec, shown) >= 0)
        if (!reorders(d))
            keep(d, shown);
    av_frame_free(&shown);
    av_packet_free(&packet);
    return !d->failed;
}

static bool map(fv_stream *s, fv_video_decoder *d, int number, fv_pixels *pixels)
{
    (void)s;
    assert(d->codec && !d->mapped && !d->failed);
    void (*before_map)(void) = mock_video.before_map;
    if (before_map)
        before_map();
    const AVFrame *frame = NULL;
    for (int i = 0; i < SURFACES; i++)
        if (d->surfaces[i] && d->surfaces[i]->pts == number)
            frame = d->surfaces[i];
    if (!frame)
        return false;

    const size_t width = (size_t)d->video.width, height = (size_t)d->video.height;
    uint8_t *chroma = d->nv12 + pitch(d) * height;
    for (size_t y = 0; y < height; y++)
        memcpy(d->nv12 + y * pitch(d), frame->data[0] + y * (size_t)frame->linesize[0], width);
    for (size_t y = 0; y < height / 2; y++)
        for (size_t x = 0; x < width; x++)
            chroma[y * pitch(d) + x] = frame->data[1 + x % 2][y * (size_t)frame->linesize[1] + x / 2];
    pixels->format = FV_NV12;
    pixels->plane[0] = d->nv12;
    pixels->plane[1] = chroma;
    pixels->stride[0] = pixels->stride[1] = pitch(d);
    mock_video.frames++;
    return d->mapped = true;
}

static void unmap(fv_video_decoder *d)
{
    assert(d->mapped);
    memset(d->nv12, 0, surface_bytes(d));
    d->mapped = false;
}

const fv_video_ops mock_video_ops = {check, create, destroy, begin, decode, map, unmap};
