#include "server/core/core.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/parse.h"
#include "server/core/admission.h"
#include "server/core/answer.h"
#include "server/zmq/replies.h"
#include "server/core/requests.h"

struct fv_core {
    fv_core_setup setup;
    fv_admission *admission;
    fv_answers *answers;
    fv_requests *requests;
};

/* ---- Clients ---- */

static void *on_opened(void *requests)
{
    return fv_client_create(requests);
}

static void on_closed(void *client, size_t unsent_replies)
{
    const size_t unanswered = fv_client_abandon(client);
    if (unanswered || unsent_replies)
        fv_log(FV_LOG_INFO, "a connection closed with %zu requests unanswered and %zu replies unsent",
               unanswered, unsent_replies);
}

/* Each message holds its peer, so no request of this client is left. */
static void on_released(void *client)
{
    fv_client_free(client);
}

/* ---- Messages ---- */

/* The header is parsed even if the message is flawed, so that the error can carry the request's id. */
static fovea_status parse(const fv_config *config, const fv_message *message, fv_wire_request *wire,
                          fovea_error *err)
{
    const fovea_status status = fv_wire_request_parse(
        wire, message->header.data, message->header.bytes,
        (fv_payload_list){message->payloads, message->payload_count}, (size_t)config->max_items, err);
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
    if (wire->parts && message->lockstep)
        return fv_fail(err, FOVEA_BAD_REQUEST, "parts needs a DEALER socket, since REQ takes only one reply");
    if (!config->allow_priority)
        wire->embed.priority = FV_MIN(wire->embed.priority, 0);
    return FOVEA_OK;
}

static char *info_header(const fv_core *core, json_t *id)
{
    const fv_core_setup *setup = &core->setup;
    const fv_server_facts facts = {.model = fovea_describe(setup->engine),
                                   .config = setup->config,
                                   .max_frame_bytes = fv_router_frame_cap(setup->router),
                                   .queued_patches = fovea_queued_patches(setup->engine),
                                   .shm_socket = setup->shm_socket,
                                   .draining = fv_admission_is_draining(core->admission)};
    return fv_reply_info(id, &facts);
}

static fovea_status try_to_handle(fv_core *core, fv_message *message, fv_wire_request *wire, fovea_error *err)
{
    const double arrival_ms = fv_now_ms();
    fv_client *client = fv_peer_client(message->route.peer);
    FV_TRY(parse(core->setup.config, message, wire, err));
    core->setup.metrics->requests[wire->op]++;
    if (wire->op == FV_OP_EMBED || wire->op == FV_OP_PLAN)
        return fv_client_start(client, message, wire, arrival_ms, err);

    char *header = wire->op == FV_OP_INFO ? info_header(core, wire->id)
                                          : fv_reply_cancel(wire->id, fv_client_cancel(client, wire->target));
    fv_answer_header(core->answers, &message->route, wire->id, header);
    return FOVEA_OK;
}

void fv_core_handle(fv_core *core, fv_message *message)
{
    core->setup.metrics->received_bytes += message->payload_bytes;
    fv_wire_request wire = {0};
    fovea_error error;
    if (try_to_handle(core, message, &wire, &error) != FOVEA_OK)
        fv_answer_error(core->answers, &message->route, wire.id, &error);
    fv_wire_request_free(&wire);
    fv_message_free(message);
}

/* ---- The core as a whole ---- */

fovea_status fv_core_open(const fv_core_setup *setup, fv_core **core, fovea_error *err)
{
    fv_core *self = *core = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    self->setup = *setup;
    self->admission = fv_admission_create(setup->config);
    self->answers = fv_answers_create(setup->router, setup->engine, self->admission, setup->metrics);
    self->requests = fv_requests_create(&(fv_request_services){
        .engine = setup->engine,
        .mailbox = setup->mailbox,
        .workers = setup->workers,
        .long_workers = setup->long_workers,
        .admission = self->admission,
        .store = setup->store,
        .answers = self->answers,
        .metrics = setup->metrics,
    });
    if (!self->admission || !self->answers || !self->requests)
        return fv_fail_memory(err);
    fv_peers_set_hooks(fv_router_peers(setup->router),
                       &(fv_peer_hooks){on_opened, on_closed, on_released, self->requests});
    return FOVEA_OK;
}

void fv_core_close(fv_core *core)
{
    if (!core)
        return;
    fv_requests_free(core->requests);
    fv_answers_free(core->answers);
    fv_admission_free(core->admission);
    free(core);
}

size_t fv_core_admitted(const fv_core *core)
{
    return fv_admission_requests(core->admission);
}

void fv_core_update_gauges(const fv_core *core)
{
    fv_metrics *metrics = core->setup.metrics;
    metrics->cache_bytes = fv_array_store_cache_bytes(core->setup.store);
    metrics->admitted = fv_admission_requests(core->admission);
    metrics->queue_bytes = fv_admission_bytes(core->admission);
}

double fv_core_expire(fv_core *core)
{
    return fv_requests_expire(core->requests);
}

double fv_core_last_ended_ms(const fv_core *core)
{
    return fv_requests_last_ended_ms(core->requests);
}

bool fv_core_take_shortage(fv_core *core)
{
    return fv_admission_take_shortage(core->admission);
}

void fv_core_start_draining(fv_core *core)
{
    fv_admission_start_draining(core->admission);
}

void fv_core_abandon(fv_core *core, const fovea_error *why)
{
    fv_requests_abandon(core->requests, why);
}
