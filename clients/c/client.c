/* The public functions. The client has no thread of its own, so they drive the sender while they wait. */
#include <fovea/client.h>

#include <math.h>
#include <stdlib.h>

#include "base/abi.h"
#include "base/clock.h"
#include "clients/c/sender.h"

enum { STALE_MS = 1 }; /* after this long outside the library, sending first looks for broken links */

struct fovea_client {
    fv_retry_policy policy;
    fv_fleet *fleet;
    fv_sender *sender;
    uint64_t serial; /* of the last request */
    size_t pending;
    double advanced_ms; /* when the sender last ran */
};

static double advance(fovea_client *self)
{
    const double wake_ms = fv_sender_advance(self->sender);
    self->advanced_ms = fv_now_ms();
    return wake_ms;
}

/* ---- Opening and closing ---- */

/* Waits for one ready replica, and then briefly for the others, so that a disagreement is found now. */
static fovea_status await_replicas(fovea_client *self, bool must_agree, fovea_error *err)
{
    fv_fleet *fleet = self->fleet;
    for (double until_ms = fv_now_ms() + self->policy.connect_timeout_ms;;) {
        const double wake_ms = advance(self), now_ms = self->advanced_ms;
        fovea_error why;
        if (must_agree)
            FV_TRY(fv_fleet_check_agreement(fleet, err));
        if (fv_fleet_ready_count(fleet)) {
            if (fv_fleet_all_reported(fleet) || now_ms >= until_ms)
                return FOVEA_OK;
            until_ms = fmin(until_ms, now_ms + FV_STRAGGLER_MS);
        } else if (fv_fleet_explain(fleet, &why) != FOVEA_DEADLINE) {
            return fv_fail(err, why.status, "%s", why.message);
        } else if (now_ms >= until_ms) {
            return fv_fail(err, FOVEA_DEADLINE, "no server was ready within %.0f ms: %s",
                           self->policy.connect_timeout_ms, why.message);
        }
        fv_fleet_wait(fleet, fmin(wake_ms, until_ms));
    }
}

static fovea_status start(fovea_client *self, const fovea_client_options *options, fovea_error *err)
{
    self->policy = fv_retry_policy_from(options);
    FV_TRY(fv_fleet_open(options, &self->policy, &self->fleet, err));
    self->sender = fv_sender_create(self->fleet, &self->policy);
    return self->sender ? await_replicas(self, !options->fingerprint, err) : fv_fail_memory(err);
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
    const fovea_status status = start(self, &given, err);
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
    fv_sender_free(client->sender);
    fv_fleet_close(client->fleet);
    free(client);
}

const fovea_server_info *fovea_client_info(const fovea_client *client)
{
    return fv_fleet_info(client->fleet);
}

/* ---- Requests ---- */

static fovea_status submit(fovea_client *self, const fovea_query *query, fovea_error *err)
{
    if (fv_now_ms() > self->advanced_ms + STALE_MS) {
        fv_fleet_wait(self->fleet, 0);
        advance(self);
    }
    fv_exchange *exchange;
    FV_TRY(fv_exchange_create(query, ++self->serial, fv_fleet_info(self->fleet), &exchange, err));
    fv_sender_submit(self->sender, exchange);
    self->pending++;
    return FOVEA_OK;
}

/* Submits a query whose items are `item_size` bytes each, as the caller's header declared them. */
static fovea_status submit_sized(fovea_client *self, fovea_query query, size_t item_size, fovea_error *err)
{
    if (!query.model)
        query.model = fv_fleet_model(self->fleet);
    if (!query.items || !query.item_count || item_size == sizeof *query.items)
        return submit(self, &query, err);
    fovea_query_item *items = calloc(query.item_count, sizeof *items);
    if (!items)
        return fv_fail_memory(err);
    fovea_status status = FOVEA_OK;
    for (size_t i = 0; i < query.item_count && status == FOVEA_OK; i++)
        status = fv_import_struct(&items[i], sizeof *items, (const char *)query.items + i * item_size,
                                  item_size, "fovea_query_item", err);
    query.items = items;
    if (status == FOVEA_OK)
        status = submit(self, &query, err);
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
    fv_sender_cancel(client->sender, tag);
}

size_t fovea_client_pending(const fovea_client *client)
{
    return client->pending;
}

fovea_reply *fovea_client_receive(fovea_client *client, double wait_ms)
{
    const double until_ms = wait_ms >= 0 ? fv_now_ms() + wait_ms : client->pending ? INFINITY : 0;
    for (double wake_ms = 0; !fv_sender_has_reply(client->sender);) {
        const bool signalled = !fv_fleet_wait(client->fleet, fmin(wake_ms, until_ms));
        wake_ms = advance(client);
        if (signalled || client->advanced_ms >= until_ms)
            break;
    }
    fovea_reply *reply = fv_sender_take_reply(client->sender);
    if (reply && !reply->more)
        client->pending--;
    return reply;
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
