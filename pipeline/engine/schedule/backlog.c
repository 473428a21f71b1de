#include "pipeline/engine/schedule/backlog.h"

#include <stdlib.h>

#include "pipeline/engine/decode/decode.h"
#include "pipeline/engine/decode/readers.h"
#include "pipeline/engine/schedule/lanes.h"

enum { LOOKAHEAD_BATCHES = 2 }; /* decoding further ahead would only hold memory */

struct fv_backlog {
    const fv_settings *settings;
    fv_budget *budget;
    fv_lanes lanes;
    fv_readers readers;
    fv_sessions *sessions;
    int claimed[2]; /* segments that workers are decoding on the host, by `is_video` */
    int claimed_on_device;
    fv_queue decoded;
};

fv_backlog *fv_backlog_create(const fv_settings *settings, fv_budget *budget, fv_sessions *sessions)
{
    fv_backlog *backlog = malloc(sizeof *backlog);
    if (!backlog)
        return NULL;
    *backlog =
        (fv_backlog){.settings = settings, .budget = budget, .readers.budget = budget, .sessions = sessions};
    fv_queue_init(&backlog->decoded);
    return backlog;
}

void fv_backlog_destroy(fv_backlog *backlog)
{
    free(backlog);
}

bool fv_backlog_join(fv_backlog *backlog, fv_job_segment *segment)
{
    if (segment->item->for_device && segment == segment->item->segments)
        fv_sessions_expect(backlog->sessions, segment->item);
    return fv_lane_join(&backlog->lanes, segment);
}

void fv_backlog_add(fv_job_segment *segment)
{
    fv_queue_add(&segment->lane->waiting, segment);
}

bool fv_backlog_leave(fv_backlog *backlog, fv_job_segment *segment)
{
    fv_lane_leave(segment);
    return fv_sessions_free_block(backlog->sessions, segment);
}

/* Neither pictures nor videos may have all of the host's workers: see workers.h. */
static bool has_core_for(const fv_backlog *backlog, const fv_lane *lane)
{
    const int threads = backlog->settings->options.decode_threads;
    return backlog->claimed[lane->is_video] < threads &&
           backlog->claimed[false] + backlog->claimed[true] <= threads;
}

static bool waits_for_device(const fv_backlog *backlog, const fv_job_segment *segment)
{
    return segment->range->session ||
           (segment->item->for_device && backlog->settings->video_place == FV_VIDEO_ON_DEVICE);
}

/* The rest of a range waits right behind its first waiting segment. */
static fv_job_segment *next_after_range(const fv_job_segment *segment)
{
    const fv_job_segment *first = segment->item->segments;
    return fv_queue_next(segment->range ? first + (segment->range->end - 1) / first->frame_count : segment);
}

/* The host takes a lane's segments in order. A session may take one from further back. */
static fv_job_segment *first_available(const fv_backlog *backlog, const fv_lane *lane)
{
    bool host_is_free = has_core_for(backlog, lane);
    const bool has_sessions = lane->is_video && backlog->settings->sessions;
    for (fv_job_segment *segment = fv_queue_first(&lane->waiting); segment && (host_is_free || has_sessions);
         segment = next_after_range(segment)) {
        if (segment->range && segment->range->busy)
            continue;
        if (segment->range && fv_sessions_can_take(backlog->sessions, segment))
            return segment;
        if (!host_is_free || (segment->range && waits_for_device(backlog, segment)))
            continue;
        if (!segment->range || fv_reader_is_available(&backlog->readers, segment))
            return segment;
        host_is_free = false;
    }
    return NULL;
}

static fv_job_segment *next_segment(const fv_backlog *backlog, int64_t *tag)
{
    const fv_batch_usage *capacity = &backlog->settings->capacity;
    fv_job_segment *best = NULL;
    const fv_lane *lane;
    LIST_FOREACH (lane, &backlog->lanes, link) {
        fv_job_segment *segment = first_available(backlog, lane);
        if (!segment)
            continue;
        /* A lane of pictures may lag by the largest segment, so that it can catch up after another lane has
         * had one. A video may lag less, or one that decodes slowly would save up a large claim. */
        const int64_t offer = fv_lane_offer(segment, lane->is_video ? capacity->patches / 2 : capacity->rows);
        if (!best || fv_segment_precedes(segment, offer, best, *tag)) {
            best = segment;
            *tag = offer;
        }
    }
    return best;
}

