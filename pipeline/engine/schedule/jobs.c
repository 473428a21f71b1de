#include "pipeline/engine/schedule/jobs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

struct fv_jobs {
    fv_lock *lock;
    fv_backlog *backlog;
    LIST_HEAD(, fv_job) unfinished, stranded;
    fv_job *finished; /* newest first; their `done` is still to be called */
    uint64_t submissions;
    int64_t count, counts[FV_MODELS_HIGH], queued_patches[FV_MODELS_HIGH];
    double next_deadline;
    fovea_error device_failure;
};

fv_jobs *fv_jobs_create(fv_lock *lock, fv_backlog *backlog)
{
    fv_jobs *jobs = malloc(sizeof *jobs);
    if (jobs)
        *jobs = (fv_jobs){.lock = lock, .backlog = backlog, .next_deadline = INFINITY};
    return jobs;
}

void fv_jobs_destroy(fv_jobs *jobs)
{
    if (!jobs)
        return;
    for (fv_job *job = LIST_FIRST(&jobs->stranded), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        fv_job_free(job);
    }
    free(jobs);
}

int64_t fv_jobs_count(const fv_jobs *jobs)
{
    return jobs->count;
}

bool fv_jobs_is_lone_query(const fv_jobs *jobs)
{
    const fv_job *job = LIST_FIRST(&jobs->unfinished);
    return job && !LIST_NEXT(job, link) && job->base.count == 1 && job->items[0].tokens;
}

int64_t fv_jobs_count_of(const fv_jobs *jobs, int model_index)
{
    return jobs->counts[model_index];
}

int64_t fv_jobs_queued_patches(const fv_jobs *jobs, int model_index)
{
    return jobs->queued_patches[model_index];
}

double fv_jobs_next_deadline(const fv_jobs *jobs)
{
    return jobs->next_deadline;
}

const fovea_error *fv_jobs_device_failure(const fv_jobs *jobs)
{
    return &jobs->device_failure;
}

/* ---- How segments, items and jobs end ---- */

static void finish(fv_jobs *jobs, fv_job *job)
{
    job->base.timing.total_ms = fv_now_ms() - job->planned_at;
    LIST_REMOVE(job, link);
    if (job->stranded)
        LIST_INSERT_HEAD(&jobs->stranded, job, link);
    job->next_finished = jobs->finished;
    jobs->finished = job;
}

static void record_timing(fv_job *job, const fv_job_segment *segment)
{
    fovea_timing *timing = &job->base.timing;
    timing->decode_ms = segment->decode_ended - segment->decode_started;
    timing->queue_ms = segment->encode_started - job->submitted_at - timing->decode_ms;
    timing->encode_ms = fv_now_ms() - segment->encode_started;
}

static void end_segment(fv_jobs *jobs, fv_job_segment *segment)
{
    fv_job *job = segment->job;
    if (segment->encode_started > 0)
        record_timing(job, segment); /* the last to get here is the slowest */
    if (fv_backlog_leave(jobs->backlog, segment))
        fv_lock_signal(jobs->lock, FV_CAN_DECODE);
    jobs->queued_patches[job->model_index] -= fv_segment_patches(segment);
    if (!--job->unended)
        finish(jobs, job);
}

static void drop_segment(fv_jobs *jobs, fv_job_segment *segment)
{
    fv_backlog_discard(jobs->backlog, segment);
    end_segment(jobs, segment);
}

/* Fails an item. Its segments that are being decoded or encoded end when they come back. */
static void drop_item(fv_jobs *jobs, fv_job_item *item, const fovea_error *cause)
{
    if (item->result->error.status)
        return;
    item->result->error = *cause;
    FV_FOR_EACH_SEGMENT (segment, item)
        if (segment->queue)
            drop_segment(jobs, segment);
    /* The head of either queue may have changed. */
    fv_lock_signal(jobs->lock, FV_CAN_DECODE);
    fv_lock_signal(jobs->lock, FV_CAN_DISPATCH);
}

static void drop_job(fv_jobs *jobs, fv_job *job, const fovea_error *cause)
{
    if (job->base.error.status)
        return;
    job->base.error = *cause;
    for (size_t i = 0; i < job->base.count; i++)
        drop_item(jobs, &job->items[i], cause);
}

void fv_jobs_segment_lost(fv_jobs *jobs, fv_job_segment *segment)
{
    if (!segment->encode_started)
        segment->job->unstarted--;
    segment->job->base.error = jobs->device_failure;
    drop_item(jobs, segment->item, &jobs->device_failure);
    end_segment(jobs, segment);
}

