/* Decodes chosen frames of a clip, and as few others as it can. Each packet goes in with its frame's index as
 * its timestamp, so every frame that comes out names itself. */
#include <stdlib.h>

#include "base/module.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/ffmpeg/convert.h"
#include "pipeline/media/ffmpeg/feed.h"

typedef struct clip_reader {
    const fv_clip *clip;
    const int *next, *end; /* the frames still to return */
    const int *unsent;     /* the first of them whose packet the decoder has not had */
    AVCodecContext *decoder;
    AVPacket *packet;
    AVFrame *frame;
    fv_converter converter;
    int held;      /* the index of `frame`, or FV_NOT_SHOWN */
    int cursor;    /* the next packet */
    int keyframe;  /* the frame at which this run of packets began */
    int received;  /* frames out of this run */
    bool thorough; /* seeking or skipping failed once, so decode every packet */
} clip_reader;

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static bool is_wanted(const clip_reader *r, int frame)
{
    return bsearch(&frame, r->next, (size_t)(r->end - r->next), sizeof frame, compare_ints);
}

static int keyframe_for(const clip_reader *r, int frame)
{
    return r->thorough ? 0 : r->clip->keyframes[frame];
}

/* Frame 0 may need hidden packets before its own. */
static int first_packet(const clip_reader *r, int keyframe)
{
    return keyframe ? r->clip->packet_of[keyframe] : 0;
}

static void start_run(clip_reader *r)
{
    avcodec_flush_buffers(r->decoder);
    r->keyframe = keyframe_for(r, *r->next);
    r->cursor = first_packet(r, r->keyframe);
    r->unsent = r->next;
    r->received = 0;
}

/* Whether the next packet leads to no wanted frame, because there are no more or a keyframe lies between. */
static bool run_is_over(clip_reader *r)
{
    if (r->cursor == r->clip->packet_count)
        return true;
    if (r->clip->unordered)
        return false;
    while (r->unsent < r->end && r->clip->packet_of[*r->unsent] < r->cursor)
        r->unsent++;
    return r->unsent == r->end || first_packet(r, keyframe_for(r, *r->unsent)) > r->cursor;
}

static int send_packet(clip_reader *r)
{
    const fv_packet *from = &r->clip->packets[r->cursor++];
    AVPacket *packet = r->packet;
    av_packet_unref(packet);
    int result = av_new_packet(packet, from->bytes); /* decoders need padding, which the file lacks */
    if (result >= 0 && from->kept)
        result = av_packet_copy_props(packet, from->kept);
    if (result < 0)
        return result;
    memcpy(packet->data, from->data, (size_t)from->bytes);
    packet->pts = from->frame;
    packet->dts = AV_NOPTS_VALUE;
    packet->flags = from->key ? AV_PKT_FLAG_KEY : 0;

    const bool skip = r->clip->skippable && !r->thorough && !is_wanted(r, from->frame);
    r->decoder->skip_frame = skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    return avcodec_send_packet(r->decoder, packet);
}

/* Leaves the run's next frame in r->frame, or returns AVERROR_EOF once the run is drained. */
static int receive_frame(clip_reader *r)
{
    int result;
    while ((result = avcodec_receive_frame(r->decoder, r->frame)) == AVERROR(EAGAIN))
        if ((result = run_is_over(r) ? avcodec_send_packet(r->decoder, NULL) : send_packet(r)) < 0)
            break;
    return result;
}

/* Decoders conceal damage, and references that a false keyframe lacks, without returning an error. */
static bool is_sound(const clip_reader *r)
{
    const bool false_start = r->keyframe && r->received == 0 && r->frame->pict_type != AV_PICTURE_TYPE_I;
    return !false_start && !r->frame->decode_error_flags && !(r->frame->flags & AV_FRAME_FLAG_CORRUPT);
}

