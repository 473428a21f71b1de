#include "server/core/core.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/core/planning.h"
#include "server/core/replies.h"
#include "server/core/requests.h"

/* ---- Planning ---- */

static fovea_status make_cache_keys(fv_task *task, fovea_error *err)
{
    const fv_wire_request *request = &task->request;
    fv_cache_key key;
    bool whole = fv_cache_request_key(request, task->job->fingerprint, &key);
    for (size_t i = 0; whole && i < request->item_count; i++) {
        if (task->job->results[i].error.status == FOVEA_OK)
            whole =
                fv_cache_item_key(&key, &request->items[i], task->message.payloads, &task->deliveries[i].key);
    }
    return whole ? FOVEA_OK : fv_fail_memory(err);
}

static bool uses_cache(const fv_task *task)
{
    return task->front->cache.limit && task->request.op == FV_OP_EMBED;
}

static fovea_status try_to_plan(fv_task *task, fovea_error *err)
{
    task->deliveries = calloc(task->request.item_count, sizeof *task->deliveries);
    if (!task->deliveries)
        return fv_fail_memory(err);
    FV_TRY(fv_plan_request(task->front->engine, &task->request, task->message.payloads,
                           fv_task_peer(task)->serial, fv_now_ms() - task->arrival_ms, &task->job, err));
    return uses_cache(task) ? make_cache_keys(task, err) : FOVEA_OK;
}

/* Runs on a worker, or on the front if it is quick. */
static void plan(void *subject)
{
    fv_task *task = subject;
    task->plan_error.status = try_to_plan(task, &task->plan_error);
    task->planned_ms = fv_now_ms();
}

/* Takes over the caller's hold. */
static void follow_plan(fv_task *task)
{
    fovea_error *error = &task->plan_error;
    if (!task->answered && error->status == FOVEA_OK) {
        if (task->request.op == FV_OP_PLAN) {
            fv_task_answer(task, fv_reply_job(task));
        } else if (fv_task_reserve(task, error) == FOVEA_OK) {
            fv_task_submit(task);
            return;
        }
    }
    if (!task->answered)
        fv_task_refuse(task, error);
    fv_task_release(task);
}

/* A connection has one worker at a time: its requests reach the engine in order, and it cannot keep the
 * others waiting. Those that were answered meanwhile are not planned. */
static void plan_next(fv_peer *peer)
{
    for (fv_task *task; (task = STAILQ_FIRST(&peer->unplanned));) {
        if (!task->answered) {
            fv_workers_start(task->front->workers, &task->errand);
            return;
        }
        STAILQ_REMOVE_HEAD(&peer->unplanned, waiting);
        fv_task_release(task);
    }
}

static void on_planned(void *subject)
{
    fv_task *task = subject;
    fv_peer *peer = fv_task_peer(task);
    STAILQ_REMOVE_HEAD(&peer->unplanned, waiting);
    plan_next(peer);
    follow_plan(task);
}

/* On success, the task has a hold of its own for the steps that follow. */
static fovea_status start_planning(fv_task *task, fovea_error *err)
{
    const fv_front *front = task->front;
    fv_peer *peer = fv_task_peer(task);
    if (front->draining)
        return fv_fail(err, FOVEA_BUSY, "the server is shutting down");
    if (peer->task_count >= (size_t)front->config->max_pending)
        return fv_fail(err, FOVEA_BUSY, "this connection has %zu requests in the server (max_pending)",
                       peer->task_count);

    /* On a stream, overtaking would let an older frame replace a newer one. */
    const bool first = STAILQ_EMPTY(&peer->unplanned), may_overtake = !task->request.stream;
    if ((first || may_overtake) && !uses_cache(task) &&
        fv_plans_quickly(&task->request, task->message.payloads)) {
        task->holds++;
        plan(task);
        follow_plan(task);
        return FOVEA_OK;
    }
    FV_TRY(fv_task_charge(task, 0, err));
    task->holds++;
    task->errand = (fv_errand){.work = plan, .done = {.run = on_planned, .subject = task}};
    STAILQ_INSERT_TAIL(&peer->unplanned, task, waiting);
    if (first)
        plan_next(peer);
    return FOVEA_OK;
}

