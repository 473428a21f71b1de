#include "clients/c/fleet.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

enum {
    FIRST_REDIAL_MS = 20,
    LONGEST_PAUSE_MS = 1000, /* of our own choosing, between dials or after `busy` */
    LONGEST_HINT_MS = 10000,
    LONGEST_SLEEP_MS = 60000,
    HURRIED_LOOKUP_MS = 500,    /* while no replica is ready */
    SLOWEST_BYTES_PER_MS = 1000 /* a probe may be queued behind an upload */
};

static double or_default(double value, double fallback)
{
    return value > 0 ? value : fallback;
}

/* Up to half as much again, so that clients that were turned away together do not return together. */
static double jittered(double ms)
{
    return ms * (1 + fmod(fv_now_ms() * 997, 1) / 2);
}

fovea_status fv_fleet_open(fv_fleet *fleet, const fovea_client_options *options, fovea_error *err)
{
    *fleet =
        (fv_fleet){.turn = (size_t)(fv_now_ms() * 1e3)}; /* so that clients start at different replicas */
    fleet->options = (fovea_client_options){
        .connect_timeout_ms = or_default(options->connect_timeout_ms, 5000),
        .timeout_ms = or_default(options->timeout_ms, 120000),
        .outage_ms = or_default(options->outage_ms, INFINITY),
        .silence_ms = or_default(options->silence_ms, 10000),
        .lookup_ms = or_default(options->lookup_ms, 5000),
        .impatient = options->impatient,
        .no_shared_memory = options->no_shared_memory,
    };
    if (options->fingerprint && !(fleet->fingerprint = strdup(options->fingerprint)))
        return fv_fail_memory(err);
    FV_TRY(fv_resolver_open(options, &fleet->resolver, err));
    return fv_connector_open(&fleet->connector, options->server_key, options->client_key, err);
}

void fv_fleet_close(fv_fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        fv_link_close(&fleet->replicas[i]->link);
        fv_region_pool_close(fleet->replicas[i]->regions);
        free(fleet->replicas[i]);
    }
    fv_connector_close(&fleet->connector);
    fv_resolver_close(fleet->resolver);
    json_decref(fleet->info_header);
    free((char *)fleet->info.json);
    free(fleet->fingerprint);
}

size_t fv_fleet_count(const fv_fleet *fleet, fv_replica_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < fleet->count; i++)
        count += fleet->replicas[i]->state == state;
    return count;
}

void fv_replica_attach(fv_replica *replica, fv_exchange *exchange)
{
    TAILQ_INSERT_TAIL(&replica->in_flight, exchange, place);
    replica->in_flight_count++;
    replica->in_flight_bytes += exchange->payload_bytes;
    exchange->replica = replica;
    memcpy(exchange->endpoint, replica->address, sizeof exchange->endpoint);
}

void fv_replica_detach(fv_exchange *exchange)
{
    fv_replica *replica = exchange->replica;
    TAILQ_REMOVE(&replica->in_flight, exchange, place);
    replica->in_flight_count--;
    replica->in_flight_bytes -= exchange->payload_bytes;
    exchange->replica = NULL;
}

/* ---- Coming and going ---- */

static fv_replica *find_or_add(fv_fleet *self, const char address[FV_ENDPOINT_SIZE])
{
    for (size_t i = 0; i < self->count; i++)
        if (!strcmp(self->replicas[i]->address, address))
            return self->replicas[i];
    fv_replica *replica = self->count < FV_MAX_REPLICAS ? calloc(1, sizeof *replica) : NULL;
    if (!replica)
        return NULL;
    memcpy(replica->address, address, FV_ENDPOINT_SIZE);
    TAILQ_INIT(&replica->in_flight);
    return self->replicas[self->count++] = replica;
}

static void enrol(fv_fleet *self, const fv_addresses *addresses)
{
    self->lookup_trouble = addresses->trouble;
    for (size_t i = 0; i < self->count && addresses->trouble.status == FOVEA_OK; i++)
        self->replicas[i]->listed = false;
    for (size_t i = 0; i < addresses->count; i++) {
        fv_replica *replica = find_or_add(self, addresses->at[i]);
        if (replica)
            replica->listed = true;
    }
}

