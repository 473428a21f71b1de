#include "clients/c/sender.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "clients/c/answer.h"

struct fv_sender {
    fv_fleet *fleet;
    const fv_retry_policy *policy;
    fv_exchanges unfinished; /* those that wait or are in flight, oldest first, linked through `by_age` */
    fv_exchanges waiting;    /* ordered by priority, then by age */
    fv_exchanges done;       /* parts and final replies that the caller has not taken */
    double last_ready_ms;    /* when a replica was last ready */
};

fv_sender *fv_sender_create(fv_fleet *fleet, const fv_retry_policy *policy)
{
    fv_sender *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (fv_sender){.fleet = fleet, .policy = policy};
    TAILQ_INIT(&self->unfinished);
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->done);
    return self;
}

void fv_sender_free(fv_sender *sender)
{
    if (!sender)
        return;
    for (fv_exchange *exchange = TAILQ_FIRST(&sender->unfinished), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, by_age);
        fovea_reply_free(&exchange->reply);
    }
    for (fv_exchange *exchange = TAILQ_FIRST(&sender->done), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, in_queue);
        fovea_reply_free(&exchange->reply);
    }
    free(sender);
}

/* ---- Finishing or retrying an exchange that is in no queue ---- */

static void finish(fv_sender *self, fv_exchange *exchange)
{
    exchange->reply.elapsed_ms = fv_now_ms() - exchange->start_ms;
    fv_exchange_drop_request(exchange);
    TAILQ_REMOVE(&self->unfinished, exchange, by_age);
    TAILQ_INSERT_TAIL(&self->done, exchange, in_queue);
}

static void enqueue(fv_sender *self, fv_exchange *exchange)
{
    fv_exchange *before = TAILQ_LAST(&self->waiting, fv_exchanges);
    while (before && (before->priority < exchange->priority ||
                      (before->priority == exchange->priority && before->serial > exchange->serial)))
        before = TAILQ_PREV(before, fv_exchanges, in_queue);
    if (before)
        TAILQ_INSERT_AFTER(&self->waiting, before, exchange, in_queue);
    else
        TAILQ_INSERT_HEAD(&self->waiting, exchange, in_queue);
}

/* `replica_gone` says that the last attempt's replica is down or draining. */
static bool may_retry(const fv_sender *self, const fv_exchange *exchange, bool replica_gone)
{
    /* After parts, another attempt would give the caller the same rows again. */
    if (exchange->failed_attempts >= FV_MAX_FAILED_ATTEMPTS || exchange->rows_received)
        return false;
    if (!self->policy->impatient)
        return true;
    const size_t replicas = fv_fleet_size(self->fleet);
    return replica_gone ? replicas > 1
                        : (size_t)exchange->reply.attempts < replicas && fv_fleet_has_room(self->fleet);
}

/* The reply holds the error of the attempt that just ended. Without a retry, that is the request's error. */
static void retry_or_finish(fv_sender *self, fv_exchange *exchange, bool replica_gone)
{
    exchange->failed_attempts += exchange->reply.error.status != FOVEA_BUSY;
    if (exchange->cancelled) {
        exchange->reply.lost = false;
        fv_error_set(&exchange->reply.error, FOVEA_CANCELLED,
                     "it was cancelled, or a newer one took its place");
        finish(self, exchange);
    } else if (may_retry(self, exchange, replica_gone)) {
        fv_exchange_drop_answer(exchange);
        enqueue(self, exchange);
    } else {
        finish(self, exchange);
    }
}

/* ---- Giving up an exchange that waits or is in flight ---- */

static void discard_region(fv_exchange *exchange)
{
    fv_shared_region_discard(exchange->region);
    exchange->region = NULL;
}

static void send_cancel(const fv_exchange *exchange)
{
    char header[64 + FV_ID_SIZE];
    snprintf(header, sizeof header, "{\"v\":1,\"op\":\"cancel\",\"target\":\"%s\"}", exchange->id);
    fv_link_send(fv_replica_link(exchange->replica), header, NULL, 0);
}

/* Finishes the exchange with an error of the client's own. A late answer will match no id, and be ignored. */
static void abandon(fv_sender *self, fv_exchange *exchange, fovea_status status, const char *why)
{
    if (exchange->replica) {
        send_cancel(exchange);
        fv_replica_detach(exchange);
        discard_region(exchange);
    } else {
        TAILQ_REMOVE(&self->waiting, exchange, in_queue);
    }
    exchange->reply.lost = false;
    fv_error_set(&exchange->reply.error, status, "%s", why);
    finish(self, exchange);
}

static void time_out(fv_sender *self, fv_exchange *exchange, double limit_ms)
{
    const bool busy = !exchange->replica && fv_fleet_ready_count(self->fleet);
    fovea_error why;
    if (busy) {
        fv_error_set(&why, FOVEA_BUSY, "the server was busy for %.0f ms", limit_ms);
    } else if (exchange->replica) {
        fv_error_set(&why, FOVEA_DEADLINE, "%s did not answer within %.0f ms", exchange->endpoint, limit_ms);
    } else {
        fv_fleet_explain(self->fleet, &why);
        fv_error_set(&why, FOVEA_DEADLINE, "no server was ready within %.0f ms: %s", limit_ms, why.message);
    }
    abandon(self, exchange, why.status, why.message);
    exchange->reply.lost = !busy;
}

