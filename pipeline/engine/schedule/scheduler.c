#include "pipeline/engine/schedule/scheduler.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/clock.h"
#include "pipeline/engine/device/polling.h"

struct fv_scheduler {
    fv_stage_modules with;
    fv_completer *completer;
    fv_dispatcher *dispatcher;
    fv_decode_workers *workers;
    bool started;
};

/* ---- Starting and stopping ---- */

fovea_status fv_scheduler_create(const fv_device_settings *settings, fv_encoder *encoder, fv_budget *budget,
                                 fv_sessions *sessions, fv_fault *fault, fv_scheduler **created,
                                 fovea_error *err)
{
    fv_scheduler *scheduler = *created = calloc(1, sizeof *scheduler);
    if (!scheduler)
        return fv_fail_memory(err);
    fv_stage_modules *with = &scheduler->with;
    *with = (fv_stage_modules){.settings = settings, .encoder = encoder, .budget = budget, .fault = fault};
    if (!(with->lock = fv_lock_create()) || !(with->shares = fv_shares_create(settings)) ||
        !(with->backlog = fv_backlog_create(settings, budget, sessions, with->shares)) ||
        !(with->jobs = fv_jobs_create(with->lock, with->backlog)) ||
        !(with->statistics = fv_statistics_create()) ||
        !(with->watchdog = fv_watchdog_create(with->lock, with->jobs)) ||
        !(scheduler->completer = fv_completer_create(with)) ||
        !(scheduler->dispatcher = fv_dispatcher_create(with, scheduler->completer)))
        return fv_fail_memory(err);
    return fv_decode_workers_create(with, scheduler->dispatcher, &scheduler->workers, err);
}

fovea_status fv_scheduler_start(fv_scheduler *scheduler, fv_warm_worker_fn *warm, void *context,
                                fovea_error *err)
{
    scheduler->started = true;
    FV_TRY(fv_watchdog_start(scheduler->with.watchdog, err));
    FV_TRY(fv_completer_start(scheduler->completer, err));
    FV_TRY(fv_dispatcher_start(scheduler->dispatcher, err));
    return fv_decode_workers_start(scheduler->workers, warm, context, err);
}

void fv_scheduler_begin_service(fv_scheduler *scheduler, double batch_wait_ms, double watchdog_ms)
{
    const fv_stage_modules *with = &scheduler->with;
    fv_lock_acquire(with->lock);
    fv_statistics_clear_totals(with->statistics);
    fv_shares_clear(with->shares);
    fv_dispatcher_set_batch_wait(scheduler->dispatcher, batch_wait_ms);
    fv_watchdog_set_limit(with->watchdog, watchdog_ms);
    fv_lock_release(with->lock);
}

void fv_scheduler_set_ms_per_row(fv_scheduler *scheduler, const fv_tower_settings *tower, double ms)
{
    fv_lock_acquire(scheduler->with.lock);
    fv_shares_set_ms_per_row(scheduler->with.shares, tower, ms);
    fv_lock_release(scheduler->with.lock);
}

/* Gives a thread that the watchdog has given up on a moment in which to return after all. */
static bool stays_stuck(const fv_stage_modules *with)
{
    enum { PATIENCE_MS = 100, POLL_MS = 5 };
    const double until = fv_now_ms() + PATIENCE_MS;
    fv_lock_acquire(with->lock);
    while (fv_watchdog_is_stuck(with->watchdog) && fv_now_ms() < until)
        fv_lock_wait_until(with->lock, FV_QUIET, fv_now_ms() + POLL_MS);
    const bool stuck = fv_watchdog_is_stuck(with->watchdog);
    fv_lock_release(with->lock);
    return stuck;
}

bool fv_scheduler_stop(fv_scheduler *scheduler)
{
    if (!scheduler || !scheduler->started)
        return true;
    const fv_stage_modules *with = &scheduler->with;
    fv_lock_acquire(with->lock);
    fv_dispatcher_set_batch_wait(scheduler->dispatcher, 0);
    while (fv_jobs_count(with->jobs))
        fv_lock_wait(with->lock, FV_QUIET);
    fv_lock_stop_threads(with->lock);
    fv_lock_release(with->lock);

    fv_watchdog_join(with->watchdog);
    if (stays_stuck(with))
        return false;
    fv_decode_workers_join(scheduler->workers);
    fv_dispatcher_join(scheduler->dispatcher);
    fv_completer_join(scheduler->completer);
    return true;
}

void fv_scheduler_destroy(fv_scheduler *scheduler)
{
    if (!scheduler)
        return;
    fv_decode_workers_destroy(scheduler->workers);
    fv_dispatcher_destroy(scheduler->dispatcher);
    fv_completer_destroy(scheduler->completer);
    fv_watchdog_destroy(scheduler->with.watchdog);
    fv_statistics_destroy(scheduler->with.statistics);
    fv_jobs_destroy(scheduler->with.jobs);
    fv_backlog_destroy(scheduler->with.backlog);
    fv_shares_destroy(scheduler->with.shares);
    fv_lock_destroy(scheduler->with.lock);
    free(scheduler);
}

