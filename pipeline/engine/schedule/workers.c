/* The decode workers: which task is next, and whether there is room for it.
 *
 * There is one worker more than decode_threads, and neither pictures nor video may have them all: reaching a
 * frame that lies far from its keyframe takes seconds. */
#include "base/clock.h"
#include "pipeline/engine/engine.h"

enum { LOOKAHEAD_BATCHES = 2 }; /* decoding further ahead would only hold memory */

static fv_task *first_available(const fovea_engine *engine, const fv_lane *lane)
{
    if (engine->decoding[lane->moving] == engine->settings.options.decode_threads)
        return NULL;
    fv_task *task = lane->waiting.first;
    while (task && task->run && task->run->busy)
        task = task->next;
    return task && task->run && !fv_reader_is_available(&engine->readers, task) ? NULL : task;
}

static fv_task *next_task(const fovea_engine *engine, int64_t *turn)
{
    const fv_load *capacity = &engine->settings.capacity;
    fv_task *best = NULL;
    const fv_lane *lane;
    LIST_FOREACH (lane, &engine->lanes, link) {
        fv_task *task = first_available(engine, lane);
        if (!task)
            continue;
        /* A lane may catch up after another's largest segment; a video that decodes slowly saves up less. */
        const int64_t offer = fv_lane_offer(task, lane->moving ? capacity->patches / 2 : capacity->rows);
        if (!best || fv_task_precedes(task, offer, best, *turn)) {
            best = task;
            *turn = offer;
        }
    }
    return best;
}

/* Only the next task may start, so small pictures cannot starve a large one of memory. Nor can it wait for
 * ever: whatever holds the budget is on its way to a batch, or a reader that can be closed. */
static fv_task *claim_task(fovea_engine *engine, size_t *reserved)
{
    int64_t turn = 0;
    fv_task *task = next_task(engine, &turn);
    if (!task)
        return NULL;
    const fv_task *last = engine->decoded.last;
    const int64_t lookahead = (int64_t)LOOKAHEAD_BATCHES * engine->settings.capacity.patches;
    if (engine->decoded.patches >= lookahead && !fv_task_precedes(task, turn, last, last->turn))
        return NULL;
    *reserved = fv_decode_need(engine, task);
    if (!fv_readers_reserve(&engine->readers, task, *reserved))
        return NULL;
    fv_lane_take(task, turn);
    return task;
}

/* Holds the lock before and after. */
static void work_on(fv_worker *worker, fv_task *task, size_t reserved)
{
    fovea_engine *engine = worker->engine;
    worker->task = task;
    task->job->decoding++;
    engine->decoding[task->moving]++;
    pthread_mutex_unlock(&engine->lock);

    fovea_error error;
    task->decode_started = fv_now_ms();
    const fovea_status status = fv_task_decode(worker, task, &reserved, &error);
    task->decode_ended = fv_now_ms();
    fv_budget_release(&engine->budget, reserved);
    if (status != FOVEA_OK)
        fv_task_free_pixels(engine, task);

    pthread_mutex_lock(&engine->lock);
    engine->decoding[task->moving]--;
    engine->totals.decode_ms += task->decode_ended - task->decode_started;
    task->job->decoding--;
    if (task->run)
        fv_reader_park(&engine->readers, task->run);
    if (worker->task)
        fv_task_decoded(engine, task, status == FOVEA_OK ? NULL : &error);
    worker->task = NULL;
}

void *fv_worker_main(void *context)
{
    fv_worker *worker = context;
    fovea_engine *engine = worker->engine;
    fv_warm_worker(worker);
    pthread_mutex_lock(&engine->lock);
    engine->workers_warm++;
    pthread_cond_broadcast(&engine->quiet);
    while (!engine->stopping) {
        fv_expire_jobs(engine);
        if (fv_deliver_jobs(engine))
            continue;
        size_t reserved;
        fv_task *task = claim_task(engine, &reserved);
        if (!task) {
            pthread_cond_wait(&engine->can_decode, &engine->lock);
            continue;
        }
        /* Each worker that finds work wakes the next, so that nobody has to wake them all. */
        pthread_cond_signal(&engine->can_decode);
        work_on(worker, task, reserved);
        fv_dispatch_if_idle(engine);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
