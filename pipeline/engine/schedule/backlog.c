#include "pipeline/engine/schedule/backlog.h"

#include <stdlib.h>

#include "pipeline/engine/decode/crops.h"
#include "pipeline/engine/decode/decode.h"
#include "pipeline/engine/decode/readers.h"
#include "pipeline/engine/schedule/lanes.h"

enum {
    LOOKAHEAD_BATCHES = 2, /* decoding further ahead would only hold memory */
    /* Workers favour the tower that has had the least of the device. But files that are slow to decode, or
     * broken, hardly use the device, so no tower is passed over more often than this in a row. */
    MAX_PASSED_OVER = 7,
};

typedef struct tower_backlog {
    fv_lanes lanes;
    fv_queue decoded;
    int passed_over;
} tower_backlog;

struct fv_backlog {
    const fv_device_settings *settings;
    fv_budget *budget;
    fv_shares *shares;
    fv_readers readers;
    fv_sessions *sessions;
    int claimed[2]; /* segments that workers are decoding on the host, by `is_video` */
    int claimed_on_device;
    tower_backlog towers[];
};

/* A segment that could start now, and the tag that it would get. */
typedef struct candidate {
    fv_job_segment *segment; /* null if there is none */
    int64_t tag;
} candidate;

fv_backlog *fv_backlog_create(const fv_device_settings *settings, fv_budget *budget, fv_sessions *sessions,
                              fv_shares *shares)
{
    fv_backlog *backlog = calloc(1, sizeof *backlog + (size_t)settings->tower_count * sizeof(tower_backlog));
    if (!backlog)
        return NULL;
    *backlog = (fv_backlog){.settings = settings,
                            .budget = budget,
                            .shares = shares,
                            .readers.budget = budget,
                            .sessions = sessions};
    for (int i = 0; i < settings->tower_count; i++)
        fv_queue_init(&backlog->towers[i].decoded);
    return backlog;
}

static tower_backlog *backlog_of(fv_backlog *backlog, const fv_job_segment *segment)
{
    return &backlog->towers[segment->tower->index];
}

void fv_backlog_destroy(fv_backlog *backlog)
{
    free(backlog);
}

bool fv_backlog_join(fv_backlog *backlog, fv_job_segment *segment)
{
    if (segment->item->for_device && segment == segment->item->segments)
        fv_sessions_expect(backlog->sessions, segment->item);
    if (!fv_lane_join(&backlog_of(backlog, segment)->lanes, segment))
        return false;
    fv_shares_count_segment(backlog->shares, segment->tower, 1);
    return true;
}

void fv_backlog_add(fv_job_segment *segment)
{
    fv_queue_add(&segment->lane->waiting, segment);
}

