#include "pipeline/media/live/decoder.h"

#include <stdlib.h>

#include "base/throttle.h"
#include "pipeline/media/ffmpeg/damage.h"

enum {
    MAX_PIXELS = 1 << 26,
    REMEMBERED = 64, /* packets; no codec holds a frame back for longer */
};

struct fv_live_decoder {
    const fv_live_options *options;
    AVCodecContext *codec; /* null if the stream cannot be decoded */
    int orientation;

    /* A packet goes in with its number for a timestamp, which its frame then has. */
    int64_t sent;
    fv_arrival arrivals[REMEMBERED];
    int64_t inside; /* frames that the codec owes */

    bool broken;  /* frames that the coming ones refer to are missing or damaged, until a keyframe */
    bool healing; /* a keyframe has gone in since then, as packet number `key` */
    int64_t key;
    double warned_ms;

    AVFrame *incoming, *newest, *taken;
    fv_live_frame facts; /* of `newest` */
};

fv_live_decoder *fv_live_decoder_create(const fv_live_options *options)
{
    fv_live_decoder *d = malloc(sizeof *d);
    if (!d)
        return NULL;
    *d = (fv_live_decoder){options, .incoming = av_frame_alloc(), .newest = av_frame_alloc(),
                           .taken = av_frame_alloc()};
    if (d->incoming && d->newest && d->taken)
        return d;
    fv_live_decoder_free(d);
    return NULL;
}

void fv_live_decoder_free(fv_live_decoder *d)
{
    if (!d)
        return;
    avcodec_free_context(&d->codec);
    av_frame_free(&d->incoming);
    av_frame_free(&d->newest);
    av_frame_free(&d->taken);
    free(d);
}

static void break_off(fv_live_decoder *d)
{
    d->broken = true;
    d->healing = false;
}

static void note_damage(fv_live_decoder *d)
{
    break_off(d);
    if (fv_is_time_to_warn(&d->warned_ms))
        d->options->notify(
            d->options->user, FV_LOG_WARNING,
            d->options->salvage
                ? "the video is damaged"
                : "the video is damaged: frames are dropped until a keyframe, unless --salvage is given");
}

static void forget_references(fv_live_decoder *d)
{
    if (d->codec)
        avcodec_flush_buffers(d->codec);
    d->facts.dropped += FV_MAX(d->inside, 0);
    d->inside = 0;
    break_off(d);
}

/* One thread, since each further one would hold a frame back. */
static void open_codec(fv_live_decoder *d, const AVCodecParameters *parameters)
{
    avcodec_free_context(&d->codec);
    const AVCodec *kind = avcodec_find_decoder(parameters->codec_id);
    d->codec = kind ? avcodec_alloc_context3(kind) : NULL;
    if (d->codec && avcodec_parameters_to_context(d->codec, parameters) >= 0) {
        d->codec->thread_count = 1;
        d->codec->max_pixels = MAX_PIXELS;
        fv_expose_damage(d->codec);
        if (d->options->salvage)
            d->codec->err_recognition = 0;
        if (avcodec_open2(d->codec, kind, NULL) >= 0)
            return;
    }
    avcodec_free_context(&d->codec);
    char text[128];
    snprintf(text, sizeof text, "FFmpeg cannot decode this %s video", avcodec_get_name(parameters->codec_id));
    d->options->notify(d->options->user, FV_LOG_ERROR, text);
}

static void keep_frame(fv_live_decoder *d)
{
    const int64_t number = FV_CLAMP(d->incoming->pts, 0, d->sent - 1);
    d->inside--;
    if (d->healing && number >= d->key)
        d->broken = d->healing = false;
    if (fv_is_damaged(d->incoming) && !(d->healing && number < d->key))
        note_damage(d);
    if (d->broken && !d->options->salvage) {
        d->facts.dropped++;
        av_frame_unref(d->incoming);
        return;
    }
    d->facts.dropped += d->newest->buf[0] != NULL;
    d->facts.time = d->arrivals[number % REMEMBERED].time;
    d->facts.position = d->arrivals[number % REMEMBERED].position;
    d->facts.salvaged = d->broken;
    av_frame_unref(d->newest);
    av_frame_move_ref(d->newest, d->incoming);
}

/* A null packet drains the codec. */
static void run_codec(fv_live_decoder *d, const AVPacket *packet)
{
    int result = avcodec_send_packet(d->codec, packet);
    while (result >= 0 && (result = avcodec_receive_frame(d->codec, d->incoming)) >= 0)
        keep_frame(d);
    if (result != AVERROR(EAGAIN) && result != AVERROR_EOF)
        note_damage(d);
}

static void decode(fv_live_decoder *d, AVPacket *packet, fv_arrival arrival)
{
    const bool salvage = d->options->salvage, shown = !(packet->flags & AV_PKT_FLAG_DISCARD);
    if (packet->flags & AV_PKT_FLAG_CORRUPT) {
        note_damage(d);
    } else if (packet->flags & AV_PKT_FLAG_KEY && d->broken && !d->healing) {
        if (!salvage)
            forget_references(d);
        d->healing = true;
        d->key = d->sent;
    }
    if (!d->codec || (d->broken && !d->healing && !salvage)) {
        d->facts.dropped += shown;
        return;
    }
    d->arrivals[d->sent % REMEMBERED] = arrival;
    packet->pts = packet->dts = d->sent++;
    d->inside += shown;
    run_codec(d, packet);
}

void fv_live_decoder_feed(fv_live_decoder *d, fv_live_backlog *backlog, bool last)
{
    d->facts.dropped += backlog->skipped;
    if (backlog->parameters || backlog->skipped)
        forget_references(d);
    if (backlog->parameters) {
        open_codec(d, backlog->parameters);
        d->orientation = backlog->orientation;
    }
    for (fv_live_packet *p = STAILQ_FIRST(&backlog->packets); p && !*d->options->stop;
         p = STAILQ_NEXT(p, link))
        decode(d, p->packet, p->arrival);
    if (last && d->codec) {
        run_codec(d, NULL);
        forget_references(d);
    }
}

const AVFrame *fv_live_decoder_take(fv_live_decoder *d, fv_live_frame *facts, int *orientation)
{
    av_frame_unref(d->taken);
    if (!d->newest->buf[0])
        return NULL;
    av_frame_move_ref(d->taken, d->newest);
    *facts = d->facts;
    *orientation = d->orientation;
    d->facts.dropped = 0;
    return d->taken;
}
