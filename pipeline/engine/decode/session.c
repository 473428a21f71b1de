#include "pipeline/engine/decode/session.h"

#include <stdlib.h>

#include "pipeline/media/video.h"

enum {
    RESIZE_SHARE = 16,              /* one part in this many of a session's memory is for resizing */
    LEAST_FRAME_PIXELS = 640 * 360, /* with smaller frames, calls into the driver cost what decoding would */
};

struct fv_session {
    fv_backend *backend;
    const fv_device_settings *settings;
    fv_video_decoder *decoder;
    fv_stream *stream;
    fv_event *resized;
    uint8_t *area;          /* on the device: the taps, then the resize's scratch */
    fv_coded_video decoded; /* the last stream of which it decoded a frame; zero before the first */

    /* Of the present range, whose frames are all resized alike. */
    fv_video_feed *feed;
    fv_coded_video video;
    fv_resize_job resize;
};

/* One segment as it is being decoded. */
typedef struct session_work {
    fv_session *session;
    const fv_segment_decoder *worker;
    fv_job_segment *segment;
    bool declined;
} session_work;

static size_t area_bytes(const fv_device_settings *settings)
{
    return settings->session_bytes / RESIZE_SHARE;
}

bool fv_session_suits(const fv_device_settings *settings, const fv_job_item *item)
{
    const fv_geometry *geometry = &item->segments->geometry;
    fv_coded_video video;
    if (!settings->sessions || !fv_video_describe_coding(item->video, &video) ||
        fv_resize_taps_bytes(geometry) + fv_resize_scratch_bytes(geometry) > area_bytes(settings) ||
        fv_block_bytes(item->segments) > settings->largest_block)
        return false;
    if (settings->video_place == FV_VIDEO_ON_DEVICE)
        return true;
    /* The device reports no damage in VP9 and AV1, so a damaged file would not get the host's answer. */
    return (video.coding == FV_H264 || video.coding == FV_HEVC) &&
           video.width * video.height >= LEAST_FRAME_PIXELS;
}

