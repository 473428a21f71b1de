#include "clients/c/fleet.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "clients/c/answer.h"
#include "clients/c/resolver.h"
#include "protocol/wire.h"

enum {
    MAX_SLEEP_MS = 60000,
    AVERAGED_REQUESTS = 8, /* the memory of the moving average of a request's patches */
};
static const double NO_ROOM_PENALTY = 1e12; /* more than any load */

typedef struct member {
    fv_replica *replica;
    bool listed; /* whether the latest look-up gave its address */
} member;

struct fv_fleet {
    const fv_retry_policy *policy;
    bool shared_memory;
    fv_connector connector;
    fv_resolver *resolver;
    fovea_error lookup_error;

    member members[FV_MAX_REPLICAS];
    size_t count, last_chosen;
    double patches_per_request;

    char *model, *ping; /* the client's model, or null, and the header that asks for its `info` */
    char *fingerprint;  /* what every replica must serve as that model; null until it is known */
    json_t *pinned;     /* the fingerprint of each model that a request has named */
    fovea_server_info info;
    json_t *info_header; /* owns the strings of `info`, except `json` */
    char info_address[FV_ADDRESS_SIZE];
};

static fovea_status choose_model(fv_fleet *self, const char *model, fovea_error *err)
{
    json_t *ping =
        json_pack("{si ss ss ss*}", "v", FV_WIRE_VERSION, "op", "info", "id", "info", "model", model);
    if (!ping || (model && !json_object_get(ping, "model"))) {
        json_decref(ping);
        return fv_fail(err, FOVEA_BAD_REQUEST, "the model's name must be UTF-8");
    }
    self->ping = json_dumps(ping, JSON_COMPACT);
    json_decref(ping);
    self->model = model ? strdup(model) : NULL;
    self->pinned = json_object();
    return self->ping && self->pinned && (self->model || !model) ? FOVEA_OK : fv_fail_memory(err);
}

static fovea_status start(fv_fleet *self, const fovea_client_options *options, fovea_error *err)
{
    self->shared_memory = !options->no_shared_memory;
    self->last_chosen = (size_t)(fv_now_ms() * 1e3); /* so that clients start at different replicas */
    if (options->fingerprint && !(self->fingerprint = strdup(options->fingerprint)))
        return fv_fail_memory(err);
    FV_TRY(choose_model(self, options->model, err));
    FV_TRY(fv_resolver_open(options, &self->resolver, err));
    return fv_connector_open(&self->connector, options->server_key, options->client_key, err);
}

fovea_status fv_fleet_open(const fovea_client_options *options, const fv_retry_policy *policy,
                           fv_fleet **fleet, fovea_error *err)
{
    fv_fleet *self = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    self->policy = policy;
    const fovea_status status = start(self, options, err);
    if (status == FOVEA_OK)
        *fleet = self;
    else
        fv_fleet_close(self);
    return status;
}

void fv_fleet_close(fv_fleet *fleet)
{
    if (!fleet)
        return;
    for (size_t i = 0; i < fleet->count; i++)
        fv_replica_free(fleet->members[i].replica);
    fv_connector_close(&fleet->connector);
    fv_resolver_close(fleet->resolver);
    json_decref(fleet->info_header);
    free((char *)fleet->info.json);
    json_decref(fleet->pinned);
    free(fleet->fingerprint);
    free(fleet->ping);
    free(fleet->model);
    free(fleet);
}

size_t fv_fleet_size(const fv_fleet *fleet)
{
    return fleet->count;
}

fv_replica *fv_fleet_replica(const fv_fleet *fleet, size_t index)
{
    return fleet->members[index].replica;
}

static bool is_ready(const fv_replica *replica)
{
    return fv_replica_get_state(replica) == FV_REPLICA_READY;
}

size_t fv_fleet_ready_count(const fv_fleet *fleet)
{
    size_t count = 0;
    for (size_t i = 0; i < fleet->count; i++)
        count += is_ready(fleet->members[i].replica);
    return count;
}

const fovea_server_info *fv_fleet_info(const fv_fleet *fleet)
{
    return &fleet->info;
}

const char *fv_fleet_model(const fv_fleet *fleet)
{
    return fleet->model;
}

/* ---- Membership ---- */

static void list_address(fv_fleet *self, const char *address)
{
    for (size_t i = 0; i < self->count; i++) {
        if (!strcmp(fv_replica_address(self->members[i].replica), address)) {
            self->members[i].listed = true;
            return;
        }
    }
    fv_replica *replica =
        self->count < FV_MAX_REPLICAS ? fv_replica_create(address, self->ping, self->policy) : NULL;
    if (replica)
        self->members[self->count++] = (member){replica, true};
}

/* A look-up that failed may have missed addresses, so it unlists none. */
static void update_members(fv_fleet *self, const fv_addresses *addresses)
{
    self->lookup_error = addresses->error;
    for (size_t i = 0; i < self->count && addresses->error.status == FOVEA_OK; i++)
        self->members[i].listed = false;
    for (size_t i = 0; i < addresses->count; i++)
        list_address(self, addresses->at[i]);
}

