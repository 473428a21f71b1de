#include "pipeline/media/ffmpeg/clip.h"

#include <libavutil/pixdesc.h>
#include <stdlib.h>

#include "pipeline/media/ffmpeg/orientation.h"
#include "pipeline/media/ffmpeg/scanner.h"
#include "pipeline/media/ffmpeg/timeline.h"
#include "pipeline/media/video_limits.h"

/* The limits bound the stretch that is asked for, and this the index: 4.8 hours at 60 frames a second. */
enum { INDEXED_FRAMES = 1 << 20 };

typedef struct packet_indexer {
    fv_clip *clip;
    const fv_video_limits *limits;
    const fv_codec_traits *codec;
    fv_demuxer demuxer;
    fv_scanner scanner;
    fv_packet_finder finder;
    fv_timeline timeline;
    int capacity;
    bool full, damaged;
} packet_indexer;

static fovea_status start_indexing(packet_indexer *x, fovea_error *err)
{
    fv_clip *clip = x->clip;
    const AVCodecParameters *p = x->demuxer.stream->codecpar;
    FV_TRY(fv_find_codec(p, &x->codec, &clip->decoder, err));
    clip->orientation = fv_stream_orientation(x->demuxer.stream);
    clip->alpha = p->codec_id == AV_CODEC_ID_GIF;
    clip->seekable = p->codec_id != AV_CODEC_ID_GIF;
    clip->salvage = x->limits->salvage;
    clip->parameters = avcodec_parameters_alloc();
    if (!clip->parameters || avcodec_parameters_copy(clip->parameters, p) < 0)
        return fv_fail_memory(err);
    FV_TRY(fv_video_check_size(x->limits, p->width, p->height, err));
    return fv_scanner_open(&x->scanner, &x->demuxer, x->codec, clip->parameters, err);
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
    fv_showing *showings = reallocarray(x->timeline.showings, (size_t)x->capacity, sizeof *showings);
    if (!showings)
        return fv_fail_memory(err);
    x->timeline.showings = showings;
    return FOVEA_OK;
}

static fovea_status add_picture(packet_indexer *x, const fv_coded_picture *picture, fovea_error *err)
{
    fv_clip *clip = x->clip;
    FV_TRY(fv_video_check_size(x->limits, clip->parameters->width, clip->parameters->height, err));
    FV_TRY(make_room(x, err));
    if (!picture->second_field)
        x->timeline.showings[x->timeline.count++] = (fv_showing){
            .time = picture->time,
            .duration = picture->duration,
            .rank = picture->order_count,
            .packet = clip->packet_count,
            .key = picture->key,
            .closed = picture->closed,
            .bidirectional = picture->bidirectional,
            .hidden = picture->hidden,
        };
    fv_packet *packet = &clip->packets[clip->packet_count++];
    *packet = (fv_packet){.frame = FV_NOT_SHOWN,
                          .key = picture->key,
                          .second_field = picture->second_field,
                          .damaged = picture->damaged};
    x->damaged |= picture->damaged;
    /* Where transport streams were joined, their packets' counters jump just as if some had been lost. */
    if (picture->key && !picture->second_field && packet > clip->packets && x->demuxer.container->unframed)
        packet[-1].damaged = false;
    if (av_packet_get_side_data(picture->packet, AV_PKT_DATA_NEW_EXTRADATA, NULL))
        clip->seekable = false;
    return fv_packet_store(&x->finder, picture->packet, x->demuxer.at, packet, err);
}

static fovea_status read_packets(packet_indexer *x, fovea_error *err)
{
    const int most = FV_MAX(x->limits->frames, INDEXED_FRAMES);
    for (;;) {
        fv_coded_picture picture;
        FV_TRY(fv_scan(&x->scanner, &picture, err));
        x->full = picture.packet && !picture.second_field && x->timeline.count == most;
        if (!picture.packet || x->full)
            return FOVEA_OK;
        FV_TRY(add_picture(x, &picture, err));
    }
}

static void note_cut(const packet_indexer *x, fovea_error *cut)
{
    const fv_demuxer *d = &x->demuxer;
    if (x->full)
        fv_error_set(cut, FOVEA_TOO_LARGE,
                     "the video has over %d frames, and no more are read unless max_video_frames is higher",
                     x->timeline.count);
    else if (d->declared_bytes > x->finder.file_bytes)
        fv_error_set(cut, FOVEA_BAD_MEDIA, "the video ends after %zu bytes of at least %" PRIu64,
                     x->finder.file_bytes, d->declared_bytes);
    else if (d->lost)
        fv_error_set(cut, FOVEA_BAD_MEDIA, "the video is damaged or cut off after %d frames",
                     x->timeline.count);
}

