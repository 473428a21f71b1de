#include "pipeline/media/ffmpeg/demuxer.h"

#include <libavcodec/avcodec.h>
#include <pthread.h>

#include "pipeline/media/ffmpeg/claims.h"
#include "pipeline/media/kind.h"

enum {
    IO_BUFFER_BYTES = 4096,  /* small, so that packets bypass it */
    SURVEY_BYTES = 16 << 20, /* in which each of a broadcast's channels should have a keyframe */
    ANY_STREAM = -1,
};

/* Ubuntu 22.04, and so JetPack 6, has FFmpeg 4.4. */
#if LIBAVFORMAT_VERSION_MAJOR < 59
static const AVIndexEntry *last_index_entry(AVStream *s)
{
    return s->nb_index_entries ? &s->index_entries[s->nb_index_entries - 1] : NULL;
}
#else
static const AVIndexEntry *last_index_entry(AVStream *s)
{
    return avformat_index_get_entry(s, avformat_index_get_entries_count(s) - 1);
}
#endif

/* Naming the demuxer keeps FFmpeg from probing, so playlists and the like are never parsed. */
static const fv_container_traits containers[] = {
    [FV_CONTAINER_NONE] = {"gif", .name = "GIF"},
    [FV_CONTAINER_MP4] = {"mov", .name = "MP4 or MOV"},
    [FV_CONTAINER_MATROSKA] = {"matroska", "MKV or WebM", .resyncs = true},
    [FV_CONTAINER_AVI] = {"avi", "AVI", .coded_time = true},
    [FV_CONTAINER_FLV] = {"flv", "FLV", .streamed = true, .resyncs = true},
    [FV_CONTAINER_ASF] = {"asf", "ASF or WMV", .streamed = true, .coded_time = true, .resyncs = true},
    [FV_CONTAINER_TS] = {"mpegts", "MPEG-TS", .streamed = true, .unframed = true},
    [FV_CONTAINER_PS] = {"mpeg", "MPEG-PS", .streamed = true, .unframed = true},
    [FV_CONTAINER_RAW_H264] = {"h264", "raw H.264", .streamed = true, .unframed = true},
    [FV_CONTAINER_RAW_HEVC] = {"hevc", "raw HEVC", .streamed = true, .unframed = true},
    [FV_CONTAINER_RAW_MPEG2] = {"mpegvideo", "raw MPEG-2", .streamed = true, .unframed = true},
};

static int on_read(void *opaque, uint8_t *out, int wanted)
{
    fv_demuxer *d = opaque;
    if (d->at >= d->bytes)
        return AVERROR_EOF;
    const size_t count = FV_MIN((size_t)wanted, d->bytes - d->at);
    memcpy(out, d->file + d->at, count);
    d->at += count;
    return (int)count;
}

/* libavformat makes every seek absolute. */
static int64_t on_seek(void *opaque, int64_t offset, int whence)
{
    fv_demuxer *d = opaque;
    if (whence == AVSEEK_SIZE)
        return (int64_t)d->bytes;
    if (whence != SEEK_SET || offset < 0)
        return AVERROR(EINVAL);
    d->at = (size_t)offset;
    return offset;
}

static int refuse_to_open(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                          AVDictionary **options)
{
    (void)format, (void)io, (void)url, (void)flags, (void)options;
    return AVERROR(EPERM);
}

/* Several demuxers skip damage, and say so only in the log. */
static void on_log(void *source, int level, const char *format, va_list arguments)
{
    const AVFormatContext *context = source;
    if (!source || context->av_class != avformat_get_class() || context->io_open != refuse_to_open)
        av_log_default_callback(source, level, format, arguments);
    else if (level <= AV_LOG_ERROR)
        ((fv_demuxer *)context->opaque)->complained = true;
}

/* FFmpeg's log would let a payload write to standard error. These settings are the whole process's. */
static void take_over_log(void)
{
    av_log_set_level(AV_LOG_QUIET);
    av_log_set_callback(on_log);
}

