#include "pipeline/engine/schedule/lanes.h"

#include <stdlib.h>

static fv_lane *find_or_create(fv_lanes *lanes, const fovea_request *request, bool is_video)
{
    int64_t virtual_time = 0;
    fv_lane *lane;
    LIST_FOREACH (lane, lanes, link) {
        if (lane->priority != request->priority)
            continue;
        if (lane->client == request->client && lane->is_video == is_video)
            return lane;
        virtual_time = lane->virtual_time;
    }
    if (!(lane = malloc(sizeof *lane)))
        return NULL;
    *lane = (fv_lane){.client = request->client,
                      .priority = request->priority,
                      .is_video = is_video,
                      .virtual_time = virtual_time};
    fv_queue_init(&lane->waiting);
    LIST_INSERT_HEAD(lanes, lane, link);
    return lane;
}

bool fv_lane_join(fv_lanes *lanes, fv_job_segment *segment)
{
    const bool has_sibling = segment != segment->item->segments && segment[-1].lane;
    fv_lane *lane =
        has_sibling ? segment[-1].lane : find_or_create(lanes, &segment->job->request, segment->is_video);
    if (!(segment->lane = lane))
        return false;
    if (!lane->waiting.count)
        lane->next_tag = FV_MAX(lane->next_tag, lane->virtual_time);
    lane->members++;
    return true;
}

void fv_lane_leave(fv_job_segment *segment)
{
    fv_lane *lane = segment->lane;
    if (!lane)
        return;
    segment->lane = NULL;
    if (segment->tag != FV_NO_TAG && !segment->encode_started)
        lane->next_tag -= fv_segment_patches(segment);
    if (--lane->members)
        return;
    LIST_REMOVE(lane, link);
    free(lane);
}

int64_t fv_lane_offer(const fv_job_segment *segment, int64_t lag)
{
    const fv_lane *lane = segment->lane;
    const int64_t due = FV_MAX(lane->next_tag, FV_MAX(lane->virtual_time - lag, 0));
    const bool inherits = segment->serial == 0 && segment->job->first_tag != FV_NO_TAG;
    return inherits ? FV_MIN(segment->job->first_tag, due) : due;
}

void fv_lane_take(fv_job_segment *segment, int64_t tag)
{
    fv_queue_remove(segment);
    segment->tag = tag;
    if (segment->serial == 0)
        segment->job->first_tag = tag;
    segment->lane->next_tag = FV_MAX(segment->lane->next_tag, tag) + fv_segment_patches(segment);
}

void fv_lanes_advance(fv_lanes *lanes, const fv_job_segment *segment)
{
    const int64_t end = segment->tag + fv_segment_patches(segment);
    if (end <= segment->lane->virtual_time)
        return;
    fv_lane *lane;
    LIST_FOREACH (lane, lanes, link)
        if (lane->priority == segment->job->request.priority)
            lane->virtual_time = end;
}
