/* Segments that wait, in the order in which they will be served. Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_QUEUE_H
#define FV_PIPELINE_ENGINE_SCHEDULE_QUEUE_H

#include "pipeline/engine/job/job.h"

typedef struct fv_queue {
    TAILQ_HEAD(fv_queued_segments, fv_job_segment) segments;
    int64_t count, patches;
} fv_queue;

/* A tower's whole queue discipline: whether `a` is served before `b`, if they have these start tags. */
bool fv_segment_precedes(const fv_job_segment *a, int64_t a_tag, const fv_job_segment *b, int64_t b_tag);

void fv_queue_init(fv_queue *queue);
void fv_queue_add(fv_queue *queue, fv_job_segment *segment);
void fv_queue_remove(fv_job_segment *segment);

/* These three give null where there is none. */

static inline fv_job_segment *fv_queue_first(const fv_queue *queue)
{
    return TAILQ_FIRST(&queue->segments);
}

static inline fv_job_segment *fv_queue_last(const fv_queue *queue)
{
    return TAILQ_LAST(&queue->segments, fv_queued_segments);
}

static inline fv_job_segment *fv_queue_next(const fv_job_segment *segment)
{
    return TAILQ_NEXT(segment, link);
}

#endif