static fovea_status allocate(fv_demuxer *d, fovea_error *err)
{
    uint8_t *buffer = av_malloc(IO_BUFFER_BYTES);
    d->io = buffer ? avio_alloc_context(buffer, IO_BUFFER_BYTES, 0, d, on_read, NULL, on_seek) : NULL;
    if (!d->io) {
        av_free(buffer);
        return fv_fail_memory(err);
    }
    d->format = avformat_alloc_context();
    if (!d->format)
        return fv_fail_memory(err);
    d->format->opaque = d;
    d->format->pb = d->io;
    d->format->io_open = refuse_to_open;
    d->format->protocol_whitelist = av_strdup("none");
    return d->format->protocol_whitelist ? FOVEA_OK : fv_fail_memory(err);
}

static fovea_status read_headers(fv_demuxer *d, int flags, fovea_error *err)
{
    const char *name = d->container->name;
    /* FFmpeg 4.4 takes it without `const`. */
    AVInputFormat *demuxer = (AVInputFormat *)av_find_input_format(d->container->demuxer);
    if (!demuxer)
        return fv_fail(err, FOVEA_UNSUPPORTED, "this build of FFmpeg cannot read %s", name);
    FV_TRY(allocate(d, err));
    d->format->flags |= flags;
    const int result = avformat_open_input(&d->format, "", demuxer, NULL);
    if (result < 0)
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "the headers of this %s file of %zu bytes are damaged or cut off: %s", name, d->bytes,
                       av_err2str(result));
    return FOVEA_OK;
}

static void close_input(fv_demuxer *d)
{
    avformat_close_input(&d->format);
    if (d->io)
        av_freep(&d->io->buffer); /* not always the one that it was given */
    avio_context_free(&d->io);
    d->at = 0;
}

/* Reads a packet of any stream. After an error a demuxer looks for the next good one, so this goes on for as
 * long as the demuxer does. */
static int read_packet(fv_demuxer *d)
{
    av_packet_unref(d->packet);
    for (int64_t failed_at = -1;; failed_at = avio_tell(d->io)) {
        const int result = av_read_frame(d->format, d->packet);
        if (result >= 0 || result == AVERROR_EOF || result == AVERROR(ENOMEM))
            return result;
        d->lost |= result != AVERROR(EAGAIN);
        if (avio_tell(d->io) <= failed_at)
            return AVERROR_EOF;
    }
}

static bool is_video(const AVStream *s)
{
    return s->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && !(s->disposition & AV_DISPOSITION_ATTACHED_PIC);
}

static int64_t pixels_of(const AVStream *s)
{
    const AVCodecParserContext *parser = av_stream_get_parser(s);
    const int64_t pixels =
        parser ? (int64_t)parser->width * parser->height : (int64_t)s->codecpar->width * s->codecpar->height;
    return FV_MIN(pixels, INT32_MAX);
}

/* Ranks streams as the ffmpeg program does: default streams first, and then by size. */
static int64_t merit(const AVStream *s)
{
    return pixels_of(s) + (s->disposition & AV_DISPOSITION_DEFAULT ? INT64_C(1) << 32 : 0);
}

typedef struct stream_census {
    AVStream *best;
    int videos, sized;
    bool audio;
} stream_census;

static stream_census take_census(const AVFormatContext *format)
{
    stream_census c = {0};
    for (unsigned i = 0; i < format->nb_streams; i++) {
        AVStream *s = format->streams[i];
        c.audio |= s->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
        if (!is_video(s))
            continue;
        c.videos++;
        c.sized += pixels_of(s) > 0;
        if (!c.best || merit(s) > merit(c.best))
            c.best = s;
    }
    return c;
}

/* A transport stream lists its videos without their sizes, so this reads on until FFmpeg's parsers know them.
 * It returns the best one's id, and leaves the demuxer fit only to be closed. */
static int survey(fv_demuxer *d)
{
    stream_census c = take_census(d->format);
    while (c.sized < c.videos && d->at < SURVEY_BYTES && read_packet(d) >= 0)
        c = take_census(d->format);
    return c.sized ? c.best->id : ANY_STREAM;
}

