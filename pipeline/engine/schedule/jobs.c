/* A job's life from submission to its one answer. */
#include <errno.h>
#include <math.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "pipeline/engine/engine.h"

enum { RESULT_ALIGNMENT = 16 }; /* what `write_output` needs, when it writes straight into a result */

/* ---- Endings ---- */

void fv_task_start(fv_task *task)
{
    if (task->queue)
        fv_queue_remove(task);
    task->job->unstarted--;
}

static void finish(fovea_engine *engine, fv_job *job)
{
    job->shown.timing.total_ms = fv_now_ms() - job->planned_at;
    LIST_REMOVE(job, link);
    if (job->stranded)
        LIST_INSERT_HEAD(&engine->stranded, job, link);
    job->next_finished = engine->finished;
    engine->finished = job;
}

static void record_timing(fv_job *job, const fv_task *task)
{
    fovea_timing *timing = &job->shown.timing;
    timing->decode_ms = task->decode_ended - task->decode_started;
    timing->queue_ms = task->encode_started - job->submitted_at - timing->decode_ms;
    timing->encode_ms = fv_now_ms() - task->encode_started;
}

static void end_task(fovea_engine *engine, fv_task *task)
{
    fv_job *job = task->job;
    if (task->encode_started > 0)
        record_timing(job, task); /* the last to get here is the slowest */
    fv_lane_leave(task);
    engine->queued_patches -= fv_patch_count(&task->geometry);
    if (!--job->unsettled)
        finish(engine, job);
}

static void discard_task(fovea_engine *engine, fv_task *task)
{
    fv_task_start(task);
    fv_task_free_pixels(engine, task);
    if (task->run)
        fv_reader_evict(&engine->readers, task->run);
    end_task(engine, task);
}

/* Fails an item. Its tasks that are being decoded or encoded end when they come back. */
static void drop_entry(fovea_engine *engine, fv_entry *entry, const fovea_error *cause)
{
    if (entry->result->error.status)
        return;
    entry->result->error = *cause;
    FV_FOR_EACH_TASK (task, entry)
        if (task->queue)
            discard_task(engine, task);
    /* The head of either queue may have changed. */
    pthread_cond_signal(&engine->can_decode);
    pthread_cond_signal(&engine->can_dispatch);
}

static void drop_job(fovea_engine *engine, fv_job *job, const fovea_error *cause)
{
    if (job->shown.error.status)
        return;
    job->shown.error = *cause;
    for (size_t i = 0; i < job->shown.count; i++)
        drop_entry(engine, &job->entries[i], cause);
}

void fv_task_settle(fovea_engine *engine, fv_task *task, const fovea_error *error)
{
    if (error)
        drop_entry(engine, task->entry, error);
    end_task(engine, task);
}

void fv_expire_jobs(fovea_engine *engine)
{
    const double now = fv_now_ms();
    if (now < engine->next_deadline)
        return;
    engine->next_deadline = INFINITY;
    for (fv_job *job = LIST_FIRST(&engine->unfinished), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->deadline > now) {
            engine->next_deadline = fmin(engine->next_deadline, job->deadline);
        } else if (job->unstarted) {
            fovea_error late;
            fv_error_set(&late, FOVEA_DEADLINE, "the deadline of %g ms passed before %s",
                         job->deadline - job->planned_at,
                         job->encoding ? "everything was encoded" : "encoding began");
            drop_job(engine, job, &late);
        }
    }
}

void fv_fail_engine(fovea_engine *engine, const fovea_error *cause)
{
    if (engine->failure.status)
        return;
    fv_error_set(&engine->failure, FOVEA_INTERNAL, "the device has failed: %s", cause->message);
    for (fv_job *job = LIST_FIRST(&engine->unfinished), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->unstarted)
            drop_job(engine, job, &engine->failure);
    }
}

bool fv_deliver_jobs(fovea_engine *engine)
{
    fv_job *oldest = NULL;
    int64_t count = 0;
    for (fv_job *job; (job = engine->finished); count++) {
        engine->finished = job->next_finished;
        job->next_finished = oldest;
        oldest = job;
    }
    if (!count)
        return false;

    pthread_mutex_unlock(&engine->lock);
    for (fv_job *job; (job = oldest);) {
        oldest = job->next_finished;
        job->active = false;
        job->done(job->user, &job->shown);
    }
    pthread_mutex_lock(&engine->lock);
    engine->jobs -= count;
    if (!engine->jobs)
        pthread_cond_broadcast(&engine->quiet);
    return true;
}

/* ---- Streams ---- */

static bool is_older_on_stream(const fv_job *job, const fv_job *newer)
{
    return job->stream && job->client == newer->client && job->serial < newer->serial && !job->encoding &&
           !job->shown.error.status && !strcmp(job->stream, newer->stream);
}

/* Cancels the stream's older jobs, and gives `newer` the best of their places. One that is being decoded is
 * spared until `newer` is decoded too, or a camera faster than the decoder would never get an answer. */
static void supersede(fovea_engine *engine, fv_job *newer, bool decoded)
{
    static const fovea_error replaced = {FOVEA_CANCELLED,
                                         "a newer request on the same stream replaced this one"};
    for (fv_job *job = LIST_FIRST(&engine->unfinished), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (!is_older_on_stream(job, newer) || (job->decoding && !decoded))
            continue;
        if (job->priority == newer->priority) {
            newer->arrival = FV_MIN(newer->arrival, job->arrival);
            if (job->place != FV_NO_TURN && (newer->place == FV_NO_TURN || job->place < newer->place))
                newer->place = job->place;
        }
        drop_job(engine, job, &replaced);
    }
}

