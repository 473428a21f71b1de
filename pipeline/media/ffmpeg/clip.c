#include "pipeline/media/ffmpeg/clip.h"

#include <libavutil/pixdesc.h>
#include <pthread.h>
#include <stdlib.h>

#include "pipeline/media/ffmpeg/demuxer.h"
#include "pipeline/media/video_limits.h"

enum {
    PARSED_PACKETS = 32,    /* enough to learn the coded size */
    MAX_PACKET_HEADER = 32, /* between the position that a demuxer reports and the packet's bytes */
};

/* What may be decoded, and how many frames' worth of memory a decoder holds at most. */
static const struct {
    enum AVCodecID id;
    int frames_held;
} codecs[] = {
    {AV_CODEC_ID_H264, 20}, {AV_CODEC_ID_HEVC, 20}, {AV_CODEC_ID_VP8, 6},   {AV_CODEC_ID_VP9, 12},
    {AV_CODEC_ID_AV1, 14},  {AV_CODEC_ID_MJPEG, 4}, {AV_CODEC_ID_MPEG4, 6}, {AV_CODEC_ID_GIF, 4},
};

/* A packet that is shown, and when. */
typedef struct showing {
    double time, duration;
    int packet;
} showing;

typedef struct packet_indexer {
    fv_clip *clip;
    const fv_video_limits *limits;
    fv_demuxer demuxer;
    AVPacket *packet;
    AVCodecParserContext *parser;
    AVCodecContext *parsed;
    showing *showings;
    int capacity;
    size_t packet_bytes, kept_bytes;
    double first_time;
    bool sized, has_b_frames, reordered;
} packet_indexer;

static int frames_held(enum AVCodecID id)
{
    for (size_t i = 0; i < FV_COUNT(codecs); i++)
        if (codecs[i].id == id)
            return codecs[i].frames_held;
    return 0;
}

/* An HEVC "non-reference" picture may still serve a higher temporal layer, which FFmpeg overlooks. */
static bool is_skippable(const AVCodecParameters *p)
{
    if (p->codec_id == AV_CODEC_ID_HEVC)
        return p->extradata_size > 22 && p->extradata[0] == 1 && (p->extradata[21] >> 3 & 7) == 1;
    return p->codec_id == AV_CODEC_ID_H264;
}

static fovea_status start_indexing(packet_indexer *x, fovea_error *err)
{
    fv_clip *clip = x->clip;
    const AVCodecParameters *p = x->demuxer.stream->codecpar;
    if (!frames_held(p->codec_id))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "video codec %s is not supported, only H.264, HEVC, VP8, VP9, AV1, MJPEG and MPEG-4",
                       p->codec_id ? avcodec_get_name(p->codec_id) : av_fourcc2str(p->codec_tag));
    clip->decoder = avcodec_find_decoder(p->codec_id);
    if (!clip->decoder)
        return fv_fail(err, FOVEA_UNSUPPORTED, "this build of FFmpeg cannot decode %s",
                       avcodec_get_name(p->codec_id));
    clip->orientation = fv_demuxer_orientation(&x->demuxer);
    clip->alpha = p->codec_id == AV_CODEC_ID_GIF;
    clip->seekable = p->codec_id != AV_CODEC_ID_GIF;
    clip->skippable = is_skippable(p);

    clip->parameters = avcodec_parameters_alloc();
    x->packet = av_packet_alloc();
    x->parsed = avcodec_alloc_context3(NULL);
    if (!clip->parameters || !x->packet || !x->parsed || avcodec_parameters_copy(clip->parameters, p) < 0 ||
        avcodec_parameters_to_context(x->parsed, p) < 0)
        return fv_fail_memory(err);
    x->parser = av_parser_init((int)p->codec_id);
    if (x->parser)
        x->parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
    return fv_video_check_limits(x->limits, p->width, p->height, 0, 0, err);
}

