#include "pipeline/media/ffmpeg/scanner.h"

#include <libavcodec/version.h>
#include <math.h>

#include "pipeline/media/ffmpeg/prologue.h"

enum {
    PARSED_PACKETS = 32, /* enough to learn the coded size */
    MAX_SETS_BYTES = 1 << 16,
};

fovea_status fv_scanner_open(fv_scanner *s, fv_demuxer *demuxer, const fv_codec_traits *codec,
                             AVCodecParameters *parameters, fovea_error *err)
{
    *s = (fv_scanner){
        .demuxer = demuxer,
        .codec = codec,
        .parameters = parameters,
        .parser = av_parser_init((int)codec->id),
        .parsed = avcodec_alloc_context3(NULL),
        .framer = {.picture = av_packet_alloc(), .taken = INT_MAX},
        .stamp = AV_NOPTS_VALUE,
    };
    if (!s->parsed || !s->framer.picture || avcodec_parameters_to_context(s->parsed, parameters) < 0)
        return fv_fail_memory(err);
    if (!s->parser && demuxer->container->unframed)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s is not supported in %s", avcodec_get_name(codec->id),
                       demuxer->container->name);
    if (s->parser && !demuxer->container->unframed)
        s->parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
#if LIBAVCODEC_VERSION_INT < AV_VERSION_INT(60, 12, 100)
    if (codec->id == AV_CODEC_ID_H264) /* the parser would give the rate of fields */
        s->parsed->ticks_per_frame = 2;
#endif
    return FOVEA_OK;
}

void fv_scanner_close(fv_scanner *s)
{
    av_parser_close(s->parser);
    avcodec_free_context(&s->parsed);
    av_packet_free(&s->framer.picture);
    av_freep(&s->sets);
}

double fv_scanner_rate(const fv_scanner *s)
{
    const AVRational rate =
        s->demuxer->container->unframed ? s->parsed->framerate : s->demuxer->stream->avg_frame_rate;
    return rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
}

/* ---- Containers without frames ---- */

static int refill(fv_framer *f, fv_demuxer *d)
{
    const int result = fv_demuxer_next(d);
    f->ended = result == AVERROR_EOF;
    f->taken = 0;
    if (result < 0)
        return f->ended ? 0 : result;
    const bool corrupt = d->packet->flags & AV_PKT_FLAG_CORRUPT;
    if (corrupt || d->lost) {
        f->damage_begin = f->damage_end > f->framed ? f->damage_begin : f->read - d->lost;
        f->damage_end = f->read + (corrupt ? d->packet->size : 0);
        d->lost = false;
    }
    f->read += d->packet->size;
    return 0;
}

/* libavformat could do this, but it tells neither the order counts nor which picture the damage is in. */
static int frame_next(fv_scanner *s)
{
    fv_framer *f = &s->framer;
    const AVPacket *in = s->demuxer->packet;
    AVPacket *out = f->picture;
    do {
        while (!f->ended && f->taken >= in->size) {
            const int result = refill(f, s->demuxer);
            if (result < 0)
                return result;
        }
        const bool fresh = !f->taken;
        const int left = f->ended ? 0 : in->size - f->taken;
        f->taken +=
            av_parser_parse2(s->parser, s->parsed, &out->data, &out->size, left ? in->data + f->taken : NULL,
                             left, fresh ? in->pts : AV_NOPTS_VALUE, fresh ? in->dts : AV_NOPTS_VALUE, -1);
    } while (!out->size && !f->ended);
    if (!out->size)
        return AVERROR_EOF;

    const bool key =
        s->parser->key_frame < 0 ? s->parser->pict_type == AV_PICTURE_TYPE_I : s->parser->key_frame;
    const bool damaged = f->framed < f->damage_end && f->framed + out->size > f->damage_begin;
    out->flags = (key ? AV_PKT_FLAG_KEY : 0) | (damaged ? AV_PKT_FLAG_CORRUPT : 0);
    out->pts = s->parser->pts;
    out->dts = AV_NOPTS_VALUE;
    f->framed += out->size;
    return 0;
}

/* Some streams send their parameter sets once, or seldom. Decoding can start at a keyframe without them only
 * while the first ones hold, which the decoder is then given beforehand. */