/* Some codecs have no parser that tells their size, or whether they use B-frames. Their decoders do, from the
 * parameters and the first packet's headers. */
static fovea_status ask_decoder(packet_indexer *x, fovea_error *err)
{
    AVCodecParameters *p = x->clip->parameters;
    const bool vc1 = p->codec_id == AV_CODEC_ID_WMV3 || p->codec_id == AV_CODEC_ID_VC1;
    if (p->width > 0 && p->height > 0 && !vc1)
        return FOVEA_OK;
    AVCodecContext *decoder = avcodec_alloc_context3(x->clip->decoder);
    AVPacket *packet = av_packet_alloc();
    const bool ready = decoder && packet && avcodec_parameters_to_context(decoder, p) >= 0 &&
                       fv_packet_load(x->clip->packets, packet) >= 0;
    if (ready) {
        decoder->thread_count = 1;
        decoder->max_pixels = x->limits->frame_pixels;
        decoder->skip_frame = AVDISCARD_ALL;
        if (avcodec_open2(decoder, x->clip->decoder, NULL) >= 0 && !vc1)
            avcodec_send_packet(decoder, packet);
        x->timeline.may_reorder = vc1 && decoder->has_b_frames;
        p->width = decoder->width;
        p->height = decoder->height;
    }
    av_packet_free(&packet);
    avcodec_free_context(&decoder);
    if (!ready)
        return fv_fail_memory(err);
    if (p->width < 1 || p->height < 1)
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "the video stream declares no size, or one over max_source_pixels");
    return fv_video_check_size(x->limits, p->width, p->height, err);
}

/* An HEVC "non-reference" picture may still serve a higher temporal layer, which FFmpeg overlooks. */
static bool is_skippable(const packet_indexer *x)
{
    const AVCodecParameters *p = x->clip->parameters;
    if (p->codec_id != AV_CODEC_ID_HEVC)
        return x->codec->ordering != FV_ORDER_AS_CODED && !x->timeline.unordered;
    if (x->demuxer.container->unframed)
        return !x->scanner.layered;
    return p->extradata_size > 22 && p->extradata[0] == 1 && (p->extradata[21] >> 3 & 7) == 1;
}

static fovea_status lay_out(packet_indexer *x, fovea_error *err)
{
    const fv_container_traits *container = x->demuxer.container;
    fv_timeline *t = &x->timeline;
    /* Pictures that the parser has cut apart have one frame each, and a type. */
    const bool typed = container->unframed && x->codec->ordering == FV_ORDER_BY_DECODING;
    t->ordering = typed ? FV_ORDER_BY_TYPE : x->codec->ordering;
    t->streamed = container->streamed;
    t->jumps = container->unframed;
    t->fps = fv_scanner_rate(&x->scanner);
    return fv_lay_out(t, err);
}

