#include "pipeline/media/live/input.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <math.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <libavutil/avstring.h>

#include "base/choice.h"
#include "base/clock.h"

enum {
    IO_BUFFER_BYTES = 1 << 16,
    STOP_CHECK_MS = 50,
    DEVICE_CHECK_MS = 2, /* FFmpeg does not give out a device's descriptor, so there is none to wait on */
    FAREWELL_MS = 50,    /* for telling a camera that we leave */
    LONGEST_STILL_S = 10,
};

#define SCHEMES "rtsp|rtsps|rtmp|http|https|srt|tcp|udp"
/* What a camera's redirects and playlists may lead to, which leaves out this machine's files. */
#define PROTOCOLS "rtmp,http,https,srt,tcp,udp,rtp,tls,crypto"

/* ---- Kinds of source ---- */

/* libavdevice brings in sound and display libraries, so nothing is linked against it. Its major version is
 * always libavformat's. */
static fovea_status load_devices(fovea_error *err)
{
    void *library = dlopen("libavdevice.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR), RTLD_NOW | RTLD_LOCAL);
    void (*register_all)(void) = library ? (void (*)(void))dlsym(library, "avdevice_register_all") : NULL;
    if (!register_all)
        return fv_fail(err, FOVEA_UNSUPPORTED, "V4L2 needs FFmpeg's libavdevice: %s", dlerror());
    register_all();
    return av_find_input_format("v4l2") ? FOVEA_OK
                                        : fv_fail(err, FOVEA_UNSUPPORTED, "this build of FFmpeg has no V4L2");
}

static fovea_status check_scheme(const char *address, const char *end, fovea_error *err)
{
    char scheme[8];
    snprintf(scheme, sizeof scheme, "%.*s", (int)(end - address), address);
    if (fv_choice_index(SCHEMES, scheme) < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "a URL must start with one of " SCHEMES);
    return FOVEA_OK;
}

fovea_status fv_input_classify(const char *address, fv_input_kind *kind, fovea_error *err)
{
    const char *scheme_end = strstr(address, "://");
    if (scheme_end) {
        *kind = FV_INPUT_NETWORK;
        return check_scheme(address, scheme_end, err);
    }
    /* A device goes by its name, because one that is unplugged has no file. */
    if (av_strstart(address, "/dev/video", NULL) || av_strstart(address, "/dev/v4l/", NULL)) {
        *kind = FV_INPUT_DEVICE;
        return load_devices(err);
    }
    const bool standard = !strcmp(address, "-");
    struct stat file;
    struct statfs system;
    if (standard ? fstat(STDIN_FILENO, &file) : stat(address, &file))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s", strerror(errno));
    if (S_ISCHR(file.st_mode) && !standard) {
        *kind = FV_INPUT_DEVICE;
        return load_devices(err);
    }
    const bool named = !standard && statfs(address, &system) == 0 && system.f_type != PIPEFS_MAGIC;
    *kind = S_ISREG(file.st_mode)             ? FV_INPUT_FILE
            : S_ISFIFO(file.st_mode) && named ? FV_INPUT_FIFO
                                              : FV_INPUT_PIPE;
    return FOVEA_OK;
}

/* ---- Waiting ---- */

bool fv_live_sleep(const fv_live_options *options, double until_ms)
{
    for (double now; !*options->stop && (now = fv_now_ms()) < until_ms;) {
        const struct timespec wake = fv_timespec(fmin(until_ms, now + STOP_CHECK_MS));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    }
    return !*options->stop;
}

static int must_give_up(void *opaque)
{
    const fv_live_input *in = opaque;
    return (*in->options->stop && !in->closing) || fv_now_ms() > in->deadline_ms;
}

/* A pipe may be silent for as long as its writer likes. */
static void renew_deadline(fv_live_input *in)
{
    const bool camera = in->kind == FV_INPUT_NETWORK || in->kind == FV_INPUT_DEVICE;
    in->deadline_ms = camera ? fv_now_ms() + in->options->stall_ms : INFINITY;
}

/* Demuxers report an interruption as they please: as an error, as the end of the stream, or by giving out the
 * packet that their parser held. */
static int explain(const fv_live_input *in, int result)
{
    return fv_now_ms() > in->deadline_ms ? AVERROR(ETIMEDOUT) : result;
}

/* ---- Files and pipes ---- */

static int read_descriptor(void *opaque, uint8_t *out, int wanted)
{
    fv_live_input *in = opaque;
    while (!must_give_up(in)) {
        if (poll(&(struct pollfd){in->fd, POLLIN, 0}, 1, STOP_CHECK_MS) < 1)
            continue;
        const ssize_t count = read(in->fd, out, (size_t)wanted);
        if (count >= 0 || errno != EAGAIN)
            return count > 0 ? (int)count : count ? AVERROR(errno) : AVERROR_EOF;
    }
    return AVERROR_EXIT;
}

static int64_t seek_descriptor(void *opaque, int64_t offset, int whence)
{
    const fv_live_input *in = opaque;
    return whence == AVSEEK_SIZE ? AVERROR(ENOSYS) : lseek(in->fd, offset, whence);
}

static int attach_descriptor(fv_live_input *in)
{
    const char *address = in->options->address;
    in->fd = !strcmp(address, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                   : open(address, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (in->fd < 0)
        return AVERROR(errno);
    uint8_t *buffer = av_malloc(IO_BUFFER_BYTES);
    if (buffer)
        in->io = avio_alloc_context(buffer, IO_BUFFER_BYTES, 0, in, read_descriptor, NULL,
                                    in->kind == FV_INPUT_FILE ? seek_descriptor : NULL);
    if (!in->io) {
        av_free(buffer);
        return AVERROR(ENOMEM);
    }
    in->format->pb = in->io;
    return 0;
}

/* A packet is due by its decoding time, which moves steadily where display times do not. Where the clock is
 * missing, or jumps as in joined recordings, it is due a frame after the last. */
static void keep_pace(fv_live_input *in, const AVPacket *packet)
{
    const double unit = av_q2d(in->stream->time_base);
    const double decoded = packet->dts == AV_NOPTS_VALUE ? NAN : (double)packet->dts * unit;
    const double shown = packet->pts == AV_NOPTS_VALUE ? decoded : (double)packet->pts * unit;
    const double frame = packet->duration > 0 ? fmin((double)packet->duration * unit, LONGEST_STILL_S) : 0.04;
    const double step = decoded - in->latest;
    if (!in->started_ms) {
        in->started_ms = fv_now_ms();
        in->origin = shown;
    } else {
        in->played += step > 0 && step <= LONGEST_STILL_S ? step : frame;
    }
    in->latest = decoded;
    in->position = isnan(shown - in->origin) ? in->played : shown - in->origin;
    fv_live_sleep(in->options, in->started_ms + in->played * 1e3);
}

/* ---- Any source ---- */

/* RTSP goes over TCP unless told otherwise, since large frames overrun the buffers of UDP. */
static AVDictionary *make_options(const fv_live_input *in, bool by_name)
{
    AVDictionary *options = NULL;
    av_dict_set(&options, "rtsp_transport", "tcp", 0);
    av_dict_set(&options, "allowed_media_types", "video", 0);
    av_dict_set(&options, "protocol_whitelist", by_name ? PROTOCOLS : "none", 0);
    for (int i = 0; i < in->options->option_count; i++) {
        const char *pair = in->options->options[i], *equals = strchr(pair, '=');
        av_dict_set(&options, av_strndup(pair, (size_t)(equals - pair)), equals + 1, AV_DICT_DONT_STRDUP_KEY);
    }
    return options;
}

/* avformat_find_stream_info is not called: it would hold the first frames back for seconds, to learn what the
 * decoder finds out anyway. */
int fv_input_open(fv_live_input *in, const fv_live_options *options, fv_input_kind kind)
{
    *in = (fv_live_input){options, kind, avformat_alloc_context(), .position = NAN, .fd = -1};
    if (!in->format)
        return AVERROR(ENOMEM);
    renew_deadline(in);
    in->format->interrupt_callback = (AVIOInterruptCB){must_give_up, in};
    if (kind == FV_INPUT_DEVICE)
        in->format->flags |= AVFMT_FLAG_NONBLOCK;

    const bool by_name = kind == FV_INPUT_NETWORK || kind == FV_INPUT_DEVICE;
    const char *name = kind == FV_INPUT_DEVICE ? "v4l2" : by_name ? NULL : options->demuxer;
    /* FFmpeg 4.4 takes it without `const`. */
    AVInputFormat *demuxer = name ? (AVInputFormat *)av_find_input_format(name) : NULL;
    int result = name && !demuxer ? AVERROR_DEMUXER_NOT_FOUND : by_name ? 0 : attach_descriptor(in);
    if (result < 0)
        return result;
    AVDictionary *settings = make_options(in, by_name);
    result =
        explain(in, avformat_open_input(&in->format, by_name ? options->address : "", demuxer, &settings));
    av_dict_free(&settings);
    renew_deadline(in);
    return result;
}

/* The first video to have a packet is the one that is watched. */
static bool is_watched(fv_live_input *in, const AVPacket *packet)
{
    AVStream *s = in->format->streams[packet->stream_index];
    if (!in->stream && s->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
        !(s->disposition & AV_DISPOSITION_ATTACHED_PIC))
        in->stream = s;
    return s == in->stream && packet->size > 0;
}

static int read_video(fv_live_input *in, AVPacket *packet)
{
    for (int64_t failed_at = -1; !must_give_up(in); av_packet_unref(packet)) {
        const int result = av_read_frame(in->format, packet);
        const int64_t at = in->format->pb ? avio_tell(in->format->pb) : -1;
        if (result >= 0 && is_watched(in, packet))
            return 0;
        if (result == AVERROR(EAGAIN))
            fv_live_sleep(in->options, fv_now_ms() + DEVICE_CHECK_MS);
        else if (result == AVERROR_INVALIDDATA && at > failed_at) /* the demuxer is getting past damage */
            failed_at = at;
        else if (result < 0)
            return result;
    }
    return AVERROR_EXIT;
}

/* A device's packet lies in the driver's memory, which is unmapped as the input closes. */
static int detach_from_driver(AVPacket *packet)
{
    AVBufferRef *mapped = packet->buf;
    packet->buf = NULL;
    const int result = av_packet_make_refcounted(packet);
    av_buffer_unref(&mapped);
    return result;
}

int fv_input_read(fv_live_input *in, AVPacket *packet)
{
    const int result = explain(in, read_video(in, packet));
    if (result < 0)
        return result;
    renew_deadline(in);
    if (in->kind == FV_INPUT_FILE && !(packet->flags & AV_PKT_FLAG_DISCARD))
        keep_pace(in, packet);
    return in->kind == FV_INPUT_DEVICE ? detach_from_driver(packet) : 0;
}

void fv_input_close(fv_live_input *in)
{
    in->closing = true;
    in->deadline_ms = fv_now_ms() + FAREWELL_MS;
    avformat_close_input(&in->format);
    if (in->io)
        av_freep(&in->io->buffer); /* not always the one that it was given */
    avio_context_free(&in->io);
    if (in->fd >= 0)
        close(in->fd);
}