/* ---- Jobs ---- */

/* Returns whether the answer is worth polling for. A host back end needs every core itself. */
static bool submit(fv_scheduler *scheduler, fv_job *job, fovea_done_fn *done, void *user)
{
    const fv_stage_modules *with = &scheduler->with;
    assert(!job->done);
    job->done = done;
    job->user = user;
    fv_job_prepare_results(job, with->fault);

    fv_lock_acquire(with->lock);
    fv_jobs_add(with->jobs, job);
    fv_jobs_deliver(with->jobs);
    const bool poll = !with->settings->host_memory && fv_jobs_is_lone_query(with->jobs);
    fv_lock_release(with->lock);
    return poll;
}

void fv_scheduler_submit(fv_scheduler *scheduler, fv_job *job, fovea_done_fn *done, void *user)
{
    submit(scheduler, job, done, user);
}

void fv_scheduler_cancel(fv_scheduler *scheduler, fv_job *job)
{
    const fv_stage_modules *with = &scheduler->with;
    fv_lock_acquire(with->lock);
    fv_jobs_cancel(with->jobs, job);
    fv_jobs_deliver(with->jobs);
    fv_lock_release(with->lock);
}

static void post(void *semaphore, fovea_job *job)
{
    (void)job;
    sem_post(semaphore);
}

static bool is_posted(sem_t *semaphore)
{
    int value;
    sem_getvalue(semaphore, &value);
    return value > 0;
}

void fv_scheduler_submit_and_wait(fv_scheduler *scheduler, fv_job *job)
{
    sem_t done;
    sem_init(&done, 0, 0);
    const bool poll = submit(scheduler, job, post, &done);
    FV_POLL_WHILE(poll && !is_posted(&done));
    while (sem_wait(&done) != 0)
        assert(errno == EINTR);
    sem_destroy(&done);
}

void fv_scheduler_wait_for_model(fv_scheduler *scheduler, int model_index)
{
    const fv_stage_modules *with = &scheduler->with;
    fv_lock_acquire(with->lock);
    while (fv_jobs_count_of(with->jobs, model_index))
        fv_lock_wait(with->lock, FV_QUIET);
    fv_lock_release(with->lock);
}

/* ---- Lending the encoder ---- */

void fv_scheduler_borrow_encoder(fv_scheduler *scheduler)
{
    fv_lock_acquire(scheduler->with.lock);
    fv_dispatcher_borrow_encoder(scheduler->dispatcher);
    fv_lock_release(scheduler->with.lock);
}

void fv_scheduler_return_encoder(fv_scheduler *scheduler)
{
    fv_lock_acquire(scheduler->with.lock);
    fv_dispatcher_return_encoder(scheduler->dispatcher);
    fv_jobs_deliver(scheduler->with.jobs);
    fv_lock_release(scheduler->with.lock);
}

void fv_scheduler_fail_device(fv_scheduler *scheduler, const fovea_error *cause)
{
    fv_lock_acquire(scheduler->with.lock);
    fv_jobs_fail_device(scheduler->with.jobs, cause);
    fv_lock_release(scheduler->with.lock);
}

/* ---- Reports ---- */

fovea_status fv_scheduler_health(fv_scheduler *scheduler, fovea_error *err)
{
    fv_lock_acquire(scheduler->with.lock);
    const fovea_error *failure = fv_jobs_device_failure(scheduler->with.jobs);
    const fovea_status status = failure->status;
    if (status && err)
        *err = *failure;
    fv_lock_release(scheduler->with.lock);
    return status;
}

bool fv_scheduler_is_stuck(fv_scheduler *scheduler)
{
    fv_lock_acquire(scheduler->with.lock);
    const bool stuck = fv_watchdog_is_stuck(scheduler->with.watchdog);
    fv_lock_release(scheduler->with.lock);
    return stuck;
}

int64_t fv_scheduler_queued_patches(fv_scheduler *scheduler, int model_index)
{
    fv_lock_acquire(scheduler->with.lock);
    const int64_t patches = fv_jobs_queued_patches(scheduler->with.jobs, model_index);
    fv_lock_release(scheduler->with.lock);
    return patches;
}

fovea_stats fv_scheduler_statistics(fv_scheduler *scheduler, int model_index)
{
    const fv_stage_modules *with = &scheduler->with;
    fv_lock_acquire(with->lock);
    fovea_stats stats = fv_statistics_totals(with->statistics, model_index);
    stats.jobs = fv_jobs_count_of(with->jobs, model_index);
    stats.queued_patches = fv_jobs_queued_patches(with->jobs, model_index);
    fv_backlog_report(with->backlog, &stats);
    stats.batches_in_flight = fv_completer_in_flight(scheduler->completer);
    stats.decoding_bytes = fv_budget_reserved(with->budget);
    fv_lock_release(with->lock);
    return stats;
}
