/* A request waits, is in flight at a replica, perhaps waits again, and is then done: it gets one final reply.
 */
#include <fovea/client.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/clock.h"
#include "clients/c/fleet.h"

enum {
    MAX_MISHAPS = 3,     /* so that a request which kills servers does not go on to kill them all */
    STRAGGLER_MS = 1000, /* opening waits this long for the other replicas, once one is ready */
    STALE_MS = 1,        /* after this, sending first looks for broken links */
};

struct fovea_client {
    fv_fleet fleet;
    fv_exchanges unsettled; /* by_age, oldest first */
    fv_exchanges waiting;   /* by priority, then by age */
    fv_exchanges done;
    size_t pending;
    uint64_t serial;
    double advanced_ms;
    double served_ms; /* when a replica was last ready */
};

/* ---- Ends and new attempts, for an exchange that is in no place ---- */

static void settle(fovea_client *self, fv_exchange *exchange)
{
    exchange->reply.elapsed_ms = fv_now_ms() - exchange->start_ms;
    fv_exchange_drop_request(exchange);
    TAILQ_REMOVE(&self->unsettled, exchange, by_age);
    TAILQ_INSERT_TAIL(&self->done, exchange, place);
}

static void enqueue(fovea_client *self, fv_exchange *exchange)
{
    fv_exchange *before = TAILQ_LAST(&self->waiting, fv_exchanges);
    while (before && (before->priority < exchange->priority ||
                      (before->priority == exchange->priority && before->serial > exchange->serial)))
        before = TAILQ_PREV(before, fv_exchanges, place);
    if (before)
        TAILQ_INSERT_AFTER(&self->waiting, before, exchange, place);
    else
        TAILQ_INSERT_HEAD(&self->waiting, exchange, place);
}

/* The last attempt's error is in the reply, and stands if there is no other. `gone` if its replica is. */
static void retry_or_settle(fovea_client *self, fv_exchange *exchange, bool gone)
{
    const fv_fleet *fleet = &self->fleet;
    exchange->failed_attempts += exchange->reply.error.status != FOVEA_BUSY;
    bool again = exchange->failed_attempts < MAX_MISHAPS && !exchange->rows_had;
    if (fleet->options.impatient)
        again &= gone ? fleet->count > 1
                      : (size_t)exchange->reply.attempts < fleet->count && fv_fleet_has_room(fleet);
    if (exchange->last_attempt) {
        exchange->reply.lost = again = false;
        fv_error_set(&exchange->reply.error, FOVEA_CANCELLED,
                     "it was cancelled, or a newer one took its place");
    }
    if (again) {
        fv_exchange_drop_answer(exchange);
        enqueue(self, exchange);
    } else {
        settle(self, exchange);
    }
}

static void give_up_region(fv_exchange *exchange)
{
    fv_shared_region_discard(exchange->region);
    exchange->region = NULL;
}

static void send_cancel(const fv_exchange *exchange)
{
    char header[64 + FV_ID_SIZE];
    snprintf(header, sizeof header, "{\"v\":1,\"op\":\"cancel\",\"target\":\"%s\"}", exchange->id);
    fv_link_send(&exchange->replica->link, header, NULL, 0);
}

/* Takes an exchange from its place, and ends it with an error of the client's own. */
static void withdraw(fovea_client *self, fv_exchange *exchange, fovea_status status, const char *why)
{
    if (exchange->replica) {
        send_cancel(exchange);
        fv_replica_detach(exchange);
        give_up_region(exchange);
    } else {
        TAILQ_REMOVE(&self->waiting, exchange, place);
    }
    exchange->reply.lost = false;
    fv_error_set(&exchange->reply.error, status, "%s", why);
    settle(self, exchange);
}