static fovea_status number_frames(packet_indexer *x, fovea_error *err)
{
    fv_clip *clip = x->clip;
    const fv_timeline *t = &x->timeline;
    fv_packet *fitted = reallocarray(clip->packets, (size_t)clip->packet_count, sizeof *fitted);
    clip->packets = fitted ? fitted : clip->packets;
    clip->frame_count = t->shown;
    clip->packet_of = calloc((size_t)t->shown, sizeof *clip->packet_of);
    clip->keyframes = calloc((size_t)t->shown, sizeof *clip->keyframes);
    clip->times = calloc((size_t)t->shown, sizeof *clip->times);
    if (!clip->packet_of || !clip->keyframes || !clip->times)
        return fv_fail_memory(err);
    clip->unordered = t->unordered;
    clip->seekable &= !t->unordered;
    clip->skippable = is_skippable(x);
    clip->unsealed = x->demuxer.container->unframed && x->codec->id == AV_CODEC_ID_HEVC;

    for (int frame = 0, keyframe = 0; frame < t->shown; frame++) {
        const fv_showing *s = &t->showings[frame];
        clip->packets[s->packet].frame = frame;
        if (s->key && clip->seekable)
            keyframe = frame;
        clip->packet_of[frame] = s->packet;
        clip->keyframes[frame] = keyframe;
        clip->times[frame] = s->time - t->showings[0].time;
    }
    for (const fv_showing *s = t->showings + t->shown; s < t->showings + t->count; s++)
        clip->packets[s->packet].frame = s->orphan ? FV_ORPHAN : FV_NOT_SHOWN;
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
    const fv_pixels shape = {.width = p->width, .height = p->height, .orientation = clip->orientation};
    const int last = clip->frame_count - 1;
    *info = (fv_video_info){
        .codec = avcodec_get_name(p->codec_id),
        .width = fv_upright_width(&shape),
        .height = fv_upright_height(&shape),
        .frame_count = clip->frame_count,
        .fps = x->timeline.fps,
        .duration = clip->times[last] + x->timeline.showings[last].duration,
        .whole_frames = x->timeline.whole,
        .times = clip->times,
        .keyframes = clip->keyframes,
        .frame_bytes = (size_t)p->width * (size_t)p->height * (clip->alpha ? 4 : 3),
        .index_bytes = x->finder.held_bytes + (size_t)clip->packet_count * sizeof *clip->packets +
                       (size_t)clip->frame_count * (2 * sizeof(int) + sizeof(double)),
        .reader_bytes = (4 << 20) + (size_t)x->codec->frames_held * decoded_frame_bytes(clip),
    };
    note_cut(x, &info->cut);
    info->has_gaps = x->demuxer.container->streamed || x->damaged || info->cut.status != FOVEA_OK;
}

/* Recorded video calls start small and grow, so some growth is allowed. But a small size in the header must
 * not admit huge frames. Decoders count their padding against this limit. */
static int64_t growth_limit(const AVCodecParameters *p, const fv_video_limits *limits)
{
    const int64_t padded = ((int64_t)p->width + 128) * ((int64_t)p->height + 128);
    const int64_t grown = FV_MAX(4 * padded, INT64_C(2048) * 1152);
    return FV_MAX(padded, FV_MIN(grown, limits->frame_pixels));
}

/* Sampling has checked the frames that are shown, but hidden ones take as long. A frame may be two packets.
 */
static int64_t run_limit(const AVCodecParameters *p, const fv_video_limits *limits)
{
    return 2 * FV_MIN(limits->total_pixels / p->width / p->height, INT_MAX) + 32;
}

static fovea_status refuse_empty(const packet_indexer *x, fovea_error *err)
{
    fovea_error cut = {0};
    note_cut(x, &cut);
    if (cut.status != FOVEA_OK)
        return fv_fail(err, cut.status, "%s, before its first frame", cut.message);
    return fv_fail(err, FOVEA_BAD_MEDIA, "the video stream has no frames in this file, or no keyframe");
}

static fovea_status build_index(packet_indexer *x, fv_video_info *info, fovea_error *err)
{
    FV_TRY(fv_demuxer_open(&x->demuxer, x->finder.file, x->finder.file_bytes, err));
    FV_TRY(start_indexing(x, err));
    FV_TRY(read_packets(x, err));
    if (!x->timeline.count)
        return refuse_empty(x, err);
    FV_TRY(ask_decoder(x, err));
    FV_TRY(lay_out(x, err));
    if (!x->timeline.shown)
        return refuse_empty(x, err);
    FV_TRY(number_frames(x, err));
    x->clip->max_pixels = growth_limit(x->clip->parameters, x->limits);
    x->clip->max_run = run_limit(x->clip->parameters, x->limits);
    describe(x, info);
    return FOVEA_OK;
}

fovea_status fv_clip_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, void **clip,
                          fv_video_info *info, fovea_error *err)
{
    *clip = calloc(1, sizeof(fv_clip));
    if (!*clip)
        return fv_fail_memory(err);
    packet_indexer x = {.clip = *clip, .limits = limits, .finder = {.file = file, .file_bytes = bytes}};
    const fovea_status status = build_index(&x, info, err);
    free(x.timeline.showings);
    fv_packet_finder_release(&x.finder);
    fv_scanner_close(&x.scanner);
    fv_demuxer_close(&x.demuxer);
    return status;
}

void fv_clip_close(void *clip)
{
    fv_clip *c = clip;
    for (int i = 0; i < c->packet_count; i++)
        fv_packet_release(&c->packets[i]);
    avcodec_parameters_free(&c->parameters);
    free(c->packets);
    free(c->packet_of);
    free(c->keyframes);
    free(c->times);
    free(c);
}