bool fv_backlog_leave(fv_backlog *backlog, fv_job_segment *segment)
{
    if (segment->lane)
        fv_shares_count_segment(backlog->shares, segment->tower, -1);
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
        if (segment->follows || (segment->range && segment->range->busy))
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

/* Once enough is decoded, only a segment that would overtake some of it is worth starting. */
static bool is_too_far_ahead(const fv_queue *decoded, candidate next)
{
    if (decoded->patches < (int64_t)LOOKAHEAD_BATCHES * next.segment->tower->capacity.patches)
        return false;
    const fv_job_segment *last = fv_queue_last(decoded);
    return !fv_segment_precedes(next.segment, next.tag, last, last->tag);
}

static candidate next_of_tower(const fv_backlog *backlog, const fv_tower_settings *tower)
{
    const tower_backlog *own = &backlog->towers[tower->index];
    const fv_batch_usage *capacity = &tower->capacity;
    candidate best = {0};
    const fv_lane *lane;
    LIST_FOREACH (lane, &own->lanes, link) {
        fv_job_segment *segment =
            tower->is_text ? fv_queue_first(&lane->waiting) : first_available(backlog, lane);
        if (!segment)
            continue;
        /* A lane of pictures may lag by the largest segment, so that it can catch up after another lane has
         * had one. A video may lag less, or one that decodes slowly would save up a large claim. */
        const int64_t offer = fv_lane_offer(segment, lane->is_video ? capacity->patches / 2 : capacity->rows);
        if (!best.segment || fv_segment_precedes(segment, offer, best.segment, best.tag))
            best = (candidate){segment, offer};
    }
    return best.segment && is_too_far_ahead(&own->decoded, best) ? (candidate){0} : best;
}

static bool is_decoded_before(const fv_backlog *backlog, const fv_job_segment *a, const fv_job_segment *b)
{
    const int a_passed = backlog->towers[a->tower->index].passed_over;
    const int b_passed = backlog->towers[b->tower->index].passed_over;
    if (a->job->request.priority == b->job->request.priority && FV_MAX(a_passed, b_passed) >= MAX_PASSED_OVER)
        return a_passed > b_passed;
    return fv_shares_prefer(backlog->shares, a, b);
}

/* Sets bit i of *offered if tower i has a candidate. */
static candidate next_to_decode(const fv_backlog *backlog, uint64_t *offered)
{
    _Static_assert(FV_MAX_TOWERS <= 64, "each tower needs a bit");
    candidate best = {0};
    for (int i = 0; i < backlog->settings->tower_count; i++) {
        const fv_tower_settings *tower = backlog->settings->towers[i];
        const candidate next = tower->is_text ? (candidate){0} : next_of_tower(backlog, tower);
        *offered |= (uint64_t)(next.segment != NULL) << i;
        if (next.segment && (!best.segment || is_decoded_before(backlog, next.segment, best.segment)))
            best = next;
    }
    return best;
}

static void pass_over_others(fv_backlog *backlog, uint64_t offered, const fv_job_segment *chosen)
{
    for (int i = 0; i < backlog->settings->tower_count; i++)
        if (offered >> i & 1)
            backlog->towers[i].passed_over =
                FV_MIN(backlog->towers[i].passed_over + 1, MAX_PASSED_OVER + FV_MAX_TOWERS);
    backlog_of(backlog, chosen)->passed_over = 0;
}

/* If the next segment finds no memory, none behind it starts either, so small pictures cannot starve a large
 * one. Nor can it wait for ever: whatever holds the budget is on its way to a batch, or is a reader that can
 * be closed. */
fv_job_segment *fv_backlog_claim(fv_backlog *backlog, size_t *reserved)
{
    uint64_t offered = 0;
    const candidate next = next_to_decode(backlog, &offered);
    fv_job_segment *segment = next.segment;
    if (!segment)
        return NULL;
    if (segment->range && fv_sessions_can_take(backlog->sessions, segment)) {
        *reserved = 0;
        fv_reader_evict(&backlog->readers, segment->range); /* the device is faster, even from the keyframe */
        fv_sessions_take(backlog->sessions, segment);
        backlog->claimed_on_device++;
    } else {
        *reserved = fv_decode_need(segment);
        if (!fv_readers_reserve(&backlog->readers, segment, *reserved))
            return NULL;
        backlog->claimed[segment->is_video]++;
    }
    pass_over_others(backlog, offered, segment);
    fv_lane_take(segment, next.tag);
    segment->job->decoding++;
    return segment;
}

fv_job_segment *fv_backlog_claim_text(fv_backlog *backlog)
{
    for (int i = 0; i < backlog->settings->tower_count; i++) {
        const fv_tower_settings *tower = backlog->settings->towers[i];
        const candidate next = tower->is_text ? next_of_tower(backlog, tower) : (candidate){0};
        if (next.segment) {
            fv_lane_take(next.segment, next.tag);
            return next.segment;
        }
    }
    return NULL;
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
    fv_queue *decoded = &backlog_of(backlog, segment)->decoded;
    fv_queue_add(decoded, segment);
    const fv_job_segment *end = segment->item->segments + segment->item->segment_count;
    for (fv_job_segment *next = segment + 1; next < end && next->follows; next++) {
        fv_share_frame(segment, next);
        fv_lane_take(next, fv_lane_offer(next, segment->tower->capacity.rows));
        fv_queue_add(decoded, next);
    }
}

const fv_queue *fv_backlog_decoded(const fv_backlog *backlog, const fv_tower_settings *tower)
{
    return &backlog->towers[tower->index].decoded;
}

void fv_backlog_take(fv_backlog *backlog, fv_job_segment *segment)
{
    fv_queue_remove(segment);
    fv_lanes_advance(&backlog_of(backlog, segment)->lanes, segment);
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
    stats->waiting_segments = stats->decoded_segments = 0;
    for (int i = 0; i < backlog->settings->tower_count; i++) {
        const fv_lane *lane;
        LIST_FOREACH (lane, &backlog->towers[i].lanes, link)
            stats->waiting_segments += lane->waiting.count;
        stats->decoded_segments += backlog->towers[i].decoded.count;
    }
    stats->decoding_segments = backlog->claimed[false] + backlog->claimed[true] + backlog->claimed_on_device;
}