/* ---- Receiving ---- */

/* Moves the rest of a message into `exchange`. Returns false if it has more frames than there are items. */
static bool take_answer(fv_replica *replica, const zmq_msg_t *first, json_t *header, fv_exchange *exchange)
{
    const size_t count =
        fv_link_take_rest(fv_replica_link(replica), first, exchange->frames, exchange->item_count);
    exchange->header = json_incref(header);
    exchange->frame_count = FV_MIN(count, exchange->item_count);
    return count == exchange->frame_count;
}

static void read_part(fv_sender *self, const zmq_msg_t *first, json_t *header, fv_exchange *whole)
{
    fv_exchange *part = fv_exchange_create_part(whole);
    if (!part) {
        fv_link_take_rest(fv_replica_link(whole->replica), first, NULL, 0);
        abandon(self, whole, FOVEA_INTERNAL, "out of host memory");
        return;
    }
    if (take_answer(whole->replica, first, header, part))
        fv_decode_part(part, whole);
    if (part->reply.count) {
        part->reply.elapsed_ms = fv_now_ms() - whole->start_ms;
        TAILQ_INSERT_TAIL(&self->done, part, in_queue);
    } else {
        fovea_reply_free(&part->reply);
        whole->reply.malformed = true;
        abandon(self, whole, FOVEA_INTERNAL, "the server sent a part that does not fit");
    }
}

static void read_final(fv_sender *self, const zmq_msg_t *first, json_t *header, fv_exchange *exchange)
{
    fv_replica *replica = exchange->replica;
    fovea_reply *reply = &exchange->reply;
    fv_replica_detach(exchange);
    reply->lost = false;
    reply->malformed = !take_answer(replica, first, header, exchange);
    if (reply->malformed)
        fv_error_set(&reply->error, FOVEA_INTERNAL, "the server's reply has too many frames");
    else
        fv_decode_answer(exchange);
    fv_fleet_observe(self->fleet, replica, header, exchange);

    /* The server is short of shared memory, so it gets back the regions that we are not using. */
    if (json_object_get(header, "shm_refused") && !reply->shared) {
        discard_region(exchange);
        fv_region_pool_clear(fv_replica_regions(replica));
    }
    /* A `cancelled` that we did not ask for comes from the end of a server's drain. */
    const fovea_status status = reply->error.status;
    const bool server_failed = (status == FOVEA_INTERNAL && !reply->malformed) ||
                               (status == FOVEA_CANCELLED && !exchange->cancelled);
    if (status == FOVEA_BUSY || server_failed)
        retry_or_finish(self, exchange, fv_replica_get_state(replica) != FV_REPLICA_READY);
    else
        finish(self, exchange);
}

static void read_messages(fv_sender *self, fv_replica *replica)
{
    fv_link *link = fv_replica_link(replica);
    for (zmq_msg_t first; fv_link_take(link, &first); zmq_msg_close(&first)) {
        json_t *header = json_loadb(zmq_msg_data(&first), zmq_msg_size(&first), 0, NULL);
        const char *id = json_string_value(json_object_get(header, "id"));
        fv_exchange *exchange = id ? fv_replica_find(replica, id) : NULL;
        if (exchange && !json_is_true(json_object_get(header, "more"))) {
            read_final(self, &first, header, exchange);
        } else {
            if (exchange)
                read_part(self, &first, header, exchange);
            else
                fv_link_take_rest(link, &first, NULL, 0);
            fv_fleet_observe(self->fleet, replica, header, NULL);
        }
        json_decref(header);
    }
}

/* ---- Sending ---- */

static const char *model_of(const fv_sender *self, const fv_exchange *exchange)
{
    const char *model = exchange->model ? exchange->model : fv_fleet_info(self->fleet)->model;
    return model ? model : "";
}

/* As in the server, each model has streams of its own. */
static bool same_stream(const fv_sender *self, const fv_exchange *a, const fv_exchange *b)
{
    return a != b && a->stream && b->stream && !strcmp(a->stream, b->stream) &&
           !strcmp(model_of(self, a), model_of(self, b));
}

/* Only the replica that holds a stream's older request can put a newer one in its place. */
static fv_replica *choose_replica(fv_sender *self, const fv_exchange *exchange)
{
    const fv_exchange *older = exchange->stream ? TAILQ_PREV(exchange, fv_exchanges, by_age) : NULL;
    for (; older; older = TAILQ_PREV(older, fv_exchanges, by_age))
        if (same_stream(self, older, exchange) && older->replica &&
            fv_fleet_may_use(self->fleet, older->replica, exchange->model))
            return older->replica;
    return fv_fleet_choose(self->fleet, exchange->model);
}