static fovea_status follow_sets(fv_scanner *s, const fv_prologue *p, fv_coded_picture *picture,
                                fovea_error *err)
{
    if (p->has_sets && s->count) {
        s->sets_change = true;
    } else if (p->has_sets && p->bytes <= MAX_SETS_BYTES) {
        av_free(s->sets);
        if (!(s->sets = av_mallocz((size_t)p->bytes + AV_INPUT_BUFFER_PADDING_SIZE)))
            return fv_fail_memory(err);
        s->sets_bytes = p->bytes;
        memcpy(s->sets, picture->packet->data, (size_t)p->bytes);
    } else if (picture->key && !p->has_sets) {
        if (s->sets && !s->parameters->extradata) {
            FFSWAP(uint8_t *, s->parameters->extradata, s->sets);
            s->parameters->extradata_size = s->sets_bytes;
        }
        picture->key = s->parameters->extradata && !s->sets_change;
    }
    return FOVEA_OK;
}

/* Leaves picture->packet null if what the parser gave is of no use. */
static fovea_status describe_framed(fv_scanner *s, fv_coded_picture *picture, fovea_error *err)
{
    const AVPacket *packet = s->framer.picture;
    const fv_prologue p = fv_read_prologue(s->parameters, packet);
    const bool readable = s->codec->id != AV_CODEC_ID_H264 || s->parser->picture_structure;
    const bool sized = s->parser->width > 0 || s->parsed->width > 0;
    *picture = (fv_coded_picture){
        .packet = packet,
        .key = packet->flags & AV_PKT_FLAG_KEY && p.has_picture && sized,
        .closed = p.closed,
        .damaged = packet->flags & AV_PKT_FLAG_CORRUPT,
    };
    s->layered |= p.layered;
    s->recovery = s->count ? s->recovery : p.recovery;
    picture->hidden = s->count < s->recovery;
    FV_TRY(follow_sets(s, &p, picture, err));
    if (!p.has_picture || !readable) {
        s->dropped |= p.has_picture || picture->damaged;
        picture->packet = NULL;
    }
    return FOVEA_OK;
}

/* ---- Containers with frames ---- */

/* Where timestamps show no reordering, only the headers tell of B-frames, and the first may come late. So may
 * H.264's first field. */
static bool needs_parsing(const fv_scanner *s)
{
    return s->count < PARSED_PACKETS || s->codec->id == AV_CODEC_ID_H264 ||
           (s->codec->ordering != FV_ORDER_AS_CODED && !s->reordered);
}

static int64_t stamp_of(const fv_scanner *s, const AVPacket *packet)
{
    const bool coded = s->demuxer->container->coded_time && packet->dts != AV_NOPTS_VALUE;
    return coded || packet->pts == AV_NOPTS_VALUE ? packet->dts : packet->pts;
}

/* A copy that was cut at an open GOP has frames from before its start, for which Matroska has no time. */
static bool precedes_start(const fv_scanner *s, const AVPacket *packet)
{
    return s->count && packet->pts == AV_NOPTS_VALUE &&
           strcmp(s->demuxer->container->demuxer, "matroska") == 0;
}

/* Leaves picture->packet null if the demuxer's packet is of no use. */
static void describe_packet(fv_scanner *s, fv_coded_picture *picture)
{
    const AVPacket *packet = s->demuxer->packet;
    const bool untimed = stamp_of(s, packet) == AV_NOPTS_VALUE && !precedes_start(s, packet);
    const bool broken = packet->flags & AV_PKT_FLAG_CORRUPT || (untimed && !s->demuxer->container->streamed);
    s->demuxer->lost |= broken;
    *picture = (fv_coded_picture){0};
    if (broken || !packet->size)
        return;
    const bool only_a_reference = s->codec->id == AV_CODEC_ID_VP8 && !(packet->data[0] & 0x10);
    picture->packet = packet;
    picture->key = packet->flags & AV_PKT_FLAG_KEY;
    picture->closed = picture->key && fv_read_prologue(s->parameters, packet).closed;
    picture->hidden = only_a_reference || packet->flags & AV_PKT_FLAG_DISCARD || precedes_start(s, packet);
    if (s->parser && (s->count || picture->key) && needs_parsing(s)) {
        uint8_t *data;
        int bytes;
        av_parser_parse2(s->parser, s->parsed, &data, &bytes, packet->data, packet->size, AV_NOPTS_VALUE,
                         AV_NOPTS_VALUE, -1);
    }
}

/* ---- Both ---- */

static double seconds(const fv_scanner *s, int64_t ticks)
{
    const AVRational tick = s->demuxer->stream->time_base;
    return (double)ticks * tick.num / tick.den;
}