static void time_out(fovea_client *self, fv_exchange *exchange, double ms)
{
    const bool busy = !exchange->replica && fv_fleet_count(&self->fleet, FV_REPLICA_READY);
    fovea_error why;
    if (busy) {
        fv_error_set(&why, FOVEA_BUSY, "the server was busy for %.0f ms", ms);
    } else if (exchange->replica) {
        fv_error_set(&why, FOVEA_DEADLINE, "%s did not answer within %.0f ms", exchange->endpoint, ms);
    } else {
        fv_fleet_explain(&self->fleet, &why);
        fv_error_set(&why, FOVEA_DEADLINE, "no server was ready within %.0f ms: %s", ms, why.message);
    }
    withdraw(self, exchange, why.status, why.message);
    exchange->reply.lost = !busy;
}

/* ---- Receiving ---- */

static fv_exchange *find_in_flight(const fv_replica *replica, const json_t *header)
{
    const char *id = json_string_value(json_object_get(header, "id"));
    fv_exchange *exchange = id ? TAILQ_FIRST(&replica->in_flight) : NULL;
    while (exchange && strcmp(exchange->id, id) != 0)
        exchange = TAILQ_NEXT(exchange, place);
    return exchange;
}

/* Moves the rest of a message into `exchange`. False if there was more than it has room for. */
static bool take_answer(fv_replica *replica, const zmq_msg_t *first, json_t *header, fv_exchange *exchange)
{
    const size_t count = fv_link_take_rest(&replica->link, first, exchange->frames, exchange->item_count);
    exchange->header = json_incref(header);
    exchange->frame_count = FV_MIN(count, exchange->item_count);
    return count == exchange->frame_count;
}

static void read_part(fovea_client *self, const zmq_msg_t *first, json_t *header, fv_exchange *whole)
{
    fv_exchange *part = fv_exchange_create_part(whole);
    if (!part) {
        fv_link_take_rest(&whole->replica->link, first, NULL, 0);
        withdraw(self, whole, FOVEA_INTERNAL, "out of host memory");
        return;
    }
    if (take_answer(whole->replica, first, header, part))
        fv_exchange_decode_part(part, whole);
    if (part->reply.count) {
        part->reply.elapsed_ms = fv_now_ms() - whole->start_ms;
        TAILQ_INSERT_TAIL(&self->done, part, place);
    } else {
        fovea_reply_free(&part->reply);
        whole->reply.malformed = true;
        withdraw(self, whole, FOVEA_INTERNAL, "the server sent a part that does not fit");
    }
}

static void read_final(fovea_client *self, const zmq_msg_t *first, json_t *header, fv_exchange *exchange)
{
    fv_replica *replica = exchange->replica;
    fovea_reply *reply = &exchange->reply;
    fv_replica_detach(exchange);
    reply->lost = false;
    reply->malformed = !take_answer(replica, first, header, exchange);
    if (reply->malformed)
        fv_error_set(&reply->error, FOVEA_INTERNAL, "the server's reply has too many frames");
    else
        fv_exchange_decode(exchange);
    fv_fleet_hear(&self->fleet, replica, header, exchange);

    if (json_object_get(header, "shm_refused") && !reply->shared) { /* the server is short of it */
        give_up_region(exchange);
        fv_region_pool_clear(replica->regions);
    }
    /* Nobody else cancels a request but the end of a server's drain. */
    const fovea_status status = reply->error.status;
    const bool elsewhere = (status == FOVEA_INTERNAL && !reply->malformed) ||
                           (status == FOVEA_CANCELLED && !exchange->last_attempt);
    if (status == FOVEA_BUSY || elsewhere)
        retry_or_settle(self, exchange, replica->state != FV_REPLICA_READY);
    else
        settle(self, exchange);
}

static void read_messages(fovea_client *self, fv_replica *replica)
{
    for (zmq_msg_t first; fv_link_take(&replica->link, &first); zmq_msg_close(&first)) {
        json_t *header = json_loadb(zmq_msg_data(&first), zmq_msg_size(&first), 0, NULL);
        fv_exchange *exchange = find_in_flight(replica, header);
        if (exchange && !json_is_true(json_object_get(header, "more"))) {
            read_final(self, &first, header, exchange);
        } else {
            if (exchange)
                read_part(self, &first, header, exchange);
            else
                fv_link_take_rest(&replica->link, &first, NULL, 0);
            fv_fleet_hear(&self->fleet, replica, header, NULL);
        }
        json_decref(header);
    }
}

