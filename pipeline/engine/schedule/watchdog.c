#include "pipeline/engine/schedule/watchdog.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

/* Waits are measured in ticks and not by the clock, so that a suspended process does not blame the device. */
enum { TICKS_PER_LIMIT = 8 };

struct fv_watchdog {
    fv_lock *lock;
    fv_jobs *jobs;
    pthread_t thread;
    bool running;

    STAILQ_HEAD(, fv_watch) watches;
    double limit_ms;
    bool gave_up;
};

fv_watchdog *fv_watchdog_create(fv_lock *lock, fv_jobs *jobs)
{
    fv_watchdog *watchdog = malloc(sizeof *watchdog);
    if (!watchdog)
        return NULL;
    *watchdog = (fv_watchdog){.lock = lock, .jobs = jobs, .limit_ms = INFINITY};
    STAILQ_INIT(&watchdog->watches);
    return watchdog;
}

void fv_watchdog_destroy(fv_watchdog *watchdog)
{
    free(watchdog);
}

void fv_watchdog_add(fv_watchdog *watchdog, fv_watch *watch)
{
    STAILQ_INSERT_TAIL(&watchdog->watches, watch, link);
}

void fv_watchdog_set_limit(fv_watchdog *watchdog, double ms)
{
    watchdog->limit_ms = ms;
    fv_lock_broadcast(watchdog->lock, FV_ALARM);
}

void fv_watchdog_strand(fv_watchdog *watchdog, fv_job_segment *segment)
{
    segment->job->stranded = true;
    fv_jobs_segment_lost(watchdog->jobs, segment);
}

bool fv_watchdog_gave_up(const fv_watchdog *watchdog)
{
    return watchdog->gave_up;
}

bool fv_watchdog_is_stuck(const fv_watchdog *watchdog)
{
    bool waiting = false;
    for (const fv_watch *watch = STAILQ_FIRST(&watchdog->watches); watch; watch = STAILQ_NEXT(watch, link))
        waiting |= watch->waiting;
    return watchdog->gave_up && waiting;
}

/* Returns whether any wait has now lasted too long. */
static bool tick(fv_watchdog *watchdog)
{
    bool overdue = false;
    for (fv_watch *watch = STAILQ_FIRST(&watchdog->watches); watch; watch = STAILQ_NEXT(watch, link))
        overdue |= watch->waiting && ++watch->ticks > TICKS_PER_LIMIT;
    return overdue;
}

static void give_up(fv_watchdog *watchdog)
{
    fovea_error cause;
    fv_error_set(&cause, FOVEA_INTERNAL, "it has not answered for %g ms (watchdog_ms)", watchdog->limit_ms);
    watchdog->gave_up = true;
    fv_jobs_fail_device(watchdog->jobs, &cause);
    for (fv_watch *watch = STAILQ_FIRST(&watchdog->watches); watch; watch = STAILQ_NEXT(watch, link))
        if (watch->give_up)
            watch->give_up(watch->context);
    fv_lock_broadcast(watchdog->lock, FV_ALARM);
    fv_jobs_deliver(watchdog->jobs);
}

static void *watchdog_main(void *context)
{
    fv_watchdog *watchdog = context;
    fv_lock_acquire(watchdog->lock);
    while (!fv_lock_is_stopping(watchdog->lock) && !watchdog->gave_up) {
        fv_lock_wait_until(watchdog->lock, FV_ALARM, fv_now_ms() + watchdog->limit_ms / TICKS_PER_LIMIT);
        if (tick(watchdog))
            give_up(watchdog);
    }
    fv_lock_release(watchdog->lock);
    return NULL;
}

fovea_status fv_watchdog_start(fv_watchdog *watchdog, fovea_error *err)
{
    FV_TRY(fv_thread_start(&watchdog->thread, "fovea-watchdog", watchdog_main, watchdog, err));
    watchdog->running = true;
    return FOVEA_OK;
}

void fv_watchdog_join(fv_watchdog *watchdog)
{
    if (watchdog->running)
        pthread_join(watchdog->thread, NULL);
    watchdog->running = false;
}