/* The stream's own headers overrule the container's. */
static void parse_headers(packet_indexer *x)
{
    uint8_t *data;
    int bytes;
    av_parser_parse2(x->parser, x->parsed, &data, &bytes, x->packet->data, x->packet->size, AV_NOPTS_VALUE,
                     AV_NOPTS_VALUE, -1);
    x->has_b_frames |= x->parser->pict_type == AV_PICTURE_TYPE_B;
    if (!x->sized && x->parser->width > 0 && x->parser->height > 0) {
        x->clip->parameters->width = x->parser->width;
        x->clip->parameters->height = x->parser->height;
        x->clip->parameters->format = x->parser->format;
        x->sized = true;
    } else if (!x->clip->parameters->width) { /* MPEG-4's parser tells only the context */
        x->clip->parameters->width = x->parsed->width;
        x->clip->parameters->height = x->parsed->height;
    }
}

/* Where timestamps show no reordering, only the headers tell of B-frames, and the first may come late. */
static bool needs_parsing(const packet_indexer *x)
{
    const enum AVCodecID id = x->clip->parameters->codec_id;
    const bool may_reorder = id == AV_CODEC_ID_H264 || id == AV_CODEC_ID_HEVC || id == AV_CODEC_ID_MPEG4;
    return x->clip->packet_count < PARSED_PACKETS || (may_reorder && !x->has_b_frames && !x->reordered);
}

static fovea_status make_room(packet_indexer *x, fovea_error *err)
{
    if (x->clip->packet_count < x->capacity)
        return FOVEA_OK;
    x->capacity += x->capacity / 4 + 256;
    fv_packet *packets = reallocarray(x->clip->packets, (size_t)x->capacity, sizeof *packets);
    if (!packets)
        return fv_fail_memory(err);
    x->clip->packets = packets;
    showing *showings = reallocarray(x->showings, (size_t)x->capacity, sizeof *showings);
    if (!showings)
        return fv_fail_memory(err);
    x->showings = showings;
    return FOVEA_OK;
}

static const uint8_t *find_in_file(const fv_demuxer *d, const AVPacket *packet)
{
    const size_t size = (size_t)packet->size, from = (size_t)packet->pos;
    if (packet->pos < 0 || size > d->bytes)
        return NULL;
    for (size_t at = from; at <= from + MAX_PACKET_HEADER && at <= d->bytes - size; at++)
        if (memcmp(d->file + at, packet->data, size) == 0)
            return d->file + at;
    return NULL;
}

static fovea_status store_packet(packet_indexer *x, fovea_error *err)
{
    const AVPacket *packet = x->packet;
    const bool new_parameters = av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL);
    fv_packet *stored = &x->clip->packets[x->clip->packet_count++];
    *stored = (fv_packet){
        .data = find_in_file(&x->demuxer, packet),
        .bytes = packet->size,
        .frame = FV_NOT_SHOWN,
        .key = packet->flags & AV_PKT_FLAG_KEY,
    };
    if (new_parameters)
        x->clip->seekable = false;
    if (new_parameters || !stored->data) {
        stored->kept = av_packet_clone(packet);
        if (!stored->kept)
            return fv_fail_memory(err);
        stored->data = stored->kept->data;
        x->kept_bytes += sizeof *packet + (size_t)packet->size + AV_INPUT_BUFFER_PADDING_SIZE;
    }
    return FOVEA_OK;
}

/* A packet is not shown if an edit list cuts it, if it is one of VP8's hidden references, or if it depends on
 * a GOP before the file's first. */
static bool is_shown(const packet_indexer *x, double time)
{
    const bool hidden = x->clip->parameters->codec_id == AV_CODEC_ID_VP8 && !(x->packet->data[0] & 0x10);
    return !hidden && !(x->packet->flags & AV_PKT_FLAG_DISCARD) && time >= x->first_time;
}

/* AVI has only decoding times; the others that libavformat offers for it are guesses. */
static int64_t timestamp(const packet_indexer *x)
{
    const bool guessed = strcmp(x->demuxer.format->iformat->name, "avi") == 0;
    return guessed || x->packet->pts == AV_NOPTS_VALUE ? x->packet->dts : x->packet->pts;
}