void fv_task_decoded(fovea_engine *engine, fv_task *task, const fovea_error *error)
{
    fv_job *job = task->job;
    if (error)
        drop_entry(engine, task->entry, error);
    if (task->entry->result->error.status) {
        discard_task(engine, task);
        return;
    }
    if (job->stream && task->serial == 0) {
        const uint64_t arrival = job->arrival; /* its other tasks are queued by it */
        supersede(engine, job, true);
        job->arrival = arrival;
        task->turn = job->place;
    }
    fv_queue_add(&engine->decoded, task);
    pthread_cond_signal(&engine->can_dispatch);
}

/* ---- Submission ---- */

static void *allocate(fovea_engine *engine, size_t bytes)
{
    return fv_fault_strikes(&engine->fault, FV_FAULT_ALLOC) ? NULL : malloc(bytes);
}

static fovea_status provide_memory(fovea_engine *engine, fv_entry *entry, fovea_error *err)
{
    fovea_result *result = entry->result;
    if (!result->data && !(result->data = entry->owned = allocate(engine, result->bytes)))
        return fv_fail(err, FOVEA_INTERNAL, "out of host memory for a result of %zu bytes", result->bytes);
    if ((uintptr_t)result->data % RESULT_ALIGNMENT)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the result's memory is not aligned to %d bytes",
                       RESULT_ALIGNMENT);

    uint8_t *out = result->data;
    const size_t step = entry->tasks->out_bytes;
    if (entry->tasks->moving && result->rank == 1) {
        if (!(entry->means = allocate(engine, step * (size_t)entry->task_count)))
            return fv_fail_memory(err);
        out = (uint8_t *)entry->means;
    }
    for (int i = 0; i < entry->task_count; i++)
        entry->tasks[i].out = out + (size_t)i * step;
    return FOVEA_OK;
}

/* Numbers the tasks that are to run: those of items that have neither failed nor been skipped. */
static void ready_entries(fv_job *job)
{
    job->task_count = 0;
    for (fv_entry *entry = job->entries; entry < job->entries + job->shown.count; entry++) {
        fovea_error *error = &entry->result->error;
        if (error->status || !entry->task_count || provide_memory(job->engine, entry, error) != FOVEA_OK)
            entry->task_count = 0;
        FV_FOR_EACH_TASK (task, entry)
            task->serial = job->task_count++;
    }
    job->unstarted = job->unsettled = job->task_count;
}

static void enqueue(fovea_engine *engine, fv_job *job)
{
    fv_entry *const end = job->entries + job->shown.count;
    fovea_error refusal = engine->failure;
    for (fv_entry *entry = job->entries; entry < end; entry++) {
        FV_FOR_EACH_TASK (task, entry) {
            engine->queued_patches += fv_patch_count(&task->geometry);
            if (!refusal.status && !fv_lane_join(&engine->lanes, task))
                refusal.status = fv_fail_memory(&refusal);
        }
    }
    if (job->stream && job->task_count && !refusal.status)
        supersede(engine, job, false);

    job->shown.error = refusal;
    for (fv_entry *entry = job->entries; entry < end; entry++) {
        if (refusal.status && entry->task_count)
            entry->result->error = refusal;
        FV_FOR_EACH_TASK (task, entry) {
            if (refusal.status)
                discard_task(engine, task);
            else
                fv_queue_add(&task->lane->waiting, task);
        }
    }
    if (!job->task_count)
        finish(engine, job);
}

void fovea_watch_parts(fovea_job *job, fovea_part_fn *part)
{
    ((fv_job *)job)->part = part;
}

void fovea_submit(fovea_job *shown, fovea_done_fn *done, void *user)
{
    fv_job *job = (fv_job *)shown;
    fovea_engine *engine = job->engine;
    assert(!job->done);
    ready_entries(job);

    pthread_mutex_lock(&engine->lock);
    job->done = done;
    job->user = user;
    job->active = true;
    job->submitted_at = fv_now_ms();
    job->arrival = job->serial = engine->submissions++;
    engine->jobs++;
    LIST_INSERT_HEAD(&engine->unfinished, job, link);
    enqueue(engine, job);
    pthread_cond_signal(&engine->can_decode);
    if (job->deadline < engine->next_deadline) {
        engine->next_deadline = job->deadline;
        pthread_cond_signal(&engine->can_dispatch); /* which keeps the time */
    }
    fv_deliver_jobs(engine);
    pthread_mutex_unlock(&engine->lock);
}

void fovea_cancel(fovea_job *shown)
{
    fv_job *job = (fv_job *)shown;
    if (!job->active)
        return;
    fovea_engine *engine = job->engine;
    pthread_mutex_lock(&engine->lock);
    if (job->unstarted)
        drop_job(engine, job, &(fovea_error){FOVEA_CANCELLED, "the request was cancelled"});
    fv_deliver_jobs(engine);
    pthread_mutex_unlock(&engine->lock);
}

static void wake(void *user, fovea_job *job)
{
    (void)job;
    sem_post(user);
}

fovea_status fv_await(fovea_job **job, fovea_error *err)
{
    sem_t done;
    sem_init(&done, 0, 0);
    fovea_submit(*job, wake, &done);
    while (sem_wait(&done) != 0)
        assert(errno == EINTR);
    sem_destroy(&done);

    const fovea_error error = (*job)->error;
    if (!error.status)
        return FOVEA_OK;
    fovea_job_free(*job);
    *job = NULL;
    return fv_fail(err, error.status, "%s", error.message);
}
