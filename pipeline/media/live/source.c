/* A source's own thread only reads, so it keeps up with any camera and knows when each packet arrived.
 * Packets are decoded on the caller's thread, when it wants a frame.
 *
 *     input ──> backlog ──> decoder ──> packer
 *     reader's thread │ caller's thread */
#include <stdlib.h>

#include "base/clock.h"
#include "base/module.h"
#include "base/thread.h"
#include "base/throttle.h"
#include "pipeline/media/live/decoder.h"
#include "pipeline/media/live/input.h"
#include "pipeline/media/live/packer.h"

enum {
    RETRY_MS = 500,
    REFUSED_RETRY_MS = 30000, /* cameras lock an account that keeps giving a wrong password */
};

struct fv_live_source {
    const fv_live_options *options;
    pthread_t reader;
    int trouble; /* the reader's: the error that it last reported, or 0 while packets come */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    fv_live_backlog backlog;
    bool ended;
    fovea_error failure;

    fv_live_decoder *decoder;
    fv_live_packer packer;
    double warned_ms;
};

/* ---- The reader ---- */

static double seconds_since_1970(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool post(fv_live_source *self, const fv_live_input *input, AVPacket *packet, bool first)
{
    const fv_arrival arrival = {seconds_since_1970(), input->position};
    pthread_mutex_lock(&self->lock);
    const bool posted = (!first || fv_live_backlog_restart(&self->backlog, input->stream)) &&
                        fv_live_backlog_add(&self->backlog, packet, arrival);
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return posted;
}

/* Returns the error that ended the connection. */
static int read_connection(fv_live_source *self, fv_input_kind kind)
{
    fv_live_input input;
    AVPacket *packet = av_packet_alloc();
    int result = fv_input_open(&input, self->options, kind);
    if (!packet)
        result = AVERROR(ENOMEM);
    for (bool first = true; result >= 0 && (result = fv_input_read(&input, packet)) >= 0; first = false) {
        if (first)
            self->options->notify(self->options->user, FV_LOG_INFO, "receiving video");
        self->trouble = 0;
        if (!post(self, &input, packet, first))
            result = AVERROR(ENOMEM);
    }
    if (result == AVERROR_EOF && !input.stream && kind != FV_INPUT_NETWORK)
        result = AVERROR_STREAM_NOT_FOUND;
    av_packet_free(&packet);
    fv_input_close(&input);
    return result;
}

static void describe(int result, fv_input_kind kind, fovea_error *why)
{
    fv_error_set(why, FOVEA_BAD_MEDIA, "%s",
                 result == AVERROR_EOF                 ? "the video has ended"
                 : result == AVERROR_STREAM_NOT_FOUND  ? "it holds no video"
                 : result == AVERROR_INVALIDDATA       ? "it is damaged, or in no format that FFmpeg knows"
                 : result == AVERROR_DEMUXER_NOT_FOUND ? "FFmpeg has no such demuxer"
                 : result == AVERROR(ETIMEDOUT)        ? "no video came in time"
                 : result == AVERROR(EIO) && kind == FV_INPUT_NETWORK
                     ? "the host is unknown, or the connection broke"
                     : av_err2str(result));
}

/* Each trouble is reported once, however long it lasts. */
static void keep_connected(fv_live_source *self, fv_input_kind kind)
{
    const fv_live_options *options = self->options;
    for (double retry_ms = 0; fv_live_sleep(options, fv_now_ms() + retry_ms);) {
        const int result = read_connection(self, kind);
        const bool refused = result == AVERROR_HTTP_UNAUTHORIZED || result == AVERROR_HTTP_FORBIDDEN;
        retry_ms = kind == FV_INPUT_FIFO && result == AVERROR_EOF ? 0 : refused ? REFUSED_RETRY_MS : RETRY_MS;
        if (result == self->trouble || *options->stop)
            continue;
        self->trouble = result;
        fovea_error why;
        describe(result, kind, &why);
        fv_error_set(&why, why.status, "%s; trying again%s", why.message, refused ? " every 30 s" : "");
        options->notify(options->user, FV_LOG_WARNING, why.message);
    }
}

static void read_to_the_end(fv_live_source *self, fv_input_kind kind, fovea_error *failure)
{
    if (kind != FV_INPUT_FILE && kind != FV_INPUT_PIPE) {
        keep_connected(self, kind);
        return;
    }
    const int result = read_connection(self, kind);
    if (result != AVERROR_EOF && !*self->options->stop)
        describe(result, kind, failure);
}

static void *run_reader(void *argument)
{
    fv_live_source *self = argument;
    fovea_error failure = {0};
    fv_input_kind kind;
    if (fv_input_classify(self->options->address, &kind, &failure) == FOVEA_OK)
        read_to_the_end(self, kind, &failure);
    pthread_mutex_lock(&self->lock);
    self->ended = true;
    self->failure = failure;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* ---- The caller ---- */

/* Returns whether the source has ended. */
static bool decode_backlog(fv_live_source *self)
{
    fv_live_backlog taken;
    pthread_mutex_lock(&self->lock);
    while (STAILQ_EMPTY(&self->backlog.packets) && !self->ended)
        pthread_cond_wait(&self->changed, &self->lock);
    const bool ended = self->ended;
    fv_live_backlog_take(&self->backlog, &taken);
    pthread_mutex_unlock(&self->lock);
    fv_live_decoder_feed(self->decoder, &taken, ended);
    fv_live_backlog_free(&taken);
    return ended;
}

static bool next_frame(fv_live_source *self, fv_live_frame *frame, fovea_error *err)
{
    int64_t dropped = 0;
    for (bool ended = false; !ended;) {
        ended = decode_backlog(self);
        int orientation;
        const AVFrame *newest = fv_live_decoder_take(self->decoder, frame, &orientation);
        if (!newest)
            continue;
        frame->dropped += dropped;
        fovea_error why;
        if (fv_live_packer_fill(&self->packer, newest, orientation, frame, &why) == FOVEA_OK)
            return true;
        dropped = frame->dropped + 1;
        if (fv_is_time_to_warn(&self->warned_ms))
            self->options->notify(self->options->user, FV_LOG_WARNING, why.message);
    }
    *err = self->failure;
    return false;
}

static void free_source(fv_live_source *self)
{
    fv_live_backlog_free(&self->backlog);
    fv_live_decoder_free(self->decoder);
    fv_live_packer_release(&self->packer);
    free(self);
}

static fovea_status open_source(const fv_live_options *options, fv_live_source **source, fovea_error *err)
{
    av_log_set_level(AV_LOG_QUIET); /* FFmpeg's messages quote URLs, with their passwords */
    fv_live_source *self = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_live_source){.options = options,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER,
                             .decoder = fv_live_decoder_create(options)};
    fv_live_backlog_init(&self->backlog);
    const fovea_status status = self->decoder
                                    ? fv_thread_start(&self->reader, "fovea-source", run_reader, self, err)
                                    : fv_fail_memory(err);
    if (status == FOVEA_OK)
        *source = self;
    else
        free_source(self);
    return status;
}

static void close_source(fv_live_source *self)
{
    pthread_join(self->reader, NULL);
    free_source(self);
}

static const fv_live table = {open_source, next_frame, close_source};
FV_MODULE(FV_LIVE_VERSION, &table);