void fv_jobs_cancel(fv_jobs *jobs, fv_job *job)
{
    if (job->unstarted)
        drop_job(jobs, job, &(fovea_error){FOVEA_CANCELLED, "the request was cancelled"});
}

void fv_jobs_expire(fv_jobs *jobs)
{
    const double now = fv_now_ms();
    if (now < jobs->next_deadline)
        return;
    jobs->next_deadline = INFINITY;
    for (fv_job *job = LIST_FIRST(&jobs->unfinished), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->deadline > now) {
            jobs->next_deadline = fmin(jobs->next_deadline, job->deadline);
        } else if (job->unstarted) {
            fovea_error late;
            fv_error_set(&late, FOVEA_DEADLINE, "the deadline of %g ms passed before %s",
                         job->deadline - job->planned_at,
                         job->encoding ? "everything was encoded" : "encoding began");
            drop_job(jobs, job, &late);
        }
    }
}

void fv_jobs_fail_device(fv_jobs *jobs, const fovea_error *cause)
{
    if (jobs->device_failure.status)
        return;
    fv_error_set(&jobs->device_failure, FOVEA_INTERNAL, "the device has failed: %s", cause->message);
    for (fv_job *job = LIST_FIRST(&jobs->unfinished), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->unstarted)
            drop_job(jobs, job, &jobs->device_failure);
    }
}

bool fv_jobs_deliver(fv_jobs *jobs)
{
    if (!jobs->finished)
        return false;
    fv_job *oldest = NULL;
    int64_t counts[FV_MODELS_HIGH] = {0}; /* `done` may free its job */
    for (fv_job *job; (job = jobs->finished);) {
        counts[job->model_index]++;
        jobs->finished = job->next_finished;
        job->next_finished = oldest;
        oldest = job;
    }

    fv_lock_release(jobs->lock);
    for (fv_job *job; (job = oldest);) {
        oldest = job->next_finished;
        job->active = false;
        job->done(job->user, &job->base);
    }
    fv_lock_acquire(jobs->lock);
    for (int i = 0; i < FV_MODELS_HIGH; i++) {
        jobs->count -= counts[i];
        jobs->counts[i] -= counts[i];
        if (counts[i] && !jobs->counts[i])
            fv_lock_broadcast(jobs->lock, FV_QUIET);
    }
    return true;
}

/* ---- Streams, on which the newest job wins ---- */

static const fovea_error replaced = {FOVEA_CANCELLED, "a newer request on the same stream replaced this one"};

static bool precedes_on_stream(const fv_job *job, const fv_job *newer)
{
    return job->request.stream && job->request.client == newer->request.client &&
           job->model_index == newer->model_index && job->serial < newer->serial && !job->base.error.status &&
           !strcmp(job->request.stream, newer->request.stream);
}

/* Cancels the stream's older jobs, and gives `newer` the best of their places in the queue. One that is being
 * decoded is spared until `newer` is decoded too, or a camera faster than the decoder would never get an
 * answer. */
static void replace_older(fv_jobs *jobs, fv_job *newer, bool newer_is_decoded)
{
    for (fv_job *job = LIST_FIRST(&jobs->unfinished), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (!precedes_on_stream(job, newer) || job->encoding || (job->decoding && !newer_is_decoded))
            continue;
        if (job->request.priority == newer->request.priority) {
            newer->arrival = FV_MIN(newer->arrival, job->arrival);
            if (job->first_tag != FV_NO_TAG &&
                (newer->first_tag == FV_NO_TAG || job->first_tag < newer->first_tag))
                newer->first_tag = job->first_tag;
        }
        drop_job(jobs, job, &replaced);
    }
}

/* A job that the device returned has begun, so new arrivals spare it; a camera whose frames are all returned
 * would otherwise never get an answer. It is cancelled when a newer one comes back from the device, so that
 * such jobs neither pile up nor are answered late. */
static void replace_returned(fv_jobs *jobs, const fv_job *newer, bool newer_is_encoded)
{
    for (fv_job *job = LIST_FIRST(&jobs->unfinished), *next; job && newer->request.stream; job = next) {
        next = LIST_NEXT(job, link);
        const bool returned = job->encoding && job->unstarted == job->segment_count;
        if (returned && precedes_on_stream(job, newer) && (newer_is_encoded || !job->decoding))
            drop_job(jobs, job, &replaced);
    }
}

/* ---- How segments enter the queues, and come back from batches ---- */