/* A clock of few bits wraps around, so a stamp stands for the nearest time that has those bits. */
static void read_time(fv_scanner *s, fv_coded_picture *picture)
{
    int64_t stamp = stamp_of(s, picture->packet);
    const bool early = precedes_start(s, picture->packet);
    picture->duration = seconds(s, picture->packet->duration);
    picture->time = early ? -INFINITY : NAN;
    if (early || stamp == AV_NOPTS_VALUE)
        return;
    const int bits = s->demuxer->stream->pts_wrap_bits;
    if (s->demuxer->container->streamed && bits <= 33 && s->stamp != AV_NOPTS_VALUE) {
        const uint64_t step = ((uint64_t)stamp - (uint64_t)s->stamp) << (64 - bits);
        stamp = (int64_t)((uint64_t)s->stamp + (uint64_t)((int64_t)step >> (64 - bits)));
    }
    s->reordered |= stamp < s->stamp;
    s->stamp = stamp;
    picture->time = seconds(s, stamp);
}

/* The stream's own headers overrule the container's. */
static void read_size(fv_scanner *s)
{
    AVCodecParameters *p = s->parameters;
    if (!s->sized && s->parser->width > 0 && s->parser->height > 0) {
        p->width = s->parser->width;
        p->height = s->parser->height;
        p->format = s->parser->format;
        s->sized = true;
    } else if (!p->width) { /* MPEG-4's parser tells only the context */
        p->width = s->parsed->width;
        p->height = s->parsed->height;
    }
}

/* Camcorders and broadcasters code H.264's two fields as two pictures. A new keyframe ends any confusion that
 * a lost field has caused. */
static void pair_fields(fv_scanner *s, fv_coded_picture *picture)
{
    const int structure = (int)s->parser->picture_structure;
    const bool field =
        structure == AV_PICTURE_STRUCTURE_TOP_FIELD || structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD;
    picture->second_field =
        field && s->first_field && structure != s->first_field && (!picture->key || s->after_key);
    s->first_field = field && !picture->second_field ? structure : 0;
    s->after_key = picture->key;
}

/* DivX and Xvid may pack a B-frame behind another frame, where the parser does not look. */
static bool is_packed(const AVPacket *packet)
{
    const uint8_t *first = memmem(packet->data, (size_t)packet->size, "\0\0\1\xB6", 4);
    return first && memmem(first + 1, (size_t)(packet->data + packet->size - first - 1), "\0\0\1\xB6", 4);
}

/* Before FFmpeg 5.1, H.264's parser does not tell the rate that a stream declares, and a raw stream has no
 * other clock. So the first keyframe is decoded, unless it is larger than 8K. */
static void decode_for_rate(fv_scanner *s, const AVPacket *keyframe)
{
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    if (!decoder)
        return;
    decoder->max_pixels = (int64_t)8192 * 4320;
    if (avcodec_open2(decoder, NULL, NULL) == 0) {
        avcodec_send_packet(decoder, keyframe); /* damage after the headers is found later */
        s->parsed->framerate = decoder->framerate;
    }
    avcodec_free_context(&decoder);
}

static void read_headers(fv_scanner *s, fv_coded_picture *picture)
{
    read_size(s);
    picture->bidirectional = s->parser->pict_type == AV_PICTURE_TYPE_B;
    picture->bidirectional |=
        s->codec->id == AV_CODEC_ID_MPEG4 && !s->reordered && is_packed(picture->packet);
    picture->order_count = s->parser->output_picture_number;
    if (s->codec->id == AV_CODEC_ID_H264)
        pair_fields(s, picture);
    if (avcodec_version() < AV_VERSION_INT(59, 37, 100) && !s->count &&
        strcmp(s->demuxer->container->demuxer, "h264") == 0)
        decode_for_rate(s, picture->packet);
}

/* A file whose packets overlap would cost far more to read than its size suggests. */
static fovea_status count_bytes(fv_scanner *s, fovea_error *err)
{
    s->packet_bytes += (size_t)s->demuxer->packet->size + 1;
    if (s->packet_bytes / 4 > s->demuxer->bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video's frames add up to far more than its %zu bytes",
                       s->demuxer->bytes);
    return FOVEA_OK;
}

fovea_status fv_scan(fv_scanner *s, fv_coded_picture *picture, fovea_error *err)
{
    const bool unframed = s->demuxer->container->unframed;
    do {
        const int result = unframed ? frame_next(s) : fv_demuxer_next(s->demuxer);
        if (result < 0) {
            picture->packet = NULL;
            return result == AVERROR_EOF ? FOVEA_OK : fv_fail_memory(err);
        }
        FV_TRY(unframed ? describe_framed(s, picture, err) : count_bytes(s, err));
        if (!unframed)
            describe_packet(s, picture);
    } while (!picture->packet || (!s->count && !picture->key));

    picture->damaged |= (s->dropped || s->demuxer->lost) && !picture->key;
    s->dropped = s->demuxer->lost = false;
    if (s->parser)
        read_headers(s, picture);
    read_time(s, picture);
    s->count++;
    return FOVEA_OK;
}
