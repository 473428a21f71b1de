#include "pipeline/media/ffmpeg/demuxer.h"

#include <libavcodec/version.h>

#include "pipeline/media/ffmpeg/claims.h"

enum { IO_BUFFER_BYTES = 4096 }; /* small, so that packets bypass it */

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

/* Ranks streams as the ffmpeg program does: default streams first, and then by size. */
static int64_t merit(const AVStream *s)
{
    const int64_t pixels = FV_MIN((int64_t)s->codecpar->width * s->codecpar->height, INT32_MAX);
    return pixels + (s->disposition & AV_DISPOSITION_DEFAULT ? INT64_C(1) << 32 : 0);
}

static fovea_status choose_stream(fv_demuxer *d, fovea_error *err)
{
    bool audio = false;
    for (unsigned i = 0; i < d->format->nb_streams; i++) {
        AVStream *s = d->format->streams[i];
        s->discard = AVDISCARD_ALL;
        audio |= s->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
        if (s->codecpar->codec_type != AVMEDIA_TYPE_VIDEO || s->disposition & AV_DISPOSITION_ATTACHED_PIC)
            continue;
        if (!d->stream || merit(s) > merit(d->stream))
            d->stream = s;
    }
    if (!d->stream)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file has %sno video stream", audio ? "audio but " : "");
    d->stream->discard = AVDISCARD_DEFAULT;
    return FOVEA_OK;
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
    d->format->pb = d->io;
    d->format->io_open = refuse_to_open;
    d->format->protocol_whitelist = av_strdup("none");
    return d->format->protocol_whitelist ? FOVEA_OK : fv_fail_memory(err);
}

fovea_status fv_demuxer_open(fv_demuxer *d, const uint8_t *file, size_t bytes, fovea_error *err)
{
    /* Naming the demuxer keeps FFmpeg from probing, so playlists and the like are never parsed. */
    static const struct {
        const char *demuxer, *name;
    } containers[] = {
        [FV_CONTAINER_NONE] = {"gif", "GIF"},
        [FV_CONTAINER_MP4] = {"mov", "MP4 or MOV"},
        [FV_CONTAINER_MATROSKA] = {"matroska", "MKV or WebM"},
        [FV_CONTAINER_AVI] = {"avi", "AVI"},
    };
    *d = (fv_demuxer){.file = file, .bytes = bytes};
    const fv_container container = fv_recognise_container(file, bytes);
    const char *name = containers[container].name;
    const AVInputFormat *demuxer = av_find_input_format(containers[container].demuxer);
    if (!demuxer)
        return fv_fail(err, FOVEA_UNSUPPORTED, "this build of FFmpeg cannot read %s", name);

    FV_TRY(fv_check_claims(file, bytes, container, err));
    FV_TRY(allocate(d, err));
    const int result = avformat_open_input(&d->format, "", demuxer, NULL);
    if (result < 0)
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "the headers of this %s file of %zu bytes are damaged or cut off: %s", name, bytes,
                       av_err2str(result));
    FV_TRY(choose_stream(d, err));
    const AVIndexEntry *last =
        avformat_index_get_entry(d->stream, avformat_index_get_entries_count(d->stream) - 1);
    const bool sized = last && container == FV_CONTAINER_MP4; /* by its index alone */
    return sized ? fv_check_length(bytes, (uint64_t)last->pos + (uint64_t)last->size, err) : FOVEA_OK;
}

void fv_demuxer_close(fv_demuxer *d)
{
    avformat_close_input(&d->format);
    if (d->io)
        av_freep(&d->io->buffer); /* not always the one that it was given */
    avio_context_free(&d->io);
}

static const int32_t *display_matrix(const AVStream *stream)
{
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *side = av_packet_side_data_get(
        stream->codecpar->coded_side_data, stream->codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    return side ? (const int32_t *)side->data : NULL;
#else
    return (const int32_t *)av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

int fv_demuxer_orientation(const fv_demuxer *d)
{
    /* It shows the stored (x, y) at (m[0] x + m[3] y, m[1] x + m[4] y). */
    const int32_t *m = display_matrix(d->stream);
    if (!m)
        return 1;
    if (llabs(m[1]) > llabs(m[0]))
        return m[1] > 0 ? (m[3] > 0 ? 5 : 6) : (m[3] < 0 ? 7 : 8);
    return m[0] >= 0 ? (m[4] >= 0 ? 1 : 4) : (m[4] >= 0 ? 2 : 3);
}
