/* A request inside the server. front.c takes it as far as the engine, and answer.c from there:
 *
 *     parse ─> plan (perhaps on a worker) ─> reserve ─> submit ─> parts ─> answer ─> written out
 *
 * A cancellation or a drain may answer it at any step, and later steps then only let go of it. */
#ifndef FV_SERVER_CORE_REQUESTS_H
#define FV_SERVER_CORE_REQUESTS_H

#include <stdatomic.h>

#include "server/core/core.h"

/* One item's array, on its way to the client. */
typedef struct fv_delivery {
    size_t offset; /* in the task's block or region */
    fv_cache_key key;
    fv_cache_entry *entry; /* if there is one, the array lies there instead */
    bool hit;
    _Atomic int64_t rows_ready; /* set by the engine's threads */
    int64_t rows_sent;          /* as parts */
} fv_delivery;

typedef struct fv_task {
    fv_front *front;
    int holds; /* one for the step that it is at, and one for each message that is being sent */
    fv_message message;
    fv_wire_request request;
    double arrival_ms, planned_ms, answered_ms;

    /* From planning. Until that is done, they are the worker's. */
    fovea_error plan_error;
    fovea_job *job;
    fv_delivery *deliveries;

    fv_block block; /* for the arrays, unless they go to a region */
    fv_region *region;
    const char *region_refusal;
    uint64_t payload_charge, reply_charge;

    bool admitted, submitted, answered;
    atomic_bool parts_posted;
    fv_note parts_ready, encoded;
    fv_errand errand;
    LIST_ENTRY(fv_task) link;      /* in its peer's `tasks`, if admitted */
    STAILQ_ENTRY(fv_task) waiting; /* in its peer's `unplanned` */
} fv_task;

/* Takes over the message, unless it returns null. */
fv_task *fv_task_create(fv_front *front, const fv_message *message);
/* Takes an fv_task. The last release frees it, and gives back all that it reserved. */
void fv_task_release(void *subject);

/* Replaces the task's charges to the budget, or fails with FOVEA_BUSY or FOVEA_TOO_LARGE. The first success
 * admits it. `array_bytes` are those that the budget must cover. */
fovea_status fv_task_charge(fv_task *task, uint64_t array_bytes, fovea_error *err);
/* Finds memory for a planned task's arrays, and those of them that the cache has. */
fovea_status fv_task_reserve(fv_task *task, fovea_error *err);
void fv_task_drop_payloads(fv_task *task);
void fv_task_drop_region(fv_task *task);

/* Hands a reserved task to the engine, and answers it when that is done. Takes over the caller's hold. */
void fv_task_submit(fv_task *task);
/* Sends a final answer without frames. Takes over `header`; null stands for a lack of memory. */
void fv_task_answer(fv_task *task, char *header);
void fv_task_refuse(fv_task *task, const fovea_error *error);

static inline fv_peer *fv_task_peer(const fv_task *task)
{
    return task->message.route.peer;
}

/* The size of `rows` steps along an array's first axis. */
static inline size_t fv_rows_bytes(const fovea_result *result, int64_t rows)
{
    return rows ? result->bytes / (size_t)result->shape[0] * (size_t)rows : 0;
}

#endif