static int decode_next(clip_reader *r)
{
    while (r->held < *r->next) {
        const int result = receive_frame(r);
        if (result == AVERROR_EOF && keyframe_for(r, *r->next) > r->keyframe) {
            start_run(r);
        } else if (result < 0) {
            return result;
        } else if (r->frame->pts >= r->keyframe) { /* earlier ones depend on packets before the run */
            if (!is_sound(r))
                return AVERROR_INVALIDDATA;
            r->held = r->clip->unordered ? r->received : (int)r->frame->pts;
            r->received++;
        }
    }
    return r->held == *r->next ? 0 : AVERROR_EOF;
}

static fovea_status explain(const clip_reader *r, int result, fovea_error *err)
{
    if (result == AVERROR(ENOMEM))
        return fv_fail_memory(err);
    const AVCodecParameters *p = r->clip->parameters;
    const char *reason = result == AVERROR_EOF ? "the frame is missing"
                         : result == AVERROR_INVALIDDATA
                             ? "invalid data"
                             : "invalid data, or frames far larger than the first";
    return fv_fail(err, FOVEA_BAD_MEDIA, "the %dx%d %s stream is damaged at or before frame %d (%.3f s): %s",
                   p->width, p->height, avcodec_get_name(p->codec_id), *r->next, r->clip->times[*r->next],
                   reason);
}

static fovea_status read_frame(void *state, uint8_t *buffer, fv_pixels *pixels, fovea_error *err)
{
    clip_reader *r = state;
    int result = decode_next(r);
    /* Decoding cannot start at every packet that is marked as a keyframe, because of gradual refresh,
     * parameter sets that are sent only once, or a careless muxer. */
    if (result < 0 && !r->thorough && (r->keyframe || r->clip->skippable)) {
        r->thorough = true;
        r->held = FV_NOT_SHOWN;
        start_run(r);
        result = decode_next(r);
    }
    if (result < 0)
        return explain(r, result, err);
    r->next++;
    return fv_convert_frame(&r->converter, r->clip, r->frame, buffer, pixels, err);
}

static void configure(AVCodecContext *decoder, const fv_clip *clip)
{
    decoder->thread_count = 1;
    decoder->max_pixels = clip->max_pixels;
    /* The H.264 decoder flags damaged frames itself, and with AV_EF_EXPLODE it would fail on harmless flaws
     * in metadata. It drops frames if it is left to guess their reordering depth. The other decoders hide
     * damage unless they are told to fail. */
    if (decoder->codec_id == AV_CODEC_ID_H264)
        decoder->strict_std_compliance = FF_COMPLIANCE_STRICT;
    else
        decoder->err_recognition = AV_EF_EXPLODE;
}

static fovea_status open_reader(const void *clip, const int *indexes, int count, void **state,
                                fovea_error *err)
{
    clip_reader *r = *state = calloc(1, sizeof *r);
    if (!r)
        return fv_fail_memory(err);
    *r = (clip_reader){.clip = clip, .next = indexes, .end = indexes + count, .held = FV_NOT_SHOWN};
    r->decoder = avcodec_alloc_context3(r->clip->decoder);
    r->packet = av_packet_alloc();
    r->frame = av_frame_alloc();
    if (!r->decoder || !r->packet || !r->frame ||
        avcodec_parameters_to_context(r->decoder, r->clip->parameters) < 0)
        return fv_fail_memory(err);
    configure(r->decoder, r->clip);
    const int result = avcodec_open2(r->decoder, r->clip->decoder, NULL);
    if (result < 0)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the %s decoder refuses the stream's parameters: %s",
                       r->clip->decoder->name, av_err2str(result));
    start_run(r);
    return FOVEA_OK;
}

static void close_reader(void *state)
{
    clip_reader *r = state;
    fv_converter_release(&r->converter);
    av_frame_free(&r->frame);
    av_packet_free(&r->packet);
    avcodec_free_context(&r->decoder);
    free(r);
}

static const fv_video_codec codec = {fv_clip_open, fv_clip_close, open_reader, close_reader, read_frame};
static const fv_media_module module = {.video = &codec, .feed = &fv_clip_feed};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
