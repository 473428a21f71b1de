#include "clients/c/replica.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

struct fv_replica {
    char address[FV_ADDRESS_SIZE];
    const char *ping;
    const fv_retry_policy *policy;
    fv_replica_state state;
    fv_link link;
    fv_region_pool *regions;
    json_t *fingerprints; /* of its models, by name */
    fovea_error last_error;

    double due_ms;       /* when to connect if it is down, and when to give up if it is connecting */
    double reconnect_ms; /* the last pause before connecting; 0 after a successful request */
    double heard_ms;     /* when its last message came */
    double pinged_ms;    /* when the unanswered ping was sent; 0 if there is none */

    fv_exchanges in_flight;
    size_t in_flight_count, in_flight_bytes;
    double backlog;    /* other clients' work there, in requests like ours */
    double window;     /* how many requests may be in flight; infinite until it answers `busy` */
    double backoff_ms; /* the last pause after `busy`; 0 after a successful request */
    double resume_ms;  /* when that pause ends */
};

fv_replica *fv_replica_create(const char *address, const char *ping, const fv_retry_policy *policy)
{
    fv_replica *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    snprintf(self->address, sizeof self->address, "%s", address);
    self->ping = ping;
    self->policy = policy;
    TAILQ_INIT(&self->in_flight);
    return self;
}

void fv_replica_free(fv_replica *replica)
{
    fv_link_close(&replica->link);
    fv_region_pool_close(replica->regions);
    json_decref(replica->fingerprints);
    free(replica);
}

const char *fv_replica_address(const fv_replica *replica)
{
    return replica->address;
}

fv_replica_state fv_replica_get_state(const fv_replica *replica)
{
    return replica->state;
}

const fovea_error *fv_replica_last_error(const fv_replica *replica)
{
    return &replica->last_error;
}

fv_link *fv_replica_link(fv_replica *replica)
{
    return &replica->link;
}

fv_region_pool *fv_replica_regions(fv_replica *replica)
{
    return replica->regions;
}

json_t *fv_replica_fingerprint(const fv_replica *replica, const char *model)
{
    return json_object_get(replica->fingerprints, model);
}

/* ---- The connection ---- */

static void ping(fv_replica *self, double now_ms)
{
    fv_link_send(&self->link, self->ping, NULL, 0);
    self->pinged_ms = now_ms;
}

/* A frozen server keeps its connections open, so only an unanswered ping tells it from a slow one. Returns
 * when to check again. */
static double check_silence(fv_replica *self, double now_ms)
{
    const double silence_ms = self->policy->silence_ms;
    if (self->pinged_ms == 0) {
        const double ping_ms = self->heard_ms + silence_ms / FV_PINGS_PER_SILENCE;
        if (now_ms < ping_ms)
            return ping_ms;
        ping(self, now_ms);
    }
    const double limit_ms =
        self->pinged_ms + silence_ms + (double)self->in_flight_bytes / FV_SLOWEST_UPLOAD_BYTES_PER_MS;
    if (now_ms >= limit_ms)
        fv_error_set(&self->link.broken, FOVEA_DEADLINE, "it was silent for %.0f ms",
                     now_ms - self->heard_ms);
    return limit_ms;
}

double fv_replica_tend(fv_replica *replica, fv_connector *connector, bool others_ready, double now_ms)
{
    fovea_error *broken = &replica->link.broken;
    if (replica->state == FV_REPLICA_DOWN) {
        if (now_ms < replica->due_ms)
            return replica->due_ms;
        fv_link_open(&replica->link, connector, replica->address);
        ping(replica, now_ms);
        replica->state = FV_REPLICA_CONNECTING;
        replica->due_ms = now_ms + replica->policy->silence_ms;
    }
    if (replica->state == FV_REPLICA_CONNECTING) {
        if (now_ms >= replica->due_ms && broken->status == FOVEA_OK)
            fv_error_set(broken, FOVEA_DEADLINE, "it does not answer");
        return replica->due_ms;
    }
    if (replica->state == FV_REPLICA_DRAINING && !replica->in_flight_count)
        fv_error_set(broken, FOVEA_DEADLINE, "it is stopping");
    const double resume_ms = replica->resume_ms > now_ms ? replica->resume_ms : INFINITY;
    return others_ready && replica->in_flight_count ? fmin(resume_ms, check_silence(replica, now_ms))
                                                    : resume_ms;
}

void fv_replica_set_ready(fv_replica *replica, const json_t *info, bool shared_memory)
{
    replica->regions =
        fv_region_pool_open(shared_memory ? json_string_value(json_object_get(info, "shm_socket")) : NULL);
    json_decref(replica->fingerprints);
    replica->fingerprints = json_incref(json_object_get(info, "fingerprints"));
    replica->state = FV_REPLICA_READY;
    replica->last_error = (fovea_error){0};
    replica->window = INFINITY;
    replica->backlog = replica->resume_ms = replica->backoff_ms = 0;
}

