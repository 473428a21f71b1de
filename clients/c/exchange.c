/* An exchange's life, and its request in wire form. */
#include "clients/c/exchange.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "protocol/encode.h"
#include "protocol/wire.h"

enum { ATTEMPT_FIELDS_BYTES = 128 }; /* what fv_exchange_header may add to a header */

static fovea_status check_limit(size_t value, const char *unit, int64_t limit, const char *name,
                                fovea_error *err)
{
    if (value <= (uint64_t)limit)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_TOO_LARGE, "%zu %s exceed the server's limit of %" PRId64 " (%s)", value, unit,
                   limit, name);
}

static fovea_status fill(fv_exchange *self, const fovea_query *query, const fovea_server_info *info,
                         fovea_error *err)
{
    if (!query->file_count || !self->item_count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "a request needs at least one file and one item");
    for (size_t i = 0; i < query->file_count; i++)
        self->payload_bytes += query->files[i].bytes;
    FV_TRY(check_limit(self->item_count, "items", info->max_items, "max_items", err));
    FV_TRY(check_limit(query->file_count, "files", FV_WIRE_MAX_PAYLOADS, "max_payloads", err));
    FV_TRY(check_limit(self->payload_bytes, "bytes", info->max_request_bytes, "max_request_bytes", err));

    snprintf(self->id, sizeof self->id, "%" PRIu64, self->serial);
    FV_TRY(fv_encode_query(query, self->id, &self->request, err));
    if (query->items || query->stream || query->fingerprint || query->model) /* nothing else can be long */
        FV_TRY(check_limit(json_dumpb(self->request, NULL, 0, JSON_COMPACT) + ATTEMPT_FIELDS_BYTES,
                           "bytes of header", FV_WIRE_MAX_HEADER_BYTES, "max_header_bytes", err));
    self->stream = json_string_value(json_object_get(self->request, "stream"));
    self->model = json_string_value(json_object_get(self->request, "model"));

    self->payloads = calloc(query->file_count, sizeof *self->payloads);
    self->frames = calloc(self->item_count, sizeof *self->frames);
    self->items = calloc(self->item_count, sizeof *self->items);
    if (!self->payloads || !self->frames || !self->items)
        return fv_fail_memory(err);
    for (; self->payload_count < query->file_count; self->payload_count++) {
        const fovea_file *file = &query->files[self->payload_count];
        zmq_msg_t *payload = &self->payloads[self->payload_count];
        if (zmq_msg_init_size(payload, file->bytes) != 0)
            return fv_fail_memory(err);
        if (file->bytes)
            memcpy(zmq_msg_data(payload), file->data, file->bytes);
    }
    return FOVEA_OK;
}

fovea_status fv_exchange_create(const fovea_query *query, uint64_t serial, const fovea_server_info *info,
                                fv_exchange **exchange, fovea_error *err)
{
    fv_exchange *self = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_exchange){
        .reply = {.tag = query->tag, .endpoint = self->endpoint},
        .serial = serial,
        .item_count = query->items ? query->item_count : query->file_count,
        .priority = query->priority,
        .start_ms = fv_now_ms(),
        .deadline_ms = query->deadline_ms,
        .plan = query->plan,
        .parts = query->parts,
    };
    const fovea_status status = fill(self, query, info, err);
    if (status == FOVEA_OK)
        *exchange = self;
    else
        fovea_reply_free(&self->reply);
    return status;
}

fv_exchange *fv_exchange_create_part(const fv_exchange *whole)
{
    fv_exchange *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (fv_exchange){
        .reply = {.tag = whole->reply.tag,
                  .more = true,
                  .attempts = whole->reply.attempts,
                  .endpoint = self->endpoint},
        .item_count = 1,
        .frames = calloc(1, sizeof *self->frames),
        .items = calloc(1, sizeof *self->items),
    };
    memcpy(self->endpoint, whole->endpoint, sizeof self->endpoint);
    if (self->frames && self->items)
        return self;
    fovea_reply_free(&self->reply);
    return NULL;
}

char *fv_exchange_header(fv_exchange *exchange, double now_ms)
{
    const double left_ms = exchange->start_ms + exchange->deadline_ms - now_ms;
    json_object_del(exchange->request, "shm");
    if (exchange->region &&
        json_object_set_new(exchange->request, "shm", json_string(exchange->region->name)))
        return NULL;
    if (exchange->deadline_ms > 0 &&
        json_object_set_new(exchange->request, "deadline_ms", json_real(FV_MAX(left_ms, 1e-3))))
        return NULL;
    return json_dumps(exchange->request, JSON_COMPACT);
}

void fv_exchange_drop_request(fv_exchange *exchange)
{
    while (exchange->payload_count)
        zmq_msg_close(&exchange->payloads[--exchange->payload_count]);
    json_decref(exchange->request);
    exchange->request = NULL;
    exchange->stream = exchange->model = NULL;
}

void fv_exchange_drop_answer(fv_exchange *exchange)
{
    while (exchange->frame_count)
        zmq_msg_close(&exchange->frames[--exchange->frame_count]);
    for (size_t i = 0; exchange->items && i < exchange->item_count; i++) {
        free((void *)exchange->items[i].timestamps);
        free((void *)exchange->items[i].frames);
        exchange->items[i] = (fovea_array){0};
    }
    fv_shared_region_give(exchange->region);
    json_decref(exchange->header);
    exchange->region = NULL;
    exchange->header = NULL;
}

void fovea_reply_free(fovea_reply *reply)
{
    fv_exchange *exchange = (fv_exchange *)reply;
    if (!exchange)
        return;
    fv_exchange_drop_request(exchange);
    fv_exchange_drop_answer(exchange);
    free(exchange->payloads);
    free(exchange->rows_received);
    free(exchange->frames);
    free(exchange->items);
    free(exchange);
}