/* Takes the stream with this id, or the first video that has a packet. */
static void await_stream(fv_demuxer *d, int id)
{
    while (!d->stream && read_packet(d) >= 0) {
        AVStream *s = d->format->streams[d->packet->stream_index];
        if (is_video(s) && (id == ANY_STREAM || s->id == id))
            d->stream = s;
    }
    d->ahead = true;
}

static fovea_status find_video(fv_demuxer *d, fovea_error *err)
{
    /* libavformat's guesses at these containers' times are poor unless it has decoded some frames. */
    const bool plain = d->container->unframed || (d->container->streamed && d->container->coded_time);
    const int flags = plain ? AVFMT_FLAG_NOFILLIN | AVFMT_FLAG_NOPARSE : 0;
    FV_TRY(read_headers(d, flags, err));
    const stream_census listed = take_census(d->format);
    int id = ANY_STREAM;
    if (d->container->unframed && listed.videos > 1) {
        d->format->flags &= ~flags;
        id = survey(d);
        close_input(d);
        FV_TRY(read_headers(d, flags, err));
    }
    if (!d->container->unframed)
        d->stream = listed.best;
    if (!d->stream && d->container->streamed)
        await_stream(d, id);
    if (d->stream)
        return FOVEA_OK;
    const stream_census found = take_census(d->format);
    if (found.videos)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video stream has no frames in this file");
    return fv_fail(err, FOVEA_BAD_MEDIA, "the file has %sno video stream",
                   found.audio ? FV_SAYS_ONLY_AUDIO : "");
}

fovea_status fv_demuxer_open(fv_demuxer *d, const uint8_t *file, size_t bytes, fovea_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_over_log);
    const fv_container container = fv_recognise_container(file, bytes);
    *d = (fv_demuxer){
        .file = file,
        .bytes = container == FV_CONTAINER_MP4 ? fv_mp4_usable_bytes(file, bytes) : bytes,
        .container = &containers[container],
        .declared_bytes = fv_declared_bytes(file, bytes, container),
        .packet = av_packet_alloc(),
    };
    if (!d->packet)
        return fv_fail_memory(err);
    if (container == FV_CONTAINER_MP4)
        FV_TRY(fv_check_mp4(file, bytes, err));
    FV_TRY(find_video(d, err));
    for (unsigned i = 0; i < d->format->nb_streams; i++)
        d->format->streams[i]->discard =
            d->format->streams[i] == d->stream ? AVDISCARD_DEFAULT : AVDISCARD_ALL;

    const AVIndexEntry *last = last_index_entry(d->stream);
    if (last && container == FV_CONTAINER_MP4)
        d->declared_bytes = FV_MAX(d->declared_bytes, (uint64_t)last->pos + (uint64_t)last->size);
    return FOVEA_OK;
}

void fv_demuxer_close(fv_demuxer *d)
{
    av_packet_free(&d->packet);
    close_input(d);
}

static bool skipped_damage(fv_demuxer *d)
{
    if (d->container != &containers[FV_CONTAINER_PS])
        return d->container->resyncs && d->complained;
    const int64_t from = d->position, to = d->position = d->packet->pos;
    return from > 0 && to > from && !fv_ps_leads_to(d->file, d->bytes, (size_t)from, (size_t)to);
}

int fv_demuxer_next(fv_demuxer *d)
{
    d->complained = false;
    int result = d->ahead ? 0 : read_packet(d);
    d->ahead = false;
    for (; result >= 0 && d->packet->stream_index != d->stream->index; result = read_packet(d))
        d->format->streams[d->packet->stream_index]->discard = AVDISCARD_ALL;
    /* The ASF demuxer shortens a packet that the file's end cuts, and does not flag it. */
    if (result >= 0 && d->container == &containers[FV_CONTAINER_ASF] && d->io->eof_reached)
        d->packet->flags |= AV_PKT_FLAG_CORRUPT;
    d->lost |= result >= 0 && skipped_damage(d);
    return result;
}