fovea_status fv_session_create(const fv_device_settings *settings, fv_backend *backend, fv_session **created,
                               fovea_error *err)
{
    fv_session *session = *created = malloc(sizeof *session);
    if (!session)
        return fv_fail_memory(err);
    *session = (fv_session){.backend = backend, .settings = settings};
    if (!(session->decoder = backend->video->create(backend, err)) ||
        !(session->stream = backend->ops->stream_create(backend, err)) ||
        !(session->resized = backend->ops->event_create(backend, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_session_destroy(fv_session *session)
{
    if (!session)
        return;
    fv_backend *backend = session->backend;
    fv_session_leave_range(session);
    backend->video->destroy(session->decoder);
    backend->ops->free(backend, FV_MEMORY_DEVICE, session->area);
    backend->ops->event_destroy(session->resized);
    backend->ops->stream_destroy(session->stream);
    free(session);
}

fv_session_fit fv_session_fit_for(const fv_session *session, const fv_coded_video *video)
{
    const fv_coded_video *last = &session->decoded;
    if (!last->width)
        return FV_SESSION_UNUSED;
    const bool same =
        last->coding == video->coding && last->width == video->width && last->height == video->height;
    return same ? FV_SESSION_READY : FV_SESSION_MISMATCHED;
}

bool fv_session_has_range(const fv_session *session)
{
    return session->feed;
}

void fv_session_leave_range(fv_session *session)
{
    if (session->feed)
        session->feed->ops->close(session->feed);
    session->feed = NULL;
}

/* ---- Calls into the device. None of them reads the payload. ---- */

typedef fovea_status device_call(session_work *w, const fv_feed_step *step, fovea_error *err);

static fovea_status watched(device_call *call, session_work *w, const fv_feed_step *step, fovea_error *err)
{
    FV_TRY(w->worker->enter_device(w->worker->context, err));
    fovea_error outcome;
    outcome.status = call(w, step, &outcome);
    return w->worker->leave_device(w->worker->context, &outcome, err);
}

/* Waiting for an event leaves the core to others, and waiting for a stream does not. */
static fovea_status finish_stream(fv_session *session, fovea_error *err)
{
    session->backend->ops->event_record(session->stream, session->resized);
    return session->backend->ops->event_wait(session->resized, err);
}

static fovea_status upload_taps(session_work *w, fovea_error *err)
{
    fv_session *session = w->session;
    const fv_geometry *geometry = &w->segment->geometry;
    const size_t bytes = fv_resize_taps_bytes(geometry);
    fv_staging taps = {aligned_alloc(FV_STAGING_ALIGNMENT, bytes), session->area, 0, bytes};
    w->declined = !taps.host;
    if (w->declined)
        return FOVEA_OK;
    session->resize = (fv_resize_job){.scratch = session->area + bytes, .floats = geometry->sample_bytes > 1};
    session->resize.x = fv_pixel_taps(&geometry->x, geometry->filter, &taps);
    session->resize.y = fv_pixel_taps(&geometry->y, geometry->filter, &taps);
    session->backend->ops->copy(session->stream, session->area, taps.host, taps.used);
    const fovea_status status = finish_stream(session, err);
    free(taps.host);
    return status;
}

static fovea_status begin_stream(session_work *w, const fv_feed_step *step, fovea_error *err)
{
    (void)step;
    fv_session *session = w->session;
    fv_backend *backend = session->backend;
    const size_t area = area_bytes(session->settings);
    const bool begun =
        fv_video_describe_coding(w->segment->item->video, &session->video) &&
        backend->video->begin(session->decoder, &session->video, session->settings->session_bytes - area);
    fovea_error left_to_host;
    if (begun && !session->area)
        session->area = backend->ops->alloc(backend, FV_MEMORY_DEVICE, area, &left_to_host);
    w->declined = !begun || !session->area;
    return w->declined ? FOVEA_OK : upload_taps(w, err);
}

static fovea_status decode_packet(session_work *w, const fv_feed_step *step, fovea_error *err)
{
    (void)err;
    w->declined = !w->session->backend->video->decode(w->session->decoder, &step->coded);
    return FOVEA_OK;
}

static fovea_status resize_frame(session_work *w, const fv_feed_step *step, fovea_error *err)
{
    fv_session *session = w->session;
    const fv_backend *backend = session->backend;
    session->resize.source = step->pixels;
    w->declined =
        !backend->video->map(session->stream, session->decoder, step->coded.number, &session->resize.source);
    if (w->declined)
        return FOVEA_OK;
    session->decoded = session->video;
    backend->ops->resize(session->stream, &session->resize, 1);
    const fovea_status status = finish_stream(session, err);
    backend->video->unmap(session->decoder);
    return status;
}

/* ---- A segment ---- */

static fovea_status begin_range(session_work *w, fovea_error *err)
{
    const fv_job_segment *segment = w->segment;
    const fv_job_item *item = segment->item;
    const int at = fv_frame_number(segment, segment->frames);
    w->session->feed = fv_video_feed_open(item->video, item->choice.indexes + at, segment->range->end - at);
    w->declined = !w->session->feed;
    return w->declined ? FOVEA_OK : watched(begin_stream, w, NULL, err);
}

static fovea_status decode_frame(session_work *w, uint8_t *out, fovea_error *err)
{
    fv_video_feed *feed = w->session->feed;
    w->session->resize.out = out;
    while (!w->declined) {
        fv_feed_step step;
        switch (feed->ops->step(feed, &step)) {
        case FV_FEED_DECODE: FV_TRY(watched(decode_packet, w, &step, err)); break;
        case FV_FEED_TAKE: return watched(resize_frame, w, &step, err);
        case FV_FEED_DECLINED: w->declined = true; break;
        }
    }
    return FOVEA_OK;
}

static fovea_status decode_segment(session_work *w, fovea_error *err)
{
    fv_job_segment *segment = w->segment;
    if (!w->session->feed)
        FV_TRY(begin_range(w, err));
    uint8_t *out = segment->block.data;
    for (fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
        FV_TRY(decode_frame(w, out, err));
        frame->form = FV_FRAME_ON_DEVICE;
        frame->resize.out = out;
        out += fv_staging_size(fv_resized_bytes(&segment->geometry));
    }
    return FOVEA_OK;
}

fovea_status fv_session_decode(fv_session *session, const fv_segment_decoder *decoder,
                               fv_job_segment *segment, bool *declined, fovea_error *err)
{
    session_work w = {session, decoder, segment, false};
    const fovea_status status = decode_segment(&w, err);
    *declined = w.declined && status == FOVEA_OK;
    const int reached = fv_frame_number(segment, segment->frames) + segment->frame_count;
    if (status != FOVEA_OK || w.declined || reached == segment->range->end)
        fv_session_leave_range(session);
    return status;
}
