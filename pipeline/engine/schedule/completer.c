#include "pipeline/engine/schedule/completer.h"

#include <stdlib.h>

#include "base/thread.h"
#include "pipeline/engine/schedule/video_result.h"

struct fv_completer {
    fv_stage_modules with;
    pthread_t thread;
    bool running;

    uint64_t begun, launched, completed; /* counts of batches, which number them for fv_encoder_batch */
    fv_watch watch;
};

int fv_completer_in_flight(const fv_completer *completer)
{
    return (int)(completer->begun - completer->completed);
}

const fv_batch *fv_completer_last_launched(const fv_completer *completer)
{
    if (completer->launched == completer->completed)
        return NULL;
    return fv_encoder_batch(completer->with.encoder, completer->launched - 1);
}

fv_batch *fv_completer_begin_batch(fv_completer *completer, const fv_tower_settings *tower)
{
    assert(completer->begun == completer->launched);
    fv_batch *batch = fv_encoder_batch(completer->with.encoder, completer->begun++);
    batch->tower = tower;
    batch->usage = (fv_batch_usage){0};
    batch->error.status = FOVEA_OK;
    batch->answered = false;
    return batch;
}

void fv_completer_batch_launched(fv_completer *completer)
{
    completer->launched++;
    fv_lock_signal(completer->with.lock, FV_CAN_COMPLETE);
}

/* Holds the lock before and after. */
static void end_segments(const fv_stage_modules *with, fv_batch *batch)
{
    for (int i = 0; i < batch->usage.segments; i++)
        batch->segments[i]->encoded = !batch->flags[i].not_finite && !batch->flags[i].returned;
    for (int i = 0; i < batch->usage.segments; i++) {
        fv_job_segment *segment = batch->segments[i];
        if (batch->flags[i].returned) {
            fv_statistics_count_return(with->statistics, segment);
            fv_jobs_segment_returned(with->jobs, segment);
            continue;
        }
        const fovea_error *error = segment->encoded ? NULL : &fv_not_finite_error;
        fovea_error video_error;
        if (segment->is_video && !error) {
            fv_lock_release(with->lock);
            if (fv_advance_video_result(segment, fv_model_describe(batch->tower->model)->dim, &video_error) !=
                FOVEA_OK)
                error = &video_error;
            fv_lock_acquire(with->lock);
        }
        fv_jobs_segment_encoded(with->jobs, segment, error);
    }
}

static void fail_segments(const fv_stage_modules *with, fv_batch *batch, const fovea_error *failure)
{
    fv_jobs_fail_device(with->jobs, failure);
    for (int i = 0; i < batch->usage.segments; i++)
        fv_jobs_segment_lost(with->jobs, batch->segments[i]);
}

/* Holds the lock before and after. */
static void complete_oldest(fv_completer *completer)
{
    const fv_stage_modules *with = &completer->with;
    fv_batch *batch = fv_encoder_batch(with->encoder, completer->completed);
    fovea_error failure =
        fv_watchdog_gave_up(with->watchdog) ? *fv_jobs_device_failure(with->jobs) : batch->error;
    fv_watch_set(&completer->watch, !failure.status && !with->settings->host_memory);
    const bool poll = fv_jobs_is_lone_query(with->jobs);
    fv_lock_release(with->lock);

    double ms = 0;
    if (!failure.status && fv_encoder_download(with->encoder, batch, poll, &failure) == FOVEA_OK)
        ms = fv_batch_compute_ms(batch);

    fv_lock_acquire(with->lock);
    fv_watch_set(&completer->watch, false);
    if (!batch->answered) {
        batch->answered = true;
        if (failure.status) {
            fail_segments(with, batch, &failure);
        } else {
            fv_statistics_count_batch(with->statistics, batch, ms);
            fv_shares_settle(with->shares, batch, ms);
            end_segments(with, batch);
        }
    }
    completer->completed++;
    fv_lock_signal(with->lock, FV_CAN_DISPATCH);
    fv_jobs_deliver(with->jobs);
}

static void *completer_main(void *context)
{
    fv_completer *completer = context;
    fv_lock *lock = completer->with.lock;
    fv_lock_acquire(lock);
    while (!fv_lock_is_stopping(lock)) {
        if (completer->completed < completer->launched)
            complete_oldest(completer);
        else
            fv_lock_wait(lock, FV_CAN_COMPLETE);
    }
    fv_lock_release(lock);
    return NULL;
}

static void strand_batches(void *context)
{
    fv_completer *completer = context;
    const fv_stage_modules *with = &completer->with;
    fv_encoder_disable_downloads(with->encoder);
    for (uint64_t number = completer->completed; number < completer->begun; number++) {
        fv_batch *batch = fv_encoder_batch(with->encoder, number);
        for (int i = 0; !batch->answered && i < batch->usage.segments; i++)
            fv_watchdog_strand(with->watchdog, batch->segments[i]);
        batch->answered = true;
    }
}

fv_completer *fv_completer_create(const fv_stage_modules *modules)
{
    fv_completer *completer = malloc(sizeof *completer);
    if (!completer)
        return NULL;
    *completer = (fv_completer){.with = *modules, .watch = {.give_up = strand_batches, .context = completer}};
    fv_watchdog_add(modules->watchdog, &completer->watch);
    return completer;
}

fovea_status fv_completer_start(fv_completer *completer, fovea_error *err)
{
    FV_TRY(fv_thread_start(&completer->thread, "fovea-complete", completer_main, completer, err));
    completer->running = true;
    return FOVEA_OK;
}

void fv_completer_join(fv_completer *completer)
{
    if (completer->running)
        pthread_join(completer->thread, NULL);
    completer->running = false;
}

void fv_completer_destroy(fv_completer *completer)
{
    free(completer);
}