/* ---- Sending ---- */

static bool same_stream(const fv_exchange *a, const fv_exchange *b)
{
    return a != b && a->stream && b->stream && !strcmp(a->stream, b->stream);
}

/* Only the replica that holds a stream's older request can put a newer one in its place. */
static fv_replica *choose(fovea_client *self, const fv_exchange *exchange)
{
    const fv_exchange *older = exchange->stream ? TAILQ_PREV(exchange, fv_exchanges, by_age) : NULL;
    for (; older; older = TAILQ_PREV(older, fv_exchanges, by_age))
        if (same_stream(older, exchange) && older->replica && older->replica->state == FV_REPLICA_READY)
            return older->replica;
    return fv_fleet_choose(&self->fleet, self->fleet.options.impatient);
}

static void transmit(fovea_client *self, fv_exchange *exchange, fv_replica *replica, double now)
{
    if (!exchange->plan && !exchange->parts) /* a part may outlive its request's region */
        exchange->region = fv_region_pool_take(replica->regions);
    char *header = fv_exchange_header(exchange, now);
    if (!header) {
        withdraw(self, exchange, FOVEA_INTERNAL, "out of host memory");
        return;
    }
    TAILQ_REMOVE(&self->waiting, exchange, place);
    fv_replica_attach(replica, exchange);
    exchange->reply.attempts++;
    fv_link_send(&replica->link, header, exchange->payloads, exchange->payload_count);
    free(header);
}

static double deadline_of(const fv_exchange *exchange)
{
    return exchange->deadline_ms > 0 ? exchange->start_ms + exchange->deadline_ms : INFINITY;
}

static void dispatch(fovea_client *self, double *wake_ms)
{
    const double outage_ms = self->fleet.options.outage_ms;
    for (fv_exchange *exchange; (exchange = TAILQ_FIRST(&self->waiting));) {
        const double now = fv_now_ms();
        const double give_up_ms = fv_fleet_count(&self->fleet, FV_REPLICA_READY)
                                      ? INFINITY
                                      : fmax(exchange->start_ms, self->served_ms) + outage_ms;
        fv_replica *replica = NULL;
        fovea_error why;
        if (now >= deadline_of(exchange)) {
            withdraw(self, exchange, FOVEA_DEADLINE, "the deadline passed before a server took the request");
        } else if ((replica = choose(self, exchange))) {
            transmit(self, exchange, replica, now);
        } else if (fv_fleet_explain(&self->fleet, &why) != FOVEA_DEADLINE) {
            withdraw(self, exchange, why.status, why.message);
        } else if (now >= give_up_ms) {
            time_out(self, exchange, outage_ms);
        } else {
            *wake_ms = fmin(*wake_ms, fmin(deadline_of(exchange), give_up_ms));
            return;
        }
    }
}

/* ---- Moving everything along ---- */

/* Does all that needs no waiting, and returns when there is more even if no message comes. */
static double advance(fovea_client *self)
{
    fv_fleet *fleet = &self->fleet;
    double wake_ms = INFINITY;
    if (fv_fleet_count(fleet, FV_REPLICA_READY))
        self->served_ms = fv_now_ms();
    for (size_t i = 0; i < fleet->count; i++)
        read_messages(self, fleet->replicas[i]);

    fv_exchanges orphans = TAILQ_HEAD_INITIALIZER(orphans);
    fv_fleet_tend(fleet, &orphans, &wake_ms);
    for (fv_exchange *exchange; (exchange = TAILQ_FIRST(&orphans));) {
        TAILQ_REMOVE(&orphans, exchange, place);
        give_up_region(exchange);
        exchange->reply.lost = true;
        retry_or_settle(self, exchange, true);
    }

    self->advanced_ms = fv_now_ms();
    fv_exchange *oldest;
    while ((oldest = TAILQ_FIRST(&self->unsettled)) &&
           self->advanced_ms >= oldest->start_ms + fleet->options.timeout_ms)
        time_out(self, oldest, fleet->options.timeout_ms);
    dispatch(self, &wake_ms);
    return oldest ? fmin(wake_ms, oldest->start_ms + fleet->options.timeout_ms) : wake_ms;
}

