/* The dispatcher packs decoded tasks into batches and launches them.
 *
 * At most one batch is queued behind the one that computes. A full batch is queued at once. One with room
 * to spare is held until the device is about to need it, which for an idle device is now. */
#include <math.h>

#include "base/clock.h"
#include "pipeline/engine/engine.h"

/* Whether more waiting could not improve the next batch. */
static bool has_full_batch(const fovea_engine *engine)
{
    if (engine->decoded.patches >= engine->settings.capacity.patches)
        return true;
    fv_load load = {0};
    for (const fv_task *task = engine->decoded.first; task; task = task->next)
        if (!fv_encoder_fit(&engine->encoder, &load, task))
            return true;
    return load.segments == engine->settings.capacity.segments;
}

/* When to launch the next batch; infinite if that takes another event than the passing of time. */
static double launch_time(const fovea_engine *engine)
{
    const uint64_t in_flight = engine->launched - engine->completed;
    if (!engine->decoded.first || engine->encoder_taken || in_flight == (uint64_t)engine->settings.batches)
        return INFINITY;
    const double waited = engine->decoded.first->decode_ended + engine->batch_wait_ms;
    const double due = in_flight ? fmax(engine->needed_at, waited) : waited;
    return due > fv_now_ms() && has_full_batch(engine) ? 0 : due;
}

static void fill(fovea_engine *engine, fv_batch *batch)
{
    const double now = fv_now_ms();
    batch->load = (fv_load){0};
    batch->error.status = FOVEA_OK;
    batch->answered = false;
    engine->filled++;
    for (fv_task *task;
         (task = engine->decoded.first) && fv_encoder_fit(&engine->encoder, &batch->load, task);) {
        fv_task_start(task);
        fv_lanes_advance(&engine->lanes, task);
        task->job->encoding = true;
        task->encode_started = now;
        batch->tasks[batch->load.segments - 1] = task;
    }
    pthread_cond_signal(&engine->can_decode);
}

/* Holds the lock before and after. */
static void inject_faults(fovea_engine *engine, fv_batch *batch)
{
    if (fv_fault_strikes(&engine->fault, FV_FAULT_DEVICE))
        fv_error_set(&batch->error, FOVEA_INTERNAL, "an injected fault");
    if (!fv_fault_strikes(&engine->fault, FV_FAULT_HANG))
        return;
    engine->dispatcher_watch = (fv_watch){.waiting = true};
    while (!engine->hung)
        pthread_cond_wait(&engine->alarm, &engine->lock);
    batch->error = engine->failure;
}

static void launch(fovea_engine *engine, fv_batch *batch)
{
    if (!batch->error.status && fv_encoder_upload(&engine->encoder, batch, &batch->error) == FOVEA_OK)
        fv_encoder_compute(&engine->encoder, batch);
    for (int i = 0; i < batch->load.segments; i++)
        fv_task_free_pixels(engine, batch->tasks[i]);
}

/* Launches a batch and waits until the device begins it. The next one is needed at the earliest that this
 * one could end, less the time that launching takes. Holds the lock before and after. */
static void dispatch(fovea_engine *engine)
{
    fv_batch *batch = fv_batch_number(engine, engine->launched);
    const fv_batch *ahead =
        engine->launched > engine->completed ? fv_batch_number(engine, engine->launched - 1) : NULL;
    fill(engine, batch);
    const double least_ms = batch->load.rows * engine->ms_per_row;
    engine->encoder_taken = true;
    inject_faults(engine, batch);
    const bool host = engine->backend->host_memory; /* whose speed is no sign of its health */
    engine->dispatcher_watch = (fv_watch){.waiting = !host && !engine->hung};
    pthread_mutex_unlock(&engine->lock);

    const double began = fv_now_ms();
    launch(engine, batch);
    const double launch_ms = fv_now_ms() - began;

    pthread_mutex_lock(&engine->lock);
    engine->launched++;
    engine->totals.upload_ms += host ? 0 : launch_ms;
    pthread_cond_signal(&engine->can_complete);
    pthread_cond_signal(&engine->can_decode);
    if (ahead && !ahead->error.status && !engine->hung) {
        engine->dispatcher_watch.ticks = 0;
        pthread_mutex_unlock(&engine->lock);
        fovea_error left_to_completer;
        engine->backend->ops->event_wait(ahead->computed, &left_to_completer);
        pthread_mutex_lock(&engine->lock);
    }
    engine->dispatcher_watch.waiting = false;
    engine->encoder_taken = false;
    pthread_cond_broadcast(&engine->quiet);
    /* Twice the time, since the next batch may be the larger one. */
    engine->needed_at = fv_now_ms() + least_ms - 2 * launch_ms;
}

void fv_dispatch_if_idle(fovea_engine *engine)
{
    fv_expire_jobs(engine);
    if (engine->backend->host_memory || engine->launched > engine->completed ||
        launch_time(engine) > fv_now_ms())
        return;
    dispatch(engine);
    pthread_cond_signal(&engine->can_dispatch);
}

void *fv_dispatcher_main(void *context)
{
    fovea_engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        fv_expire_jobs(engine);
        if (fv_deliver_jobs(engine))
            continue;
        const double due = launch_time(engine);
        if (due <= fv_now_ms())
            dispatch(engine);
        else
            fv_wait_until(engine, &engine->can_dispatch, fmin(due, engine->next_deadline));
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
