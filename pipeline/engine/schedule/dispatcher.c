#include "pipeline/engine/schedule/dispatcher.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "pipeline/engine/device/usage.h"

struct fv_dispatcher {
    fv_stage_modules with;
    fv_completer *completer;
    pthread_t thread;
    bool running;

    double batch_wait_ms;
    double needed_at;   /* when the device will want the next batch */
    bool encoder_taken; /* a thread is launching a batch, or has borrowed the encoder */
    fv_watch watch;     /* of whichever thread launches */
};

/* The next batch. */
typedef struct choice {
    const fv_tower_settings *tower;
    double due; /* when to launch it; infinite if something else must happen first */
} choice;

/* Whether more waiting could not improve the tower's next batch. */
static bool has_full_batch(const fv_backlog *backlog, const fv_tower_settings *tower)
{
    const fv_queue *decoded = fv_backlog_decoded(backlog, tower);
    if (decoded->patches >= tower->capacity.patches)
        return true;
    fv_batch_usage usage = {0};
    for (const fv_job_segment *segment = fv_queue_first(decoded); segment; segment = fv_queue_next(segment))
        if (!fv_batch_usage_add(&usage, segment))
            return true;
    return usage.pictures == tower->capacity.segments;
}

/* The first decoded segment of the preferred tower, or null. Counts the towers that have one. */
static const fv_job_segment *first_decoded(const fv_stage_modules *with, int *towers)
{
    const fv_job_segment *best = NULL;
    for (int i = 0; i < with->settings->tower_count; i++) {
        const fv_job_segment *first =
            fv_queue_first(fv_backlog_decoded(with->backlog, with->settings->towers[i]));
        *towers += first != NULL;
        if (first && (!best || fv_shares_prefer(with->shares, first, best)))
            best = first;
    }
    return best;
}

static choice choose(const fv_dispatcher *dispatcher)
{
    const fv_stage_modules *with = &dispatcher->with;
    const int in_flight = fv_completer_in_flight(dispatcher->completer);
    int towers = 0;
    const fv_job_segment *first = first_decoded(with, &towers);
    if (!first || dispatcher->encoder_taken || in_flight == with->settings->batches)
        return (choice){.due = INFINITY};

    choice next = {first->tower, in_flight ? dispatcher->needed_at : 0};
    /* A tower may wait for a fuller batch only while the device has nothing else to do. */
    const double due = fmax(next.due, first->decode_ended + (towers == 1 ? dispatcher->batch_wait_ms : 0));
    if (due <= fv_now_ms() || !has_full_batch(with->backlog, next.tower))
        next.due = due;
    else if (!fv_shares_is_out_of_turn(with->shares, next.tower))
        next.due = 0;
    return next;
}

static void fill(const fv_stage_modules *with, fv_batch *batch)
{
    const int most_patches = fv_shares_batch_patches(with->shares, batch->tower);
    const double now = fv_now_ms();
    const fv_queue *decoded = fv_backlog_decoded(with->backlog, batch->tower);
    fv_batch_usage *usage = &batch->usage;
    for (fv_job_segment *segment; (segment = fv_queue_first(decoded));) {
        const bool too_long = usage->segments && usage->patches + fv_segment_patches(segment) > most_patches;
        if (too_long || !fv_batch_usage_add(usage, segment))
            break;
        fv_backlog_take(with->backlog, segment);
        segment->encode_started = now;
        batch->segments[usage->segments - 1] = segment;
    }
    fv_lock_signal(with->lock, FV_CAN_DECODE);
}

/* Holds the lock before and after. */
static void inject_faults(fv_dispatcher *dispatcher, fv_batch *batch)
{
    const fv_stage_modules *with = &dispatcher->with;
    if (fv_fault_strikes(with->fault, FV_FAULT_DEVICE))
        fv_error_set(&batch->error, FOVEA_INTERNAL, "an injected fault");
    if (!fv_fault_strikes(with->fault, FV_FAULT_HANG))
        return;
    fv_watch_set(&dispatcher->watch, true);
    while (!fv_watchdog_gave_up(with->watchdog))
        fv_lock_wait(with->lock, FV_ALARM);
    batch->error = *fv_jobs_device_failure(with->jobs);
}

/* Releases the lock for a call into the device. A host back end is not watched, since a CPU that is
 * slow to answer is only busy. */
static void enter_device(fv_dispatcher *dispatcher)
{
    const fv_stage_modules *with = &dispatcher->with;
    fv_watch_set(&dispatcher->watch, !with->settings->host_memory && !fv_watchdog_gave_up(with->watchdog));
    fv_lock_release(with->lock);
}

static void leave_device(fv_dispatcher *dispatcher)
{
    fv_lock_acquire(dispatcher->with.lock);
    fv_watch_set(&dispatcher->watch, false);
}

/* Without the lock. Returns how long it took. */
static double launch(const fv_stage_modules *with, fv_batch *batch)
{
    const double began = fv_now_ms();
    if (!batch->error.status && fv_encoder_upload(with->encoder, batch, &batch->error) == FOVEA_OK)
        fv_encoder_compute(with->encoder, batch);
    for (int i = 0; i < batch->usage.segments; i++)
        fv_free_pixels(batch->segments[i], with->budget);
    return fv_now_ms() - began;
}

