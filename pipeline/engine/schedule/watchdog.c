/* Answers everyone when the device hangs.
 *
 * A thread that is stuck in the driver cannot be stopped, and may wake at any time. So the watchdog ends that
 * thread's tasks for it, keeps their jobs allocated, and makes sure that it can no longer reach the memory of
 * users: payloads never go to the device uncopied, and the way of results is shut. */
#include <math.h>

#include "base/clock.h"
#include "pipeline/engine/engine.h"

/* It counts its own ticks rather than time, so that a process that was suspended does not blame the device.
 */
enum { TICKS = 8 };

void fv_wait_until(fovea_engine *engine, pthread_cond_t *signal, double ms)
{
    if (ms - fv_now_ms() > 1e9) {
        pthread_cond_wait(signal, &engine->lock);
        return;
    }
    const struct timespec until = {(time_t)(ms / 1e3), (long)(fmod(ms, 1e3) * 1e6)};
    pthread_cond_clockwait(signal, &engine->lock, CLOCK_MONOTONIC, &until);
}

bool fv_engine_is_stuck(const fovea_engine *engine)
{
    bool waiting = engine->dispatcher_watch.waiting || engine->completer_watch.waiting;
    for (int i = 0; i < engine->workers_started; i++)
        waiting |= engine->workers[i].watch.waiting;
    return engine->hung && waiting;
}

static bool is_overdue(fv_watch *watch)
{
    return watch->waiting && ++watch->ticks > TICKS;
}

static bool tick(fovea_engine *engine)
{
    bool overdue = is_overdue(&engine->dispatcher_watch);
    overdue |= is_overdue(&engine->completer_watch);
    for (int i = 0; i < engine->workers_started; i++)
        overdue |= is_overdue(&engine->workers[i].watch);
    return overdue;
}

static void strand(fovea_engine *engine, fv_task *task)
{
    task->job->stranded = true;
    task->job->shown.error = engine->failure;
    fv_task_settle(engine, task, &engine->failure);
}

static void give_up(fovea_engine *engine)
{
    fovea_error cause;
    fv_error_set(&cause, FOVEA_INTERNAL, "it has not answered for %g ms (watchdog_ms)",
                 engine->settings.options.watchdog_ms);
    engine->hung = true;
    fv_fail_engine(engine, &cause);
    fv_conveyor_shut(&engine->encoder.down);

    for (uint64_t number = engine->completed; number < engine->filled; number++) {
        fv_batch *batch = fv_batch_number(engine, number);
        for (int i = 0; !batch->answered && i < batch->load.segments; i++)
            strand(engine, batch->tasks[i]);
        batch->answered = true;
    }
    for (fv_worker *worker = engine->workers; worker < engine->workers + engine->workers_started; worker++) {
        if (worker->watch.waiting) {
            fv_task_start(worker->task);
            strand(engine, worker->task);
            worker->task = NULL;
        }
    }
    pthread_cond_broadcast(&engine->alarm);
    fv_deliver_jobs(engine);
}

void *fv_watchdog_main(void *context)
{
    fovea_engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping && !engine->hung) {
        fv_wait_until(engine, &engine->alarm, fv_now_ms() + engine->settings.options.watchdog_ms / TICKS);
        if (tick(engine))
            give_up(engine);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
