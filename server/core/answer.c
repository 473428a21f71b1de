/* A task's way from the engine to its client: any parts, and then the one final answer. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/core/replies.h"
#include "server/core/requests.h"

/* Keeps the task, and with it the arrays, until they have been written out. Then `sent` must release it. */
static void send_arrays(fv_task *task, char *header, const fovea_payload *arrays, size_t count,
                        void (*sent)(void *task))
{
    task->holds++;
    fv_router_send(&task->front->router, &task->message.route, header, arrays, count,
                   &(fv_note){.run = sent, .subject = task});
}

void fv_task_refuse(fv_task *task, const fovea_error *error)
{
    fv_front *front = task->front;
    front->metrics.request_errors[error->status]++;
    fv_log(error->status == FOVEA_INTERNAL ? FV_LOG_ERROR : FV_LOG_DEBUG, "a request failed with %s: %s",
           fovea_status_name(error->status), error->message);
    task->answered = true;
    fv_router_send(&front->router, &task->message.route, fv_reply_error(front, task->request.id, error), NULL,
                   0, NULL);
}

static void refuse_for_memory(fv_task *task)
{
    fovea_error error;
    (void)fv_fail_memory(&error);
    fv_task_refuse(task, &error);
}

void fv_task_answer(fv_task *task, char *header)
{
    task->answered = true;
    if (header)
        fv_router_send(&task->front->router, &task->message.route, header, NULL, 0, NULL);
    else
        refuse_for_memory(task);
}

/* The frame for the rows of an item that follow those already sent. */
static fovea_payload unsent_rows(const fv_task *task, size_t item, size_t end_byte)
{
    const fovea_result *result = &task->job->results[item];
    const size_t sent = fv_rows_bytes(result, task->deliveries[item].rows_sent);
    return (fovea_payload){(const char *)result->data + sent, task->region ? 0 : end_byte - sent};
}

/* ---- Parts ---- */

static void send_parts(void *subject)
{
    fv_task *task = subject;
    task->parts_posted = false;
    for (size_t i = 0; i < task->job->count && !task->answered; i++) {
        fv_delivery *delivery = &task->deliveries[i];
        const int64_t ready = delivery->rows_ready;
        char *header =
            ready > delivery->rows_sent ? fv_reply_part(task, i, ready - delivery->rows_sent) : NULL;
        if (!header)
            continue;
        const fovea_payload rows = unsent_rows(task, i, fv_rows_bytes(&task->job->results[i], ready));
        delivery->rows_sent = ready;
        send_arrays(task, header, &rows, 1, fv_task_release);
    }
}

/* Runs on any thread. Pieces that finish before the front gets to them leave as one part. */
static void on_part(void *user, fovea_job *job, const fovea_part *part)
{
    (void)job;
    fv_task *task = user;
    task->deliveries[part->item].rows_ready = part->first_row + part->rows;
    if (!atomic_exchange(&task->parts_posted, true))
        fv_mailbox_post(&task->front->mailbox, &task->parts_ready);
}

/* ---- The final answer ---- */

static void record(fv_task *task)
{
    const fovea_job *job = task->job;
    fv_front *front = task->front;
    fv_metrics *metrics = &front->metrics;
    for (const fovea_result *result = job->results; result < job->results + job->count; result++) {
        metrics->items[result->error.status]++;
        if (result->error.status == FOVEA_OK)
            *(task->region ? &metrics->shm_reply_bytes : &metrics->socket_reply_bytes) += result->bytes;
        else if (result->error.status == FOVEA_INTERNAL)
            fv_log(FV_LOG_ERROR, "an item failed with internal: %s", result->error.message);
    }
    task->answered_ms = fv_now_ms();
    const double total_ms = task->answered_ms - task->arrival_ms;
    fv_histogram_add(&metrics->stages[FV_STAGE_PLAN], task->planned_ms - task->arrival_ms);
    fv_histogram_add(&metrics->stages[FV_STAGE_DECODE], job->timing.decode_ms);
    fv_histogram_add(&metrics->stages[FV_STAGE_QUEUE], job->timing.queue_ms);
    fv_histogram_add(&metrics->stages[FV_STAGE_ENCODE], job->timing.encode_ms);
    fv_histogram_add(&metrics->stages[FV_STAGE_TOTAL], total_ms);
    front->typical_ms += (total_ms - front->typical_ms) / 8;
}

static void on_sent(void *subject)
{
    fv_task *task = subject;
    fv_histogram_add(&task->front->metrics.stages[FV_STAGE_SEND], fv_now_ms() - task->answered_ms);
    fv_task_release(task);
}

static void send_results(fv_task *task)
{
    const fovea_job *job = task->job;
    fovea_payload *arrays = calloc(job->count, sizeof *arrays);
    char *header = arrays ? fv_reply_job(task) : NULL;
    if (!header) {
        free(arrays);
        refuse_for_memory(task);
        return;
    }
    for (size_t i = 0; i < job->count; i++) {
        if (job->results[i].error.status == FOVEA_OK)
            arrays[i] = unsent_rows(task, i, job->results[i].bytes);
    }
    record(task);
    fv_task_drop_region(task);
    task->answered = true;
    send_arrays(task, header, arrays, job->count, on_sent);
    free(arrays);
}

static void conclude(void *subject)
{
    fv_task *task = subject;
    if (!task->answered && task->job->error.status != FOVEA_OK)
        fv_task_refuse(task, &task->job->error);
    else if (!task->answered)
        send_results(task);
    fv_task_drop_region(task);
    fv_task_release(task);
}

/* Runs on a worker. */
static void copy_entries_to_region(void *subject)
{
    const fv_task *task = subject;
    for (size_t i = 0; i < task->job->count; i++) {
        const fv_delivery *delivery = &task->deliveries[i];
        if (delivery->entry && task->job->results[i].error.status == FOVEA_OK)
            memcpy(fv_region_data(task->region) + delivery->offset, delivery->entry->data,
                   delivery->entry->bytes);
    }
}

static void finish_encoding(void *subject)
{
    fv_task *task = subject;
    fv_front *front = task->front;
    fv_task_drop_payloads(task);
    const bool good = task->job->error.status == FOVEA_OK;
    for (size_t i = 0; good && i < task->job->count; i++) {
        fv_delivery *delivery = &task->deliveries[i];
        if (delivery->hit)
            task->job->results[i].error.status = FOVEA_OK;
        else if (delivery->entry && task->job->results[i].error.status == FOVEA_OK)
            fv_cache_publish(&front->cache, delivery->entry);
    }
    if (good && task->region && front->cache.limit && !task->answered) {
        task->errand =
            (fv_errand){.work = copy_entries_to_region, .done = {.run = conclude, .subject = task}};
        fv_workers_start(front->workers, &task->errand);
    } else {
        conclude(task);
    }
}

/* Runs on any thread. */
static void on_encoded(void *user, fovea_job *job)
{
    (void)job;
    fv_task *task = user;
    fv_mailbox_post(&task->front->mailbox, &task->encoded);
}

void fv_task_submit(fv_task *task)
{
    for (size_t i = 0; i < task->job->count; i++) {
        if (task->deliveries[i].hit)
            task->job->results[i].error.status = FOVEA_CANCELLED; /* which makes the engine skip it */
    }
    task->submitted = true;
    task->parts_ready = (fv_note){.run = send_parts, .subject = task};
    task->encoded = (fv_note){.run = finish_encoding, .subject = task};
    if (task->request.parts)
        fovea_watch_parts(task->job, on_part);
    fovea_submit(task->job, on_encoded, task);
}