/* ---- The interface ---- */

/* Fails if a replica serves another model than the first did. Sets *all once each has had its say. */
static fovea_status check_first_answers(const fv_fleet *fleet, bool must_agree, bool *all, fovea_error *err)
{
    *all = true;
    for (size_t i = 0; i < fleet->count; i++) {
        const fv_replica *replica = fleet->replicas[i];
        *all &= replica->state != FV_REPLICA_GREETING || replica->trouble.status != FOVEA_OK;
        if (replica->trouble.status == FOVEA_MISMATCH && must_agree)
            return fv_fail(err, FOVEA_MISMATCH, "%s differs from %s: %s", replica->address,
                           fleet->info_address, replica->trouble.message);
    }
    return FOVEA_OK;
}

static fovea_status await_replicas(fovea_client *self, bool must_agree, fovea_error *err)
{
    fv_fleet *fleet = &self->fleet;
    for (double until_ms = fv_now_ms() + fleet->options.connect_timeout_ms;;) {
        const double wake_ms = advance(self), now = self->advanced_ms;
        bool all;
        fovea_error why;
        FV_TRY(check_first_answers(fleet, must_agree, &all, err));
        if (fv_fleet_count(fleet, FV_REPLICA_READY)) {
            if (all || now >= until_ms)
                return FOVEA_OK;
            until_ms = fmin(until_ms, now + STRAGGLER_MS);
        } else if (fv_fleet_explain(fleet, &why) != FOVEA_DEADLINE) {
            return fv_fail(err, why.status, "%s", why.message);
        } else if (now >= until_ms) {
            return fv_fail(err, FOVEA_DEADLINE, "no server was ready within %.0f ms: %s",
                           fleet->options.connect_timeout_ms, why.message);
        }
        fv_fleet_wait(fleet, fmin(wake_ms, until_ms));
    }
}

fovea_status fovea_client_open_sized(const fovea_client_options *options, size_t options_size,
                                     fovea_client **client, fovea_error *err)
{
    *client = NULL;
    fovea_client_options given = {0};
    if (options)
        FV_TRY(fv_import_struct(&given, sizeof given, options, options_size, "fovea_client_options", err));
    fovea_client *self = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    TAILQ_INIT(&self->unsettled);
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->done);
    fovea_status status = fv_fleet_open(&self->fleet, &given, err);
    if (status == FOVEA_OK)
        status = await_replicas(self, !given.fingerprint, err);
    if (status == FOVEA_OK)
        *client = self;
    else
        fovea_client_close(self);
    return status;
}

void fovea_client_close(fovea_client *client)
{
    if (!client)
        return;
    for (fv_exchange *exchange = TAILQ_FIRST(&client->unsettled), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, by_age);
        fovea_reply_free(&exchange->reply);
    }
    for (fv_exchange *exchange = TAILQ_FIRST(&client->done), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, place);
        fovea_reply_free(&exchange->reply);
    }
    fv_fleet_close(&client->fleet);
    free(client);
}

const fovea_server_info *fovea_client_info(const fovea_client *client)
{
    return &client->fleet.info;
}

size_t fovea_client_pending(const fovea_client *client)
{
    return client->pending;
}

/* The newer request takes the place of its stream's older ones: here if they wait, else at their replica. */
static void supersede(fovea_client *self, const fv_exchange *newer)
{
    for (fv_exchange *older = TAILQ_FIRST(&self->unsettled), *next; older; older = next) {
        next = TAILQ_NEXT(older, by_age);
        if (!same_stream(older, newer))
            continue;
        older->last_attempt = true;
        if (!older->replica)
            withdraw(self, older, FOVEA_CANCELLED, "a newer request on its stream took its place");
    }
}