/* A copy that was cut at an open GOP has frames from before its start, for which Matroska has no time. */
static bool precedes_start(const packet_indexer *x)
{
    return x->clip->frame_count == 1 && x->packet->pts == AV_NOPTS_VALUE &&
           strncmp(x->demuxer.format->iformat->name, "matroska", 8) == 0;
}

static fovea_status add_packet(packet_indexer *x, fovea_error *err)
{
    fv_clip *clip = x->clip;
    const AVPacket *packet = x->packet;
    const bool early = precedes_start(x);
    if (packet->flags & AV_PKT_FLAG_CORRUPT || (!early && timestamp(x) == AV_NOPTS_VALUE))
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video is damaged or cut off after %d frames",
                       clip->frame_count);
    x->packet_bytes += (size_t)packet->size + 1;
    if (x->packet_bytes / 4 > x->demuxer.bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video's frames add up to far more than its %zu bytes",
                       x->demuxer.bytes);
    if (!packet->size || (!clip->packet_count && !(packet->flags & AV_PKT_FLAG_KEY)))
        return FOVEA_OK;

    const AVRational tick = x->demuxer.stream->time_base;
    const double time = early ? x->first_time - 1 : (double)timestamp(x) * tick.num / tick.den;
    if (!clip->packet_count)
        x->first_time = time;
    if (x->parser && needs_parsing(x))
        parse_headers(x);
    FV_TRY(fv_video_check_limits(x->limits, clip->parameters->width, clip->parameters->height,
                                 clip->packet_count + 1, time - x->first_time, err));
    FV_TRY(make_room(x, err));
    if (is_shown(x, time)) {
        x->reordered |= clip->frame_count && time < x->showings[clip->frame_count - 1].time;
        x->showings[clip->frame_count++] =
            (showing){time, (double)packet->duration * tick.num / tick.den, clip->packet_count};
    }
    return store_packet(x, err);
}

static fovea_status read_packets(packet_indexer *x, fovea_error *err)
{
    int result;
    while ((result = av_read_frame(x->demuxer.format, x->packet)) >= 0) {
        if (x->packet->stream_index == x->demuxer.stream->index)
            FV_TRY(add_packet(x, err));
        av_packet_unref(x->packet);
    }
    if (result != AVERROR_EOF)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video is damaged or cut off after %d frames: %s",
                       x->clip->frame_count, av_err2str(result));
    if (!x->clip->frame_count)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video stream has no frames in this file");
    if (x->clip->parameters->width < 1 || x->clip->parameters->height < 1)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video stream declares no size");
    return FOVEA_OK;
}

static int by_time(const void *left, const void *right)
{
    const showing *a = left, *b = right;
    return a->time < b->time ? -1 : a->time > b->time ? 1 : a->packet - b->packet;
}

static fovea_status number_frames(packet_indexer *x, fovea_error *err)
{
    fv_clip *clip = x->clip;
    const size_t count = (size_t)clip->frame_count;
    clip->packet_of = calloc(count, sizeof *clip->packet_of);
    clip->keyframes = calloc(count, sizeof *clip->keyframes);
    clip->times = calloc(count, sizeof *clip->times);
    if (!clip->packet_of || !clip->keyframes || !clip->times)
        return fv_fail_memory(err);
    clip->unordered = x->has_b_frames && !x->reordered;
    if (clip->unordered)
        clip->seekable = clip->skippable = false;

    qsort(x->showings, count, sizeof *x->showings, by_time);
    for (int frame = 0, keyframe = 0; frame < clip->frame_count; frame++) {
        fv_packet *packet = &clip->packets[x->showings[frame].packet];
        packet->frame = frame;
        if (packet->key && clip->seekable)
            keyframe = frame;
        clip->packet_of[frame] = x->showings[frame].packet;
        clip->keyframes[frame] = keyframe;
        clip->times[frame] = x->showings[frame].time - x->showings[0].time;
    }
    return FOVEA_OK;
}

