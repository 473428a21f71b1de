#include "pipeline/engine/schedule/workers.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

typedef struct decode_worker {
    fv_decode_workers *all;
    pthread_t thread;
    fv_segment_decoder decoder;
    fv_job_segment *segment; /* null when idle, and once the watchdog has ended the segment */
    fv_watch watch;
} decode_worker;

struct fv_decode_workers {
    fv_stage_modules with;
    fv_dispatcher *dispatcher;
    fv_warm_worker_fn *warm;
    void *warm_context;
    int count, running, warmed;
    decode_worker each[];
};

/* ---- Decoding on the device, under the watchdog ---- */

static fovea_status watch_device(decode_worker *worker, bool waiting, const fovea_error *outcome,
                                 fovea_error *err)
{
    const fv_stage_modules *with = &worker->all->with;
    fv_lock_acquire(with->lock);
    if (outcome && outcome->status)
        fv_jobs_fail_device(with->jobs, outcome);
    const fovea_error *failure = fv_jobs_device_failure(with->jobs);
    const fovea_status status = failure->status;
    if (status)
        *err = *failure;
    fv_watch_set(&worker->watch, waiting && !status);
    fv_lock_release(with->lock);
    return status;
}

static fovea_status enter_device(void *worker, fovea_error *err)
{
    return watch_device(worker, true, NULL, err);
}

static fovea_status leave_device(void *worker, const fovea_error *outcome, fovea_error *err)
{
    return watch_device(worker, false, outcome, err);
}

/* A worker that is decoding on the host will come back, and end its segment itself. */
static void strand_segment(void *context)
{
    decode_worker *worker = context;
    if (!worker->watch.waiting)
        return;
    fv_watchdog_strand(worker->all->with.watchdog, worker->segment);
    worker->segment = NULL;
}

/* ---- The threads ---- */

/* Holds the lock before and after. */
static void decode(decode_worker *worker, fv_job_segment *segment, size_t reserved)
{
    const fv_stage_modules *with = &worker->all->with;
    worker->segment = segment;
    fv_session *session = fv_session_of(segment);
    worker->decoder.queued_ms = fv_dispatcher_queued_ms(worker->all->dispatcher);
    fv_lock_release(with->lock);

    fovea_error error;
    bool declined = false;
    segment->decode_started = fv_now_ms();
    const fovea_status status = session
                                    ? fv_session_decode(session, &worker->decoder, segment, &declined, &error)
                                    : fv_decode_segment(&worker->decoder, segment, &reserved, &error);
    segment->decode_ended = fv_now_ms();
    fv_budget_release(with->budget, reserved);
    if (status != FOVEA_OK)
        fv_free_pixels(segment, with->budget);

    fv_lock_acquire(with->lock);
    fv_statistics_count_decoding(with->statistics, segment);
    if (session && status == FOVEA_OK)
        fv_statistics_count_session(with->statistics, segment, declined);
    fv_backlog_unclaim(with->backlog, segment);
    if (worker->segment && declined)
        fv_jobs_segment_declined(with->jobs, segment);
    else if (worker->segment)
        fv_jobs_segment_decoded(with->jobs, segment, status == FOVEA_OK ? NULL : &error);
    worker->segment = NULL;
}

static void *worker_main(void *context)
{
    decode_worker *worker = context;
    fv_decode_workers *workers = worker->all;
    const fv_stage_modules *with = &workers->with;
    workers->warm(workers->warm_context, &worker->decoder);

    fv_lock_acquire(with->lock);
    workers->warmed++;
    fv_lock_broadcast(with->lock, FV_QUIET);
    while (!fv_lock_is_stopping(with->lock)) {
        fv_jobs_expire(with->jobs);
        if (fv_jobs_deliver(with->jobs))
            continue;
        size_t reserved;
        fv_job_segment *segment = fv_backlog_claim(with->backlog, &reserved);
        if (!segment) {
            fv_lock_wait(with->lock, FV_CAN_DECODE);
            continue;
        }
        /* Each worker that finds work wakes the next, so that nobody has to wake them all. */
        fv_lock_signal(with->lock, FV_CAN_DECODE);
        decode(worker, segment, reserved);
        fv_dispatcher_launch_if_idle(workers->dispatcher);
    }
    fv_lock_release(with->lock);
    return NULL;
}

fovea_status fv_decode_workers_create(const fv_stage_modules *modules, fv_dispatcher *dispatcher,
                                      fv_decode_workers **created, fovea_error *err)
{
    const fv_device_settings *settings = modules->settings;
    const int count = settings->options.decode_threads + 1 + settings->sessions;
    fv_decode_workers *workers = *created =
        calloc(1, sizeof *workers + (size_t)count * sizeof(decode_worker));
    if (!workers)
        return fv_fail_memory(err);
    workers->with = *modules;
    workers->dispatcher = dispatcher;
    workers->count = count;
    for (decode_worker *worker = workers->each; worker < workers->each + count; worker++) {
        *worker = (decode_worker){.all = workers,
                                  .decoder = {.budget = modules->budget,
                                              .fault = modules->fault,
                                              .enter_device = enter_device,
                                              .leave_device = leave_device,
                                              .context = worker},
                                  .watch = {.give_up = strand_segment, .context = worker}};
        fv_watchdog_add(modules->watchdog, &worker->watch);
    }
    return FOVEA_OK;
}

fovea_status fv_decode_workers_start(fv_decode_workers *workers, fv_warm_worker_fn *warm, void *context,
                                     fovea_error *err)
{
    workers->warm = warm;
    workers->warm_context = context;
    for (; workers->running < workers->count; workers->running++) {
        decode_worker *worker = &workers->each[workers->running];
        FV_TRY(fv_thread_start(&worker->thread, "fovea-decode", worker_main, worker, err));
    }
    fv_lock *lock = workers->with.lock;
    fv_lock_acquire(lock);
    while (workers->warmed < workers->count)
        fv_lock_wait(lock, FV_QUIET);
    fv_lock_release(lock);
    return FOVEA_OK;
}

void fv_decode_workers_join(fv_decode_workers *workers)
{
    while (workers->running)
        pthread_join(workers->each[--workers->running].thread, NULL);
}

void fv_decode_workers_destroy(fv_decode_workers *workers)
{
    free(workers);
}