/* ---- Cancelling ---- */

/* The engine answers for what it has, since it may be too late to stop it. */
static size_t cancel(fv_peer *peer, const json_t *id)
{
    size_t matched = 0;
    for (fv_task *task = LIST_FIRST(&peer->tasks); task; task = LIST_NEXT(task, link)) {
        if (task->answered || !json_equal(id, task->request.id))
            continue;
        matched++;
        if (task->submitted)
            fovea_cancel(task->job);
        else
            fv_task_refuse(task, &(fovea_error){FOVEA_CANCELLED, "the request was cancelled"});
    }
    return matched;
}

/* Stops the work of a peer's unanswered requests, and answers them with `why` if there is one. */
static size_t abandon(fv_peer *peer, const fovea_error *why)
{
    size_t count = 0;
    for (fv_task *task = LIST_FIRST(&peer->tasks); task; task = LIST_NEXT(task, link)) {
        if (task->answered)
            continue;
        count++;
        task->answered = true;
        if (task->submitted)
            fovea_cancel(task->job);
        if (why)
            fv_task_refuse(task, why);
        else
            task->front->metrics.dropped_replies++;
    }
    return count;
}

void fv_front_forget(fv_peer *peer)
{
    const size_t unanswered = abandon(peer, NULL), unsent = peer->unsent;
    if (unanswered || unsent)
        fv_log(FV_LOG_INFO, "a connection closed with %zu requests unanswered and %zu replies unsent",
               unanswered, unsent);
}

void fv_front_abandon(fv_front *front, const fovea_error *why)
{
    const fv_peers *peers = &front->router.peers;
    for (size_t fd = 0; fd < peers->capacity; fd++) {
        if (peers->by_fd[fd])
            abandon(peers->by_fd[fd], why);
    }
}

/* ---- Receiving ---- */

static fovea_status parse(fv_task *task, fovea_error *err)
{
    const fv_config *config = task->front->config;
    const fv_message *message = &task->message;
    const fovea_status status =
        fv_wire_request_parse(&task->request, message->header.data, message->header.bytes,
                              message->payload_count, (size_t)config->max_items, err);
    if (message->flaw == FOVEA_INTERNAL)
        return fv_fail_memory(err);
    if (message->flaw)
        return fv_fail(err, FOVEA_TOO_LARGE, "a request has at most %d payloads (max_payloads)",
                       FV_WIRE_MAX_PAYLOADS);
    FV_TRY(status);
    if (message->payload_bytes > (uint64_t)config->max_request_bytes)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "the payloads have %" PRIu64 " bytes, over the limit of %" PRId64
                       " (max_request_bytes)",
                       message->payload_bytes, config->max_request_bytes);
    if (task->request.parts && message->lockstep)
        return fv_fail(err, FOVEA_BAD_REQUEST, "parts needs a DEALER socket, since REQ takes only one reply");
    if (!config->allow_priority)
        task->request.priority = FV_MIN(task->request.priority, 0);
    return FOVEA_OK;
}

static fovea_status dispatch(fv_task *task, fovea_error *err)
{
    const fv_wire_request *request = &task->request;
    FV_TRY(parse(task, err));
    task->front->metrics.requests[request->op]++;
    if (request->op == FV_OP_INFO)
        fv_task_answer(task, fv_reply_info(task->front, request->id));
    else if (request->op == FV_OP_CANCEL)
        fv_task_answer(task, fv_reply_cancel(request->id, cancel(fv_task_peer(task), request->target)));
    else
        return start_planning(task, err);
    return FOVEA_OK;
}

bool fv_front_serve_one(fv_front *front)
{
    fv_message message;
    if (!fv_router_receive(&front->router, &message))
        return false;
    front->metrics.received_bytes += message.payload_bytes;
    fovea_error error;
    fv_task *task = fv_task_create(front, &message);
    if (!task) {
        (void)fv_fail_memory(&error);
        fv_router_send(&front->router, &message.route, fv_reply_error(front, NULL, &error), NULL, 0, NULL);
        fv_message_free(&message);
        return true;
    }
    if (dispatch(task, &error) != FOVEA_OK)
        fv_task_refuse(task, &error);
    fv_task_release(task);
    return true;
}