static void ask_info(fv_replica *replica, double now)
{
    fv_link_send(&replica->link, "{\"v\":1,\"op\":\"info\",\"id\":\"info\"}", NULL, 0);
    replica->asked_ms = now;
}

static void hang_up(fv_replica *replica, fv_exchanges *orphans, double now)
{
    replica->trouble = replica->link.broken;
    for (fv_exchange *exchange; (exchange = TAILQ_FIRST(&replica->in_flight));) {
        fv_replica_detach(exchange);
        fv_error_set(&exchange->reply.error, FOVEA_INTERNAL, "%s did not answer: %s", replica->address,
                     replica->trouble.message);
        TAILQ_INSERT_TAIL(orphans, exchange, place);
    }
    fv_link_close(&replica->link);
    fv_region_pool_close(replica->regions);
    replica->regions = NULL;
    replica->state = FV_REPLICA_DOWN;
    replica->redial_ms = FV_CLAMP(2 * replica->redial_ms, FIRST_REDIAL_MS, LONGEST_PAUSE_MS);
    replica->due_ms = now + jittered(replica->redial_ms);
}

/* A server that is frozen keeps its connections, but answers no `info`. Returns when to look again. */
static double watch_silence(const fv_fleet *self, fv_replica *replica, double now)
{
    const size_t others = fv_fleet_count(self, FV_REPLICA_READY) - (replica->state == FV_REPLICA_READY);
    if (!others || !replica->in_flight_count)
        return INFINITY;
    const double ask_ms = replica->heard_ms + self->options.silence_ms / 10;
    if (replica->asked_ms == 0 && now < ask_ms)
        return ask_ms;
    if (replica->asked_ms == 0)
        ask_info(replica, now);
    const double limit_ms = replica->asked_ms + self->options.silence_ms +
                            (double)replica->in_flight_bytes / SLOWEST_BYTES_PER_MS;
    if (now >= limit_ms)
        fv_error_set(&replica->link.broken, FOVEA_DEADLINE, "it was silent for %.0f ms",
                     now - replica->heard_ms);
    return limit_ms;
}

/* Returns when the replica next needs attention. */
static double tend_replica(fv_fleet *self, fv_replica *replica, fv_exchanges *orphans, double now)
{
    fovea_error *broken = &replica->link.broken;
    if (replica->state == FV_REPLICA_DOWN) {
        if (now < replica->due_ms)
            return replica->due_ms;
        fv_link_open(&replica->link, &self->connector, replica->address);
        ask_info(replica, now);
        replica->state = FV_REPLICA_GREETING;
        replica->due_ms = now + self->options.silence_ms;
    }
    double next_ms = replica->resume_ms > now ? replica->resume_ms : INFINITY;
    if (replica->state == FV_REPLICA_GREETING) {
        next_ms = replica->due_ms;
        if (now >= next_ms && broken->status == FOVEA_OK)
            fv_error_set(broken, FOVEA_DEADLINE, "it does not answer");
    } else if (replica->state == FV_REPLICA_LEAVING && !replica->in_flight_count) {
        fv_error_set(broken, FOVEA_DEADLINE, "it is stopping");
    } else {
        next_ms = fmin(next_ms, watch_silence(self, replica, now));
    }
    if (broken->status == FOVEA_OK)
        return next_ms;
    /* In a rolling restart, the replica that went before this one has just come back. */
    for (size_t i = 0; i < self->count && replica->redial_ms == 0; i++)
        if (self->replicas[i]->state == FV_REPLICA_DOWN)
            self->replicas[i]->due_ms = now;
    hang_up(replica, orphans, now);
    return now;
}