static void watch_deadline(fv_jobs *jobs, const fv_job *job)
{
    if (job->deadline < jobs->next_deadline) {
        jobs->next_deadline = job->deadline;
        fv_lock_signal(jobs->lock, FV_CAN_DISPATCH); /* the dispatcher sleeps until the next deadline */
    }
}

static void enqueue(fv_jobs *jobs, fv_job *job)
{
    fv_job_item *const end = job->items + job->base.count;
    fovea_error refusal = jobs->device_failure;
    for (fv_job_item *item = job->items; item < end; item++) {
        FV_FOR_EACH_SEGMENT (segment, item) {
            jobs->queued_patches[job->model_index] += fv_segment_patches(segment);
            if (!refusal.status && !fv_backlog_join(jobs->backlog, segment))
                refusal.status = fv_fail_memory(&refusal);
        }
    }
    /* This can change the job's place, so it comes before its segments are sorted into their lanes. */
    if (job->request.stream && job->segment_count && !refusal.status)
        replace_older(jobs, job, false);

    job->base.error = refusal;
    for (fv_job_item *item = job->items; item < end; item++) {
        if (refusal.status && item->segment_count)
            item->result->error = refusal;
        FV_FOR_EACH_SEGMENT (segment, item) {
            if (refusal.status)
                drop_segment(jobs, segment);
            else
                fv_backlog_add(segment);
        }
    }
    if (!job->segment_count)
        finish(jobs, job);
}

/* The dispatcher takes texts from their lanes itself. */
static void wake_first_stages(fv_jobs *jobs, const fv_job *job)
{
    size_t texts = 0;
    for (size_t i = 0; i < job->base.count; i++)
        texts += job->items[i].tokens != NULL;
    if (texts)
        fv_lock_signal(jobs->lock, FV_CAN_DISPATCH);
    if (texts < job->base.count)
        fv_lock_signal(jobs->lock, FV_CAN_DECODE);
}

void fv_jobs_add(fv_jobs *jobs, fv_job *job)
{
    job->active = true;
    job->submitted_at = fv_now_ms();
    job->arrival = job->serial = jobs->submissions++;
    jobs->count++;
    jobs->counts[job->model_index]++;
    LIST_INSERT_HEAD(&jobs->unfinished, job, link);
    enqueue(jobs, job);
    wake_first_stages(jobs, job);
    watch_deadline(jobs, job);
}

void fv_jobs_advance_texts(fv_jobs *jobs)
{
    for (fv_job_segment *segment; (segment = fv_backlog_claim_text(jobs->backlog));) {
        segment->decode_started = segment->decode_ended = segment->job->submitted_at;
        fv_jobs_segment_decoded(jobs, segment, NULL);
    }
}

void fv_jobs_segment_decoded(fv_jobs *jobs, fv_job_segment *segment, const fovea_error *error)
{
    fv_job *job = segment->job;
    if (error)
        drop_item(jobs, segment->item, error);
    if (segment->item->result->error.status) {
        drop_segment(jobs, segment);
        return;
    }
    segment->item->result->salvaged |= fv_is_salvaged(segment);
    if (job->request.stream && segment->serial == 0) {
        /* The job's other segments are already sorted by its arrival, which must therefore stay. */
        const uint64_t arrival = job->arrival;
        replace_older(jobs, job, true);
        job->arrival = arrival;
        segment->tag = job->first_tag;
    }
    fv_backlog_add_decoded(jobs->backlog, segment);
    fv_lock_signal(jobs->lock, FV_CAN_DISPATCH);
}

void fv_jobs_segment_declined(fv_jobs *jobs, fv_job_segment *segment)
{
    if (segment->item->result->error.status)
        drop_segment(jobs, segment);
    else
        fv_backlog_decline(jobs->backlog, segment);
}

void fv_jobs_segment_encoded(fv_jobs *jobs, fv_job_segment *segment, const fovea_error *error)
{
    if (error)
        drop_item(jobs, segment->item, error);
    else
        replace_returned(jobs, segment->job, true);
    end_segment(jobs, segment);
}

void fv_jobs_segment_returned(fv_jobs *jobs, fv_job_segment *segment)
{
    if (jobs->device_failure.status) {
        fv_jobs_segment_lost(jobs, segment);
    } else if (segment->item->result->error.status) {
        end_segment(jobs, segment);
    } else {
        segment->jpeg_place = FV_JPEG_ON_HOST;
        fv_backlog_return(segment);
        replace_returned(jobs, segment->job, false);
        watch_deadline(jobs, segment->job);
        fv_lock_signal(jobs->lock, FV_CAN_DECODE);
    }
}
