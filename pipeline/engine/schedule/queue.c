#include "pipeline/engine/schedule/queue.h"

bool fv_segment_precedes(const fv_job_segment *a, int64_t a_tag, const fv_job_segment *b, int64_t b_tag)
{
    if (a->job->request.priority != b->job->request.priority)
        return a->job->request.priority > b->job->request.priority;
    if (a_tag != b_tag)
        return a_tag < b_tag;
    if (a->is_video != b->is_video)
        return b->is_video;
    if (a->job->arrival != b->job->arrival)
        return a->job->arrival < b->job->arrival;
    return a->serial < b->serial;
}

void fv_queue_init(fv_queue *queue)
{
    *queue = (fv_queue){.segments = TAILQ_HEAD_INITIALIZER(queue->segments)};
}

void fv_queue_add(fv_queue *queue, fv_job_segment *segment)
{
    /* Search from the back, where nearly every segment belongs. */
    fv_job_segment *before = fv_queue_last(queue);
    while (before && fv_segment_precedes(segment, segment->tag, before, before->tag))
        before = TAILQ_PREV(before, fv_queued_segments, link);
    if (before)
        TAILQ_INSERT_AFTER(&queue->segments, before, segment, link);
    else
        TAILQ_INSERT_HEAD(&queue->segments, segment, link);
    segment->queue = queue;
    queue->count++;
    queue->patches += fv_segment_patches(segment);
}

void fv_queue_remove(fv_job_segment *segment)
{
    fv_queue *queue = segment->queue;
    TAILQ_REMOVE(&queue->segments, segment, link);
    segment->queue = NULL;
    queue->count--;
    queue->patches -= fv_segment_patches(segment);
}
