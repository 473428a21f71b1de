/* Answers every job when the device hangs.
 *
 * A thread that is stuck in the driver cannot be stopped, and may wake at any time. So its segments are ended
 * for it, and their jobs are stranded: they stay allocated until the engine closes. The thread cannot reach a
 * user's memory when it wakes, since payloads are copied before the device sees them, and downloads are
 * disabled.
 *
 * Functions need the scheduler's lock unless they say otherwise. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_WATCHDOG_H
#define FV_PIPELINE_ENGINE_SCHEDULE_WATCHDOG_H

#include "pipeline/engine/schedule/jobs.h"

typedef struct fv_watchdog fv_watchdog;

/* One thread's waits for the device. */
typedef struct fv_watch {
    /* Called once, with the lock, when the watchdog gives up on the device. It strands the segments that this
     * thread holds. May be null. */
    void (*give_up)(void *context);
    void *context;

    bool waiting;
    int ticks;
    STAILQ_ENTRY(fv_watch) link;
} fv_watch;

/* Call it as the thread starts and stops waiting for the device. Each call restarts the time allowed. */
static inline void fv_watch_set(fv_watch *watch, bool waiting)
{
    watch->waiting = waiting;
    watch->ticks = 0;
}

/* These four run without the lock. A new watchdog has no time limit; it is null if memory ran out. */
fv_watchdog *fv_watchdog_create(fv_lock *lock, fv_jobs *jobs);
fovea_status fv_watchdog_start(fv_watchdog *watchdog, fovea_error *err);
/* Waits for its thread to end, if it has one. */
void fv_watchdog_join(fv_watchdog *watchdog);
/* Accepts null. */
void fv_watchdog_destroy(fv_watchdog *watchdog);

/* Call it before the watchdog starts, without the lock. The watch must outlive the watchdog's thread. */
void fv_watchdog_add(fv_watchdog *watchdog, fv_watch *watch);

/* From now on, a wait that lasts for `ms` fails the device. */
void fv_watchdog_set_limit(fv_watchdog *watchdog, double ms);

/* For a watch's `give_up`: ends the segment, and keeps its job allocated. */
void fv_watchdog_strand(fv_watchdog *watchdog, fv_job_segment *segment);

bool fv_watchdog_gave_up(const fv_watchdog *watchdog);
/* Whether it gave up, and a thread has yet to return from the device. */
bool fv_watchdog_is_stuck(const fv_watchdog *watchdog);

#endif
