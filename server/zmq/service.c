#include "server/zmq/service.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/parse.h"
#include "server/zmq/replies.h"

/* A message whose request is in the core. */
typedef struct held_message {
    const fv_zmq_service *service;
    fv_message message;
} held_message;

/* ---- Clients ---- */

static void *on_opened(void *core)
{
    return fv_core_add_client(core);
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

void fv_zmq_service_start(const fv_zmq_service *service)
{
    fv_peers_set_hooks(fv_router_peers(service->router),
                       &(fv_peer_hooks){on_opened, on_closed, on_released, service->core});
}

/* ---- Replies ---- */

static void send_error(const fv_zmq_service *service, const fv_route *route, json_t *id,
                       const fovea_error *error)
{
    const fv_refusal refusal = fv_core_refusal(service->core, error);
    fv_router_send(service->router, route, fv_reply_error(id, &refusal), NULL, 0, NULL);
}

static void refuse(void *origin, const fv_wire_request *wire, const fv_refusal *refusal)
{
    const held_message *held = origin;
    fv_router_send(held->service->router, &held->message.route, fv_reply_error(wire->id, refusal), NULL, 0,
                   NULL);
}

static void answer(void *origin, const fv_job_outcome *outcome, const fv_callback *sent)
{
    const held_message *held = origin;
    const size_t count = fv_arrays_job(outcome->arrays)->count;
    fovea_payload *frames = malloc(count * sizeof *frames);
    char *header = frames ? fv_reply_job(outcome) : NULL;
    if (!header) {
        fovea_error error;
        (void)fv_fail_memory(&error);
        send_error(held->service, &held->message.route, outcome->wire->id, &error);
        sent->run(sent->subject);
    } else if (outcome->wire->op == FV_OP_PLAN) {
        fv_router_send(held->service->router, &held->message.route, header, NULL, 0, NULL);
        sent->run(sent->subject);
    } else {
        for (size_t i = 0; i < count; i++)
            frames[i] = fv_arrays_rest(outcome->arrays, i);
        fv_router_send(held->service->router, &held->message.route, header, frames, count, sent);
    }
    free(frames);
}

static void send_part(void *origin, const fv_wire_request *wire, fv_arrays *arrays, size_t item,
                      const fv_callback *sent)
{
    const held_message *held = origin;
    /* If memory runs out for the header, the rows leave with a later part or with the final answer. */
    const int64_t rows = fv_arrays_unsent_rows(arrays, item);
    char *header = rows > 0 ? fv_reply_part(wire, arrays, item, rows) : NULL;
    if (!header) {
        sent->run(sent->subject);
        return;
    }
    const fovea_payload frame = fv_arrays_take_rows(arrays, item, rows);
    fv_router_send(held->service->router, &held->message.route, header, &frame, 1, sent);
}

static void drop_payloads(void *origin)
{
    held_message *held = origin;
    fv_message_drop_frames(&held->message);
}

static void release(void *origin)
{
    held_message *held = origin;
    fv_message_free(&held->message);
    free(held);
}

static const fv_responder responder = {refuse, answer, send_part, drop_payloads, release};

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
    return FOVEA_OK;
}

/* On success it takes over *message and *incoming, and leaves them zeroed. */
static fovea_status start(const fv_zmq_service *service, fv_message *message, fv_incoming *incoming,
                          fovea_error *err)
{
    held_message *held = incoming->origin = malloc(sizeof *held);
    if (!held)
        return fv_fail_memory(err);
    *held = (held_message){service, *message};
    const fovea_status status = fv_client_start(fv_peer_client(message->route.peer), incoming, err);
    if (status == FOVEA_OK)
        *message = (fv_message){0};
    else
        free(held);
    return status;
}

static fovea_status try_to_handle(const fv_zmq_service *service, fv_message *message, fv_incoming *incoming,
                                  fovea_error *err)
{
    const fv_wire_request *wire = &incoming->wire;
    FV_TRY(parse(service->config, message, &incoming->wire, err));
    service->metrics->requests[wire->op]++;
    if (wire->op == FV_OP_EMBED || wire->op == FV_OP_PLAN)
        return start(service, message, incoming, err);

    char *header;
    if (wire->op == FV_OP_INFO) {
        fv_server_facts facts;
        FV_TRY(fv_core_facts(service->core, wire->model, &facts, err));
        header = fv_reply_info(wire->id, &facts, fv_router_frame_cap(service->router));
    } else {
        header =
            fv_reply_cancel(wire->id, fv_client_cancel(fv_peer_client(message->route.peer), wire->target));
    }
    if (!header)
        return fv_fail_memory(err);
    fv_router_send(service->router, &message->route, header, NULL, 0, NULL);
    return FOVEA_OK;
}

void fv_zmq_service_handle(const fv_zmq_service *service, fv_message *message)
{
    service->metrics->received_bytes += message->payload_bytes;
    fv_incoming incoming = {.responder = &responder,
                            .arrival_ms = fv_now_ms(),
                            .header_bytes = message->header.bytes,
                            .payload_bytes = message->payload_bytes};
    fovea_error error;
    if (try_to_handle(service, message, &incoming, &error) != FOVEA_OK)
        send_error(service, &message->route, incoming.wire.id, &error);
    fv_wire_request_free(&incoming.wire);
    fv_message_free(message);
}