/* Counts the samples, and a byte for each pixel for motion vectors and the like. An unknown format counts as
 * the deepest. */
static size_t decoded_frame_bytes(const fv_clip *clip)
{
    const AVCodecParameters *p = clip->parameters;
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(p->format);
    const size_t bits = format ? (size_t)av_get_padded_bits_per_pixel(format) : 48;
    return ((size_t)p->width + 128) * ((size_t)p->height + 128) * (bits + 8) / 8;
}

static void describe(const packet_indexer *x, fv_video_info *info)
{
    const fv_clip *clip = x->clip;
    const AVCodecParameters *p = clip->parameters;
    const AVRational rate = x->demuxer.stream->avg_frame_rate;
    const fv_pixels shape = {.width = p->width, .height = p->height, .orientation = clip->orientation};
    const int last = clip->frame_count - 1;
    *info = (fv_video_info){
        .codec = avcodec_get_name(p->codec_id),
        .width = fv_upright_width(&shape),
        .height = fv_upright_height(&shape),
        .frame_count = clip->frame_count,
        .fps = rate.den ? av_q2d(rate) : 0,
        .duration = clip->times[last] + x->showings[last].duration,
        .times = clip->times,
        .keyframes = clip->keyframes,
        .frame_bytes = (size_t)p->width * (size_t)p->height * (clip->alpha ? 4 : 3),
        .index_bytes = x->kept_bytes + (size_t)x->capacity * sizeof *clip->packets +
                       (size_t)clip->frame_count * (2 * sizeof(int) + sizeof(double)),
        .reader_bytes = (4 << 20) + (size_t)frames_held(p->codec_id) * decoded_frame_bytes(clip),
    };
}

/* Recorded video calls start small and grow, so some growth is allowed. But a small size in the header must
 * not admit huge frames. Decoders count their padding against this limit. */
static int64_t growth_limit(const AVCodecParameters *p, const fv_video_limits *limits)
{
    const int64_t padded = ((int64_t)p->width + 128) * ((int64_t)p->height + 128);
    const int64_t grown = FV_MAX(4 * padded, INT64_C(2048) * 1152);
    return FV_MAX(padded, FV_MIN(grown, limits->frame_pixels));
}

static fovea_status build_index(packet_indexer *x, const uint8_t *file, size_t bytes, fv_video_info *info,
                                fovea_error *err)
{
    FV_TRY(fv_demuxer_open(&x->demuxer, file, bytes, err));
    FV_TRY(start_indexing(x, err));
    FV_TRY(read_packets(x, err));
    FV_TRY(number_frames(x, err));
    x->clip->max_pixels = growth_limit(x->clip->parameters, x->limits);
    describe(x, info);
    return FOVEA_OK;
}

/* FFmpeg's log would let a payload write to standard error. Its level is the whole process's. */
static void silence_ffmpeg(void)
{
    av_log_set_level(AV_LOG_QUIET);
}

fovea_status fv_clip_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, void **clip,
                          fv_video_info *info, fovea_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_ffmpeg);
    *clip = calloc(1, sizeof(fv_clip));
    if (!*clip)
        return fv_fail_memory(err);
    packet_indexer x = {.clip = *clip, .limits = limits};
    const fovea_status status = build_index(&x, file, bytes, info, err);
    free(x.showings);
    av_parser_close(x.parser);
    avcodec_free_context(&x.parsed);
    av_packet_free(&x.packet);
    fv_demuxer_close(&x.demuxer);
    return status;
}

void fv_clip_close(void *clip)
{
    fv_clip *c = clip;
    for (int i = 0; i < c->packet_count; i++)
        av_packet_free(&c->packets[i].kept);
    avcodec_parameters_free(&c->parameters);
    free(c->packets);
    free(c->packet_of);
    free(c->keyframes);
    free(c->times);
    free(c);
}