/* Once enough is decoded, only a segment that would overtake some of it is worth starting. */
static bool is_too_far_ahead(const fv_backlog *backlog, const fv_job_segment *segment, int64_t tag)
{
    if (backlog->decoded.patches < (int64_t)LOOKAHEAD_BATCHES * backlog->settings->capacity.patches)
        return false;
    const fv_job_segment *last = fv_queue_last(&backlog->decoded);
    return !fv_segment_precedes(segment, tag, last, last->tag);
}

/* If the next segment finds no memory, none behind it starts either, so small pictures cannot starve a large
 * one. Nor can it wait for ever: whatever holds the budget is on its way to a batch, or is a reader that can
 * be closed. */
fv_job_segment *fv_backlog_claim(fv_backlog *backlog, size_t *reserved)
{
    int64_t tag = 0;
    fv_job_segment *segment = next_segment(backlog, &tag);
    if (!segment || is_too_far_ahead(backlog, segment, tag))
        return NULL;
    if (segment->range && fv_sessions_can_take(backlog->sessions, segment)) {
        *reserved = 0;
        fv_reader_evict(&backlog->readers, segment->range); /* the device is faster, even from the keyframe */
        fv_sessions_take(backlog->sessions, segment);
        backlog->claimed_on_device++;
    } else {
        *reserved = fv_decode_need(backlog->settings, segment);
        if (!fv_readers_reserve(&backlog->readers, segment, *reserved))
            return NULL;
        backlog->claimed[segment->is_video]++;
    }
    fv_lane_take(segment, tag);
    segment->job->decoding++;
    return segment;
}

void fv_backlog_unclaim(fv_backlog *backlog, fv_job_segment *segment)
{
    segment->job->decoding--;
    if (fv_session_of(segment)) {
        backlog->claimed_on_device--;
        fv_sessions_park(backlog->sessions, segment->range);
        return;
    }
    backlog->claimed[segment->is_video]--;
    if (segment->range)
        fv_reader_park(&backlog->readers, segment->range);
}

void fv_backlog_decline(fv_backlog *backlog, fv_job_segment *segment)
{
    fv_sessions_free_block(backlog->sessions, segment);
    segment->item->for_device = false;
    segment->tag = FV_NO_TAG;
    fv_backlog_add(segment);
}

void fv_backlog_add_decoded(fv_backlog *backlog, fv_job_segment *segment)
{
    fv_queue_add(&backlog->decoded, segment);
}

const fv_queue *fv_backlog_decoded(const fv_backlog *backlog)
{
    return &backlog->decoded;
}

void fv_backlog_take(fv_backlog *backlog, fv_job_segment *segment)
{
    fv_queue_remove(segment);
    fv_lanes_advance(&backlog->lanes, segment);
    segment->job->unstarted--;
    segment->job->encoding = true;
}

void fv_backlog_return(fv_job_segment *segment)
{
    segment->job->unstarted++;
    segment->tag = FV_NO_TAG;
    segment->encode_started = 0;
    fv_backlog_add(segment);
}

void fv_backlog_discard(fv_backlog *backlog, fv_job_segment *segment)
{
    if (segment->queue)
        fv_queue_remove(segment);
    segment->job->unstarted--;
    fv_free_pixels(segment, backlog->budget);
    if (!segment->range)
        return;
    fv_reader_evict(&backlog->readers, segment->range);
    fv_sessions_evict(backlog->sessions, segment->range);
}

void fv_backlog_report(const fv_backlog *backlog, fovea_stats *stats)
{
    stats->waiting_segments = 0;
    const fv_lane *lane;
    LIST_FOREACH (lane, &backlog->lanes, link)
        stats->waiting_segments += lane->waiting.count;
    stats->decoding_segments = backlog->claimed[false] + backlog->claimed[true] + backlog->claimed_on_device;
    stats->decoded_segments = backlog->decoded.count;
}
