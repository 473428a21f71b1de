/* What a task holds: its charges to the budget, and the memory for its arrays. */
#include "server/core/requests.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
    SEGMENT_OVERHEAD_BYTES = 2048, /* the records of a payload or a temporal patch, here and in the engine */
    JSON_EXPANSION = 8,            /* of a header, once parsed */
};

fv_task *fv_task_create(fv_front *front, const fv_message *message)
{
    fv_task *task = malloc(sizeof *task);
    if (task)
        *task = (fv_task){.front = front, .holds = 1, .message = *message, .arrival_ms = fv_now_ms()};
    return task;
}

static void refund(fv_task *task, uint64_t *charge)
{
    fv_budget_give(&task->front->budget, &fv_task_peer(task)->share, *charge);
    *charge = 0;
}

void fv_task_drop_payloads(fv_task *task)
{
    fv_message_drop_frames(&task->message);
    refund(task, &task->payload_charge);
}

void fv_task_drop_region(fv_task *task)
{
    if (task->region)
        fv_region_release(task->region);
    task->region = NULL;
}

void fv_task_release(void *subject)
{
    fv_task *task = subject;
    if (--task->holds)
        return;
    if (task->admitted) {
        LIST_REMOVE(task, link);
        fv_task_peer(task)->task_count--;
        task->front->tasks--;
    }
    for (size_t i = 0; task->deliveries && i < task->request.item_count; i++)
        fv_cache_release(task->deliveries[i].entry);
    free(task->deliveries);
    fovea_job_free(task->job);
    fv_task_drop_region(task);
    fv_arena_give(&task->block);
    fv_task_drop_payloads(task);
    refund(task, &task->reply_charge);
    fv_wire_request_free(&task->request);
    fv_message_free(&task->message);
    free(task);
}

/* ---- Reserving ---- */

static fovea_status no_room(uint64_t bytes, fovea_error *err)
{
    return fv_fail(err, FOVEA_BUSY,
                   "the queue (queue_bytes) has no room now for %" PRIu64 " more bytes from this client",
                   bytes);
}

static uint64_t overhead(const fv_task *task)
{
    size_t segments = task->message.payload_count;
    for (size_t i = 0; task->job && i < task->job->count; i++) {
        if (task->job->results[i].error.status == FOVEA_OK && task->job->results[i].timestamps)
            segments += (size_t)task->job->results[i].grid_thw[0];
    }
    return segments * SEGMENT_OVERHEAD_BYTES + task->message.header.bytes * JSON_EXPANSION;
}

fovea_status fv_task_charge(fv_task *task, uint64_t array_bytes, fovea_error *err)
{
    fv_front *front = task->front;
    fv_peer *peer = fv_task_peer(task);
    const uint64_t payloads = task->message.payload_bytes, reply = array_bytes + overhead(task);
    refund(task, &task->payload_charge);
    refund(task, &task->reply_charge);
    if (payloads + reply > front->budget.limit)
        return fv_fail(
            err, FOVEA_TOO_LARGE,
            "the payloads and the reply need %" PRIu64 " bytes, over the limit of %" PRIu64
            " (queue_bytes); send fewer items at once, or ask for fewer pixels or a narrower dtype",
            payloads + reply, front->budget.limit);
    if (!fv_budget_take(&front->budget, &peer->share, payloads + reply))
        return no_room(payloads + reply, err);
    task->payload_charge = payloads;
    task->reply_charge = reply;
    if (!task->admitted) {
        task->admitted = true;
        LIST_INSERT_HEAD(&peer->tasks, task, link);
        peer->task_count++;
        front->tasks++;
    }
    return FOVEA_OK;
}

/* Puts the arrays end to end, and returns their size. */
static size_t lay_out(fv_task *task)
{
    size_t bytes = 0;
    for (size_t i = 0; i < task->job->count; i++) {
        const fovea_result *result = &task->job->results[i];
        task->deliveries[i].offset = bytes;
        if (result->error.status == FOVEA_OK)
            bytes += FV_ROUND_UP(result->bytes, FV_WIRE_ALIGNMENT);
    }
    return bytes;
}

/* A client can write to its region, so nothing is ever cached from there: the engine writes to the entry,
 * which is copied to the region at the end. Parts cannot wait for that, and go uncached. */
static void consult_cache(fv_task *task, fv_delivery *delivery, size_t bytes)
{
    fv_front *front = task->front;
    delivery->entry = fv_cache_find(&front->cache, &delivery->key);
    delivery->hit = delivery->entry != NULL;
    ++*(delivery->hit ? &front->metrics.cache_hits : &front->metrics.cache_misses);
    if (!delivery->hit && !(task->region && task->request.parts))
        delivery->entry = fv_cache_draft(&front->cache, &delivery->key, bytes);
}

static void place(fv_task *task, unsigned char *memory)
{
    for (size_t i = 0; i < task->job->count; i++) {
        fovea_result *result = &task->job->results[i];
        fv_delivery *delivery = &task->deliveries[i];
        if (result->error.status != FOVEA_OK)
            continue;
        if (task->front->cache.limit)
            consult_cache(task, delivery, result->bytes);
        result->data = delivery->entry ? delivery->entry->data : memory + delivery->offset;
    }
}

fovea_status fv_task_reserve(fv_task *task, fovea_error *err)
{
    fv_front *front = task->front;
    const size_t bytes = lay_out(task);
    if (task->request.shm && front->regions)
        task->region = fv_region_claim(front->regions, task->request.shm, bytes, &task->region_refusal);
    else if (task->request.shm)
        task->region_refusal = "this server's shared memory is off";

    FV_TRY(fv_task_charge(task, task->region && !front->cache.limit ? 0 : bytes, err));
    if (!task->region && !fv_arena_take(&front->arena, &task->block, bytes))
        return no_room(bytes, err);
    place(task, task->region ? fv_region_data(task->region) : task->block.data);
    return FOVEA_OK;
}