/* Returns when the replica next needs attention. */
static double tend_replica(fv_fleet *self, fv_replica *replica, fv_exchanges *orphans, double now_ms)
{
    const bool others_ready = fv_fleet_ready_count(self) > (size_t)is_ready(replica);
    const double next_ms = fv_replica_tend(replica, &self->connector, others_ready, now_ms);
    if (fv_replica_link(replica)->broken.status == FOVEA_OK)
        return next_ms;
    /* When a healthy replica goes down in a rolling restart, the one before it has probably just returned. */
    if (!fv_replica_is_failing(replica))
        for (size_t i = 0; i < self->count; i++)
            fv_replica_reconnect_now(self->members[i].replica, now_ms);
    fv_replica_disconnect(replica, orphans, now_ms);
    return now_ms;
}

double fv_fleet_tend(fv_fleet *fleet, fv_exchanges *orphans)
{
    const double lookup_ms = fleet->policy->lookup_ms;
    const double period_ms = fv_fleet_ready_count(fleet) ? lookup_ms : fmin(lookup_ms, FV_OUTAGE_LOOKUP_MS);
    double wake_ms = INFINITY;
    const fv_addresses *addresses = fv_resolver_poll(fleet->resolver, period_ms, &wake_ms);
    if (addresses)
        update_members(fleet, addresses);

    /* An unlisted replica is kept until its connection ends, since a name server may list only some of a
     * name's addresses each time. */
    const double now_ms = fv_now_ms();
    for (size_t i = fleet->count; i--;) {
        fv_replica *replica = fleet->members[i].replica;
        if (fleet->members[i].listed || fv_replica_get_state(replica) != FV_REPLICA_DOWN) {
            wake_ms = fmin(wake_ms, tend_replica(fleet, replica, orphans, now_ms));
        } else {
            fleet->members[i] = fleet->members[--fleet->count];
            fv_replica_free(replica);
        }
    }
    return wake_ms;
}

bool fv_fleet_wait(fv_fleet *fleet, double until_ms)
{
    struct pollfd fds[2 * FV_MAX_REPLICAS]; /* each link's socket, then its monitor */
    double wait_ms = fmin(fmax(until_ms - fv_now_ms(), 0), MAX_SLEEP_MS);
    for (size_t i = 0; i < 2 * fleet->count; i++) {
        const fv_link *link = fv_replica_link(fleet->members[i / 2].replica);
        fds[i] = (struct pollfd){.fd = link->socket ? link->fds[i % 2] : -1, .events = POLLIN};
        if (link->needs_poll)
            wait_ms = 0;
    }
    const struct timespec wait = {(time_t)(wait_ms / 1e3), (long)(fmod(wait_ms, 1e3) * 1e6)};
    if (ppoll(fds, 2 * fleet->count, &wait, NULL) < 0)
        return errno != EINTR;
    for (size_t i = 0; i < 2 * fleet->count; i++)
        fv_replica_link(fleet->members[i / 2].replica)->needs_poll |= fds[i].revents != 0;
    return true;
}

/* ---- What replicas say ---- */

/* Checks a replica's first `info`. The first good one also sets the fleet's fingerprint and limits. */
static fovea_status admit(fv_fleet *self, const fv_replica *replica, json_t *header, fovea_error *err)
{
    fovea_server_info info;
    FV_TRY(fv_decode_info(header, &info, err));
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
    snprintf(self->info_address, sizeof self->info_address, "%s", fv_replica_address(replica));
    return FOVEA_OK;
}

/* An item's grid is that of one of its crops. */
static void average_patches(fv_fleet *self, const fv_exchange *answered)
{
    const json_t *asked = json_object_get(answered->request, "items");
    double patches = 0;
    for (size_t i = 0; i < answered->reply.count; i++) {
        const fovea_array *item = &answered->reply.items[i];
        const size_t crops = json_array_size(json_object_get(json_array_get(asked, i), "crops"));
        const double grid = (double)item->grid_thw[0] * item->grid_thw[1] * item->grid_thw[2];
        patches += grid * (double)FV_MAX(crops, 1) + item->text_tokens;
    }
    self->patches_per_request +=
        (patches - self->patches_per_request) / (self->patches_per_request > 0 ? AVERAGED_REQUESTS : 1);
}

void fv_fleet_observe(fv_fleet *fleet, fv_replica *replica, json_t *header, const fv_exchange *answered)
{
    const fovea_reply *reply = answered ? &answered->reply : NULL;
    if (fv_replica_get_state(replica) == FV_REPLICA_CONNECTING &&
        admit(fleet, replica, header, &fv_replica_link(replica)->broken) == FOVEA_OK)
        fv_replica_set_ready(replica, header, fleet->shared_memory);
    if (is_ready(replica) && reply && reply->error.status == FOVEA_OK)
        average_patches(fleet, answered);
    fv_replica_observe(replica, header, reply, fleet->patches_per_request);
}