static void transmit(fv_sender *self, fv_exchange *exchange, fv_replica *replica, double now_ms)
{
    /* Parts take the socket, because the caller may keep one after it has freed the final reply. */
    if (!exchange->plan && !exchange->parts)
        exchange->region = fv_region_pool_take(fv_replica_regions(replica));
    char *header = fv_exchange_header(exchange, now_ms);
    if (!header) {
        abandon(self, exchange, FOVEA_INTERNAL, "out of host memory");
        return;
    }
    TAILQ_REMOVE(&self->waiting, exchange, in_queue);
    fv_replica_attach(replica, exchange);
    exchange->reply.attempts++;
    fv_link_send(fv_replica_link(replica), header, exchange->payloads, exchange->payload_count);
    free(header);
}

/* Sends or fails waiting exchanges, in order, until one has to wait. Returns when that one would fail. */
static double dispatch(fv_sender *self)
{
    const double outage_ms = self->policy->outage_ms;
    for (fv_exchange *exchange; (exchange = TAILQ_FIRST(&self->waiting));) {
        const double now_ms = fv_now_ms();
        const double deadline_ms =
            exchange->deadline_ms > 0 ? exchange->start_ms + exchange->deadline_ms : INFINITY;
        const double give_up_ms = fv_fleet_ready_count(self->fleet)
                                      ? INFINITY
                                      : fmax(exchange->start_ms, self->last_ready_ms) + outage_ms;
        fv_replica *replica = NULL;
        fovea_error why;
        if (now_ms >= deadline_ms)
            abandon(self, exchange, FOVEA_DEADLINE, "the deadline passed before a server took the request");
        else if ((replica = choose_replica(self, exchange)))
            transmit(self, exchange, replica, now_ms);
        else if (fv_fleet_explain(self->fleet, &why) != FOVEA_DEADLINE ||
                 fv_fleet_check_model(self->fleet, exchange->model, &why) != FOVEA_OK)
            abandon(self, exchange, why.status, why.message);
        else if (now_ms >= give_up_ms)
            time_out(self, exchange, outage_ms);
        else
            return fmin(deadline_ms, give_up_ms);
    }
    return INFINITY;
}

/* ---- The interface ---- */

/* Cancels the older requests of a stream. Those in flight are replaced by their server when `newer` comes. */
static void supersede(fv_sender *self, const fv_exchange *newer)
{
    for (fv_exchange *older = TAILQ_FIRST(&self->unfinished), *next; older; older = next) {
        next = TAILQ_NEXT(older, by_age);
        if (!same_stream(self, older, newer))
            continue;
        older->cancelled = true;
        if (!older->replica)
            abandon(self, older, FOVEA_CANCELLED, "a newer request on its stream took its place");
    }
}

void fv_sender_submit(fv_sender *sender, fv_exchange *exchange)
{
    if (exchange->stream)
        supersede(sender, exchange);
    TAILQ_INSERT_TAIL(&sender->unfinished, exchange, by_age);
    enqueue(sender, exchange);
    dispatch(sender);
}

void fv_sender_cancel(fv_sender *sender, uint64_t tag)
{
    for (fv_exchange *exchange = TAILQ_FIRST(&sender->unfinished), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, by_age);
        if (exchange->reply.tag != tag)
            continue;
        exchange->cancelled = true;
        if (exchange->replica)
            send_cancel(exchange);
        else
            abandon(sender, exchange, FOVEA_CANCELLED, "it was cancelled before a server took it");
    }
}

double fv_sender_advance(fv_sender *sender)
{
    fv_fleet *fleet = sender->fleet;
    if (fv_fleet_ready_count(fleet))
        sender->last_ready_ms = fv_now_ms();
    for (size_t i = 0; i < fv_fleet_size(fleet); i++)
        read_messages(sender, fv_fleet_replica(fleet, i));

    fv_exchanges orphans = TAILQ_HEAD_INITIALIZER(orphans);
    const double tend_ms = fv_fleet_tend(fleet, &orphans);
    for (fv_exchange *exchange; (exchange = TAILQ_FIRST(&orphans));) {
        TAILQ_REMOVE(&orphans, exchange, in_queue);
        discard_region(exchange);
        exchange->reply.lost = true;
        retry_or_finish(sender, exchange, true);
    }

    const double now_ms = fv_now_ms(), timeout_ms = sender->policy->timeout_ms;
    fv_exchange *oldest;
    while ((oldest = TAILQ_FIRST(&sender->unfinished)) && now_ms >= oldest->start_ms + timeout_ms)
        time_out(sender, oldest, timeout_ms);
    const double expiry_ms = oldest ? oldest->start_ms + timeout_ms : INFINITY;
    return fmin(fmin(tend_ms, expiry_ms), dispatch(sender));
}

bool fv_sender_has_reply(const fv_sender *sender)
{
    return !TAILQ_EMPTY(&sender->done);
}

fovea_reply *fv_sender_take_reply(fv_sender *sender)
{
    fv_exchange *exchange = TAILQ_FIRST(&sender->done);
    if (!exchange)
        return NULL;
    TAILQ_REMOVE(&sender->done, exchange, in_queue);
    return &exchange->reply;
}