void fv_fleet_tend(fv_fleet *fleet, fv_exchanges *orphans, double *wake_ms)
{
    const double period_ms = fv_fleet_count(fleet, FV_REPLICA_READY)
                                 ? fleet->options.lookup_ms
                                 : fmin(fleet->options.lookup_ms, HURRIED_LOOKUP_MS);
    const fv_addresses *addresses = fv_resolver_news(fleet->resolver, period_ms, wake_ms);
    if (addresses)
        enrol(fleet, addresses);

    /* A replica that its name no longer lists is used while it lasts: name servers may list only a few. */
    const double now = fv_now_ms();
    for (size_t i = fleet->count; i--;) {
        fv_replica *replica = fleet->replicas[i];
        if (replica->listed || replica->state != FV_REPLICA_DOWN) {
            *wake_ms = fmin(*wake_ms, tend_replica(fleet, replica, orphans, now));
        } else {
            fleet->replicas[i] = fleet->replicas[--fleet->count];
            free(replica);
        }
    }
}

bool fv_fleet_wait(fv_fleet *fleet, double until_ms)
{
    struct pollfd fds[2 * FV_MAX_REPLICAS];
    double wait_ms = fmin(fmax(until_ms - fv_now_ms(), 0), LONGEST_SLEEP_MS);
    for (size_t i = 0; i < 2 * fleet->count; i++) {
        const fv_link *link = &fleet->replicas[i / 2]->link;
        fds[i] = (struct pollfd){.fd = link->socket ? link->fds[i % 2] : -1, .events = POLLIN};
        if (link->needs_poll)
            wait_ms = 0;
    }
    const struct timespec wait = {(time_t)(wait_ms / 1e3), (long)(fmod(wait_ms, 1e3) * 1e6)};
    if (ppoll(fds, 2 * fleet->count, &wait, NULL) < 0)
        return errno != EINTR;
    for (size_t i = 0; i < 2 * fleet->count; i++)
        fleet->replicas[i / 2]->link.needs_poll |= fds[i].revents != 0;
    return true;
}

/* ---- What replicas say ---- */

static fovea_status admit(fv_fleet *self, const fv_replica *replica, json_t *header, fovea_error *err)
{
    fovea_server_info info;
    FV_TRY(fv_info_decode(header, &info, err));
    if (!self->fingerprint && !(self->fingerprint = strdup(info.fingerprint)))
        return fv_fail_memory(err);
    if (strcmp(self->fingerprint, info.fingerprint) != 0)
        return fv_fail(err, FOVEA_MISMATCH, "it serves fingerprint %s (%s), not %s", info.fingerprint,
                       info.model, self->fingerprint);
    if (self->info_header)
        return FOVEA_OK;
    info.json = json_dumps(header, JSON_COMPACT);
    if (!info.json)
        return fv_fail_memory(err);
    self->info = info;
    self->info_header = json_incref(header);
    memcpy(self->info_address, replica->address, sizeof self->info_address);
    return FOVEA_OK;
}

static void greet(fv_fleet *self, fv_replica *replica, json_t *header)
{
    if (admit(self, replica, header, &replica->link.broken) != FOVEA_OK)
        return;
    if (!self->options.no_shared_memory)
        replica->regions = fv_region_pool_open(json_string_value(json_object_get(header, "shm_socket")));
    replica->state = FV_REPLICA_READY;
    replica->trouble = (fovea_error){0};
    replica->window = INFINITY;
    replica->backlog = replica->resume_ms = replica->pause_ms = 0;
}

/* What is in flight is what it had room for, so go on from there, and slowly try for more. */
static void back_off(fv_replica *replica, double hint_ms)
{
    replica->window = FV_MAX((double)replica->in_flight_count, 1);
    if (replica->heard_ms < replica->resume_ms)
        return;
    replica->pause_ms = FV_CLAMP(2 * replica->pause_ms, 1, LONGEST_PAUSE_MS);
    replica->resume_ms =
        replica->heard_ms + jittered(fmax(replica->pause_ms, fmin(hint_ms, LONGEST_HINT_MS)));
}