/* ---- Choosing ---- */

bool fv_fleet_may_use(const fv_fleet *fleet, const fv_replica *replica, const char *model)
{
    const json_t *pinned = model ? json_object_get(fleet->pinned, model) : NULL;
    return is_ready(replica) && (!pinned || json_equal(pinned, fv_replica_fingerprint(replica, model)));
}

/* A name that no replica knows stays unpinned, so that a server's refusal can list the names that it has. */
static void pin(fv_fleet *self, const char *model)
{
    for (size_t i = 0; i < self->count && !json_object_get(self->pinned, model); i++) {
        const fv_replica *replica = self->members[i].replica;
        json_t *served = fv_replica_fingerprint(replica, model);
        if (is_ready(replica) && json_is_string(served))
            json_object_set(self->pinned, model, served);
    }
}

bool fv_fleet_has_room(const fv_fleet *fleet)
{
    const double now_ms = fv_now_ms();
    for (size_t i = 0; i < fleet->count; i++)
        if (fv_replica_has_room(fleet->members[i].replica, now_ms))
            return true;
    return false;
}

fv_replica *fv_fleet_choose(fv_fleet *fleet, const char *model)
{
    if (model)
        pin(fleet, model);
    const double now_ms = fv_now_ms();
    fv_replica *best = NULL;
    double least = INFINITY;
    const size_t previous = fleet->last_chosen; /* starting after it makes ties go round-robin */
    for (size_t step = 1; step <= fleet->count; step++) {
        const size_t at = (previous + step) % fleet->count;
        fv_replica *replica = fleet->members[at].replica;
        const bool room = fv_replica_has_room(replica, now_ms);
        const double load = fv_replica_load(replica) + (room ? 0 : NO_ROOM_PENALTY);
        if (fv_fleet_may_use(fleet, replica, model) && (room || fleet->policy->impatient) && load < least) {
            least = load;
            best = replica;
            fleet->last_chosen = at;
        }
    }
    /* A replica reports its load only in answers. Without decay, one that was once loaded would never be
     * asked again. */
    for (size_t i = 0; best && i < fleet->count; i++)
        if (fleet->members[i].replica != best)
            fv_replica_decay_backlog(fleet->members[i].replica, 1 / (double)(fleet->count - 1));
    return best;
}

/* ---- Diagnosis ---- */

bool fv_fleet_all_reported(const fv_fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        const fv_replica *replica = fleet->members[i].replica;
        if (fv_replica_get_state(replica) == FV_REPLICA_CONNECTING &&
            fv_replica_last_error(replica)->status == FOVEA_OK)
            return false;
    }
    return true;
}

fovea_status fv_fleet_check_agreement(const fv_fleet *fleet, fovea_error *err)
{
    for (size_t i = 0; i < fleet->count; i++) {
        const fv_replica *replica = fleet->members[i].replica;
        const fovea_error *error = fv_replica_last_error(replica);
        if (error->status == FOVEA_MISMATCH)
            return fv_fail(err, FOVEA_MISMATCH, "%s differs from %s: %s", fv_replica_address(replica),
                           fleet->info_address, error->message);
    }
    return FOVEA_OK;
}

fovea_status fv_fleet_check_model(const fv_fleet *fleet, const char *model, fovea_error *err)
{
    bool served = !fv_fleet_ready_count(fleet);
    for (size_t i = 0; i < fleet->count; i++)
        served |= fv_fleet_may_use(fleet, fleet->members[i].replica, model);
    if (served)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_MISMATCH, "no ready server has %s with the fingerprint %s", model,
                   json_string_value(json_object_get(fleet->pinned, model)));
}

fovea_status fv_fleet_explain(const fv_fleet *fleet, fovea_error *err)
{
    const fv_replica *example = NULL; /* a refusal of our key or fingerprint says more than an outage does */
    bool permanent = fleet->lookup_error.status == FOVEA_OK;
    for (size_t i = 0; i < fleet->count; i++) {
        const fv_replica *replica = fleet->members[i].replica;
        const fovea_status status = fv_replica_last_error(replica)->status;
        const bool refused = status == FOVEA_BAD_REQUEST || status == FOVEA_MISMATCH;
        permanent &= refused;
        if (!example || refused)
            example = replica;
    }
    if (!example)
        return fv_fail(err, FOVEA_DEADLINE, "%s",
                       fleet->lookup_error.status ? fleet->lookup_error.message
                                                  : "the name server is silent");
    const fovea_error *error = fv_replica_last_error(example);
    return fv_fail(err, permanent ? error->status : FOVEA_DEADLINE, "%s: %s", fv_replica_address(example),
                   error->status ? error->message : "it does not answer");
}