/* Launches a batch, and waits until the device begins it. Holds the lock before and after. */
static void dispatch(fv_dispatcher *dispatcher, const fv_tower_settings *tower)
{
    const fv_stage_modules *with = &dispatcher->with;
    const fv_batch *ahead = fv_completer_last_launched(dispatcher->completer);
    fv_batch *batch = fv_completer_begin_batch(dispatcher->completer, tower);
    fill(with, batch);
    fv_shares_charge(with->shares, batch);
    const double least_compute_ms = batch->charged_ms;
    dispatcher->encoder_taken = true;
    inject_faults(dispatcher, batch);

    enter_device(dispatcher);
    const double launch_ms = launch(with, batch);
    leave_device(dispatcher);

    fv_completer_batch_launched(dispatcher->completer);
    if (!with->settings->host_memory)
        fv_statistics_count_upload(with->statistics, batch, launch_ms);
    fv_lock_signal(with->lock, FV_CAN_DECODE);
    if (ahead && !ahead->error.status && !fv_watchdog_gave_up(with->watchdog)) {
        fovea_error left_to_completer;
        enter_device(dispatcher);
        fv_batch_wait(ahead, &left_to_completer);
        leave_device(dispatcher);
    }
    dispatcher->encoder_taken = false;
    fv_lock_broadcast(with->lock, FV_QUIET);
    /* The next batch must be queued by the earliest time that this one could end. Launching it may take
     * longer than this launch did, if it is larger, so twice the time is allowed. */
    dispatcher->needed_at = fv_now_ms() + least_compute_ms - 2 * launch_ms;
}

void fv_dispatcher_launch_if_idle(fv_dispatcher *dispatcher)
{
    const fv_stage_modules *with = &dispatcher->with;
    fv_jobs_expire(with->jobs);
    if (with->settings->host_memory || fv_completer_in_flight(dispatcher->completer))
        return;
    fv_jobs_advance_texts(with->jobs);
    const choice next = choose(dispatcher);
    if (next.due > fv_now_ms())
        return;
    dispatch(dispatcher, next.tower);
    fv_lock_signal(with->lock, FV_CAN_DISPATCH);
}

static void *dispatcher_main(void *context)
{
    fv_dispatcher *dispatcher = context;
    const fv_stage_modules *with = &dispatcher->with;
    fv_lock_acquire(with->lock);
    while (!fv_lock_is_stopping(with->lock)) {
        fv_jobs_expire(with->jobs);
        fv_jobs_advance_texts(with->jobs);
        if (fv_jobs_deliver(with->jobs))
            continue;
        const choice next = choose(dispatcher);
        if (next.due <= fv_now_ms())
            dispatch(dispatcher, next.tower);
        else
            fv_lock_wait_until(with->lock, FV_CAN_DISPATCH,
                               fmin(next.due, fv_jobs_next_deadline(with->jobs)));
    }
    fv_lock_release(with->lock);
    return NULL;
}

double fv_dispatcher_queued_ms(const fv_dispatcher *dispatcher)
{
    const fv_stage_modules *with = &dispatcher->with;
    double ms = fmax(dispatcher->needed_at - fv_now_ms(), 0);
    for (int i = 0; i < with->settings->tower_count; i++) {
        const fv_tower_settings *tower = with->settings->towers[i];
        ms += (double)fv_backlog_decoded(with->backlog, tower)->patches *
              fv_shares_ms_per_row(with->shares, tower);
    }
    return ms;
}

void fv_dispatcher_set_batch_wait(fv_dispatcher *dispatcher, double ms)
{
    dispatcher->batch_wait_ms = ms;
    fv_lock_signal(dispatcher->with.lock, FV_CAN_DISPATCH);
}

void fv_dispatcher_borrow_encoder(fv_dispatcher *dispatcher)
{
    while (fv_jobs_count(dispatcher->with.jobs) || dispatcher->encoder_taken)
        fv_lock_wait(dispatcher->with.lock, FV_QUIET);
    dispatcher->encoder_taken = true;
}

void fv_dispatcher_return_encoder(fv_dispatcher *dispatcher)
{
    fv_lock *lock = dispatcher->with.lock;
    dispatcher->encoder_taken = false;
    fv_lock_broadcast(lock, FV_QUIET);
    fv_lock_signal(lock, FV_CAN_DISPATCH);
    fv_lock_signal(lock, FV_CAN_DECODE); /* the borrower may have held memory that a segment waits for */
}

fv_dispatcher *fv_dispatcher_create(const fv_stage_modules *modules, fv_completer *completer)
{
    fv_dispatcher *dispatcher = malloc(sizeof *dispatcher);
    if (!dispatcher)
        return NULL;
    *dispatcher = (fv_dispatcher){.with = *modules, .completer = completer};
    fv_watchdog_add(modules->watchdog, &dispatcher->watch); /* its batch is the completer's to strand */
    return dispatcher;
}

fovea_status fv_dispatcher_start(fv_dispatcher *dispatcher, fovea_error *err)
{
    FV_TRY(fv_thread_start(&dispatcher->thread, "fovea-dispatch", dispatcher_main, dispatcher, err));
    dispatcher->running = true;
    return FOVEA_OK;
}

void fv_dispatcher_join(fv_dispatcher *dispatcher)
{
    if (dispatcher->running)
        pthread_join(dispatcher->thread, NULL);
    dispatcher->running = false;
}

void fv_dispatcher_destroy(fv_dispatcher *dispatcher)
{
    free(dispatcher);
}