void fv_replica_disconnect(fv_replica *replica, fv_exchanges *orphans, double now_ms)
{
    replica->last_error = replica->link.broken;
    for (fv_exchange *exchange; (exchange = TAILQ_FIRST(&replica->in_flight));) {
        fv_replica_detach(exchange);
        fv_error_set(&exchange->reply.error, FOVEA_INTERNAL, "%s did not answer: %s", replica->address,
                     replica->last_error.message);
        TAILQ_INSERT_TAIL(orphans, exchange, in_queue);
    }
    fv_link_close(&replica->link);
    fv_region_pool_close(replica->regions);
    replica->regions = NULL;
    replica->state = FV_REPLICA_DOWN;
    replica->reconnect_ms = FV_CLAMP(2 * replica->reconnect_ms, FV_FIRST_RECONNECT_MS, FV_MAX_RECONNECT_MS);
    replica->due_ms = now_ms + fv_with_jitter(replica->reconnect_ms);
}

bool fv_replica_is_failing(const fv_replica *replica)
{
    return replica->reconnect_ms > 0;
}

void fv_replica_reconnect_now(fv_replica *replica, double now_ms)
{
    if (replica->state == FV_REPLICA_DOWN)
        replica->due_ms = now_ms;
}

/* ---- Requests in flight ---- */

void fv_replica_attach(fv_replica *replica, fv_exchange *exchange)
{
    TAILQ_INSERT_TAIL(&replica->in_flight, exchange, in_queue);
    replica->in_flight_count++;
    replica->in_flight_bytes += exchange->payload_bytes;
    exchange->replica = replica;
    memcpy(exchange->endpoint, replica->address, sizeof exchange->endpoint);
}

void fv_replica_detach(fv_exchange *exchange)
{
    fv_replica *replica = exchange->replica;
    TAILQ_REMOVE(&replica->in_flight, exchange, in_queue);
    replica->in_flight_count--;
    replica->in_flight_bytes -= exchange->payload_bytes;
    exchange->replica = NULL;
}

fv_exchange *fv_replica_find(const fv_replica *replica, const char *id)
{
    fv_exchange *exchange = TAILQ_FIRST(&replica->in_flight);
    while (exchange && strcmp(exchange->id, id) != 0)
        exchange = TAILQ_NEXT(exchange, in_queue);
    return exchange;
}

/* ---- Load ---- */

/* The requests still in flight are those that the server had room for, so their number becomes the window.
 * Refusals that come during the pause belong to the same burst, and do not lengthen it. */
static void back_off(fv_replica *self, double retry_after_ms)
{
    self->window = FV_MAX((double)self->in_flight_count, 1);
    if (self->heard_ms < self->resume_ms)
        return;
    self->backoff_ms = FV_CLAMP(2 * self->backoff_ms, FV_FIRST_BACKOFF_MS, FV_MAX_BACKOFF_MS);
    self->resume_ms =
        self->heard_ms + fv_with_jitter(fmax(self->backoff_ms, fmin(retry_after_ms, FV_MAX_RETRY_AFTER_MS)));
}

void fv_replica_observe(fv_replica *replica, const json_t *header, const fovea_reply *reply,
                        double patches_per_request)
{
    replica->heard_ms = fv_now_ms();
    replica->pinged_ms = 0;
    if (replica->state != FV_REPLICA_READY)
        return;
    if (json_is_true(json_object_get(header, "draining")) ||
        json_is_true(json_object_get(json_object_get(header, "error"), "draining")))
        replica->state = FV_REPLICA_DRAINING;

    if (reply && reply->error.status == FOVEA_OK) {
        replica->window += 1.0 / FV_SUCCESSES_PER_SLOT;
        replica->reconnect_ms = replica->resume_ms = replica->backoff_ms = 0;
    } else if (reply && (reply->error.status == FOVEA_BUSY || reply->error.status == FOVEA_INTERNAL)) {
        back_off(replica, reply->retry_after_ms);
    }

    const json_t *queued = json_object_get(header, "queued_patches");
    if (queued && patches_per_request > 0)
        replica->backlog =
            fmax(json_number_value(queued) / patches_per_request - (double)replica->in_flight_count, 0);
}

bool fv_replica_has_room(const fv_replica *replica, double now_ms)
{
    return replica->state == FV_REPLICA_READY && now_ms >= replica->resume_ms &&
           (replica->policy->impatient || (double)replica->in_flight_count + 1 <= replica->window);
}

double fv_replica_load(const fv_replica *replica)
{
    return (double)replica->in_flight_count + replica->backlog;
}

void fv_replica_decay_backlog(fv_replica *replica, double requests)
{
    replica->backlog = fmax(replica->backlog - requests, 0);
}