static void note_success(fv_fleet *self, fv_replica *replica, const fovea_reply *reply)
{
    double patches = 0;
    for (const fovea_array *item = reply->items; item < reply->items + reply->count; item++)
        patches += (double)item->grid_thw[0] * item->grid_thw[1] * item->grid_thw[2];
    self->patches_per_request +=
        (patches - self->patches_per_request) / (self->patches_per_request > 0 ? 8 : 1);
    replica->window += 0.25;
    replica->redial_ms = replica->resume_ms = replica->pause_ms = 0;
}

void fv_fleet_hear(fv_fleet *fleet, fv_replica *replica, json_t *header, const fv_exchange *exchange)
{
    replica->heard_ms = fv_now_ms();
    replica->asked_ms = 0;
    if (replica->state == FV_REPLICA_GREETING)
        greet(fleet, replica, header);
    if (replica->state != FV_REPLICA_READY)
        return;
    if (json_is_true(json_object_get(header, "draining")) ||
        json_is_true(json_object_get(json_object_get(header, "error"), "draining")))
        replica->state = FV_REPLICA_LEAVING;

    const fovea_status status = exchange ? exchange->reply.error.status : FOVEA_CANCELLED;
    if (status == FOVEA_OK)
        note_success(fleet, replica, &exchange->reply);
    else if (status == FOVEA_BUSY || status == FOVEA_INTERNAL)
        back_off(replica, exchange->reply.retry_after_ms);

    const json_t *queued = json_object_get(header, "queued_patches");
    if (queued && fleet->patches_per_request > 0)
        replica->backlog = fmax(
            json_number_value(queued) / fleet->patches_per_request - (double)replica->in_flight_count, 0);
}

/* ---- Choosing ---- */

static bool has_room(const fv_fleet *self, const fv_replica *replica, double now)
{
    return replica->state == FV_REPLICA_READY && now >= replica->resume_ms &&
           (self->options.impatient || (double)replica->in_flight_count + 1 <= replica->window);
}

bool fv_fleet_has_room(const fv_fleet *fleet)
{
    const double now = fv_now_ms();
    for (size_t i = 0; i < fleet->count; i++)
        if (has_room(fleet, fleet->replicas[i], now))
            return true;
    return false;
}

fv_replica *fv_fleet_choose(fv_fleet *fleet, bool insist)
{
    const double now = fv_now_ms();
    fv_replica *best = NULL;
    double least = INFINITY;
    const size_t first = fleet->turn;
    for (size_t step = 1; step <= fleet->count; step++) { /* equals take turns */
        const size_t at = (first + step) % fleet->count;
        fv_replica *replica = fleet->replicas[at];
        const bool room = has_room(fleet, replica, now);
        const double load = (double)replica->in_flight_count + replica->backlog + (room ? 0 : 1e12);
        if (replica->state == FV_REPLICA_READY && (room || insist) && load < least) {
            least = load;
            best = replica;
            fleet->turn = at;
        }
    }
    /* One that is passed over sends no news, but works its backlog off meanwhile. */
    for (size_t i = 0; best && i < fleet->count; i++)
        if (fleet->replicas[i] != best)
            fleet->replicas[i]->backlog =
                fmax(fleet->replicas[i]->backlog - 1 / (double)(fleet->count - 1), 0);
    return best;
}

fovea_status fv_fleet_explain(const fv_fleet *fleet, fovea_error *err)
{
    const fv_replica *telling = NULL;
    bool hopeless = fleet->lookup_trouble.status == FOVEA_OK;
    for (size_t i = 0; i < fleet->count; i++) {
        const fv_replica *replica = fleet->replicas[i];
        const bool refused =
            replica->trouble.status == FOVEA_BAD_REQUEST || replica->trouble.status == FOVEA_MISMATCH;
        hopeless &= refused;
        if (!telling || refused)
            telling = replica;
    }
    if (!telling)
        return fv_fail(err, FOVEA_DEADLINE, "%s",
                       fleet->lookup_trouble.status ? fleet->lookup_trouble.message
                                                    : "the name server is silent");
    return fv_fail(err, hopeless ? telling->trouble.status : FOVEA_DEADLINE, "%s: %s", telling->address,
                   telling->trouble.status ? telling->trouble.message : "it does not answer");
}