static fovea_status submit(fovea_client *client, const fovea_query *query, fovea_error *err)
{
    if (fv_now_ms() > client->advanced_ms + STALE_MS) {
        fv_fleet_wait(&client->fleet, 0);
        advance(client);
    }
    fv_exchange *exchange;
    FV_TRY(fv_exchange_create(query, ++client->serial, &client->fleet.info, &exchange, err));
    if (exchange->stream)
        supersede(client, exchange);
    TAILQ_INSERT_TAIL(&client->unsettled, exchange, by_age);
    client->pending++;
    enqueue(client, exchange);
    dispatch(client, &(double){INFINITY});
    return FOVEA_OK;
}

/* Submits a query whose items are `item_size` bytes each, as the caller's header declared them. */
static fovea_status submit_sized(fovea_client *client, fovea_query query, size_t item_size, fovea_error *err)
{
    if (!query.items || !query.item_count || item_size == sizeof *query.items)
        return submit(client, &query, err);
    fovea_query_item *items = calloc(query.item_count, sizeof *items);
    fovea_status status = items ? FOVEA_OK : fv_fail_memory(err);
    for (size_t i = 0; i < query.item_count && status == FOVEA_OK; i++)
        status = fv_import_struct(&items[i], sizeof *items, (const char *)query.items + i * item_size,
                                  item_size, "fovea_query_item", err);
    query.items = items;
    if (status == FOVEA_OK)
        status = submit(client, &query, err);
    free(items);
    return status;
}

fovea_status fovea_client_send_sized(fovea_client *client, const fovea_query *query, size_t query_size,
                                     size_t item_size, fovea_error *err)
{
    fovea_query given;
    FV_TRY(fv_import_struct(&given, sizeof given, query, query_size, "fovea_query", err));
    return submit_sized(client, given, item_size, err);
}

void fovea_client_cancel(fovea_client *client, uint64_t tag)
{
    for (fv_exchange *exchange = TAILQ_FIRST(&client->unsettled), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, by_age);
        if (exchange->reply.tag != tag)
            continue;
        exchange->last_attempt = true;
        if (exchange->replica)
            send_cancel(exchange);
        else
            withdraw(client, exchange, FOVEA_CANCELLED, "it was cancelled before a server took it");
    }
}

fovea_reply *fovea_client_receive(fovea_client *client, double wait_ms)
{
    const double until_ms = wait_ms >= 0 ? fv_now_ms() + wait_ms : client->pending ? INFINITY : 0;
    for (double wake_ms = 0; TAILQ_EMPTY(&client->done);) {
        const bool signalled = !fv_fleet_wait(&client->fleet, fmin(wake_ms, until_ms));
        wake_ms = advance(client);
        if (signalled || client->advanced_ms >= until_ms)
            break;
    }
    fv_exchange *exchange = TAILQ_FIRST(&client->done);
    if (exchange) {
        TAILQ_REMOVE(&client->done, exchange, place);
        client->pending -= !exchange->reply.more;
    }
    return exchange ? &exchange->reply : NULL;
}

fovea_status fovea_client_embed_sized(fovea_client *client, const fovea_query *query, size_t query_size,
                                      size_t item_size, fovea_reply **reply, fovea_error *err)
{
    *reply = NULL;
    if (client->pending)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "fovea_client_embed needs an idle client, but %zu requests are pending",
                       client->pending);
    fovea_query whole;
    FV_TRY(fv_import_struct(&whole, sizeof whole, query, query_size, "fovea_query", err));
    whole.parts = false;
    FV_TRY(submit_sized(client, whole, item_size, err));
    while (!*reply)
        *reply = fovea_client_receive(client, -1);
    const fovea_error error = (*reply)->error;
    if (error.status == FOVEA_OK)
        return FOVEA_OK;
    fovea_reply_free(*reply);
    *reply = NULL;
    return fv_fail(err, error.status, "%s", error.message);
}
