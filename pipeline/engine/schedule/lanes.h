/* Clients' fair shares of one tower, by start-time fair queuing, in which patches count as time.
 *
 * Undecoded segments wait in lanes: one for each client and priority, and another for that client's videos,
 * so that they do not hold up its pictures. A segment's start tag is the count of patches that its lane has
 * had before it, and the lowest tag goes first. A lane that was empty starts from the current virtual time,
 * so a client earns nothing by being idle. Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_LANES_H
#define FV_PIPELINE_ENGINE_SCHEDULE_LANES_H

#include "pipeline/engine/schedule/queue.h"

typedef struct fv_lane {
    uint64_t client;
    int priority;
    bool is_video;
    fv_queue waiting;
    size_t members;   /* segments that have not ended, waiting or not */
    int64_t next_tag; /* for the next segment that a worker takes */
    /* The furthest tag that batches have reached. It is the same in all lanes of a priority. */
    int64_t virtual_time;
    LIST_ENTRY(fv_lane) link;
} fv_lane;

typedef LIST_HEAD(fv_lanes, fv_lane) fv_lanes;

/* Sets the segment's lane, but does not queue it there. Fails only for memory. */
bool fv_lane_join(fv_lanes *lanes, fv_job_segment *segment);
/* A segment that had a tag but never reached a batch gives its patches back. The lane is freed when its
 * last member leaves. */
void fv_lane_leave(fv_job_segment *segment);

/* The tag that a waiting segment would get. No lane falls more than `lag` behind the virtual time. */
int64_t fv_lane_offer(const fv_job_segment *segment, int64_t lag);
/* Takes a segment out of its lane's queue, with the tag that it was offered. */
void fv_lane_take(fv_job_segment *segment, int64_t tag);
/* Advances the virtual time, since a batch has taken the segment. */
void fv_lanes_advance(fv_lanes *lanes, const fv_job_segment *segment);

#endif
