#include "server/http/exchange.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/http/responses.h"
#include "server/http/vectors.h"

enum {
    FIRST_CAPACITY = 1 << 20,
    /* The most that the event loop reads or writes itself, in about a tenth of a millisecond. */
    INSTANT_BODY_BYTES = 16 << 10,
    INSTANT_VALUES = 1024,
    /* Beyond these, the work goes to the long workers, so that no small request waits behind it. */
    SHORT_BODY_BYTES = 16 << 20,
    SHORT_VALUES = 1 << 16,
};

typedef enum exchange_step { RECEIVING, READING, IN_CORE, WRITING, SENDING } exchange_step;

typedef struct fv_api_exchange {
    fv_exchanges *all;
    const fv_api_services *services;
    fv_http_connection *connection;   /* null once the response has left, or the client has */
    LIST_ENTRY(fv_api_exchange) link; /* in `connected`, until then */
    int holds;                        /* one each for the connection, a worker and the core */
    exchange_step step;
    double since_ms; /* when the head came, when the body was whole, and when sending began */
    fv_work_item work_item;

    /* The body's text, and its room in the queue until the core takes that over. */
    fv_text text;
    size_t capacity, most_bytes;
    fv_account account;
    fv_ticket ticket;
    bool has_ticket;

    /* While a worker reads or writes, the event loop must not touch these or the text. */
    fv_modality modality;
    fv_body body;
    fv_body_error failure;
    fv_job_outcome outcome;
    fv_text reply;

    fv_client *client;
    fv_callback sent; /* the core's, until it has run */
} fv_api_exchange;

/* ---- Letting go ---- */

static void return_ticket(fv_api_exchange *exchange)
{
    if (!exchange->has_ticket)
        return;
    exchange->has_ticket = false;
    fv_admission *admission = fv_core_admission(exchange->services->core);
    fv_admission_leave(admission, &exchange->ticket);
    fv_admission_forget(admission, &exchange->account);
}

static void drop_text(void *subject)
{
    fv_api_exchange *exchange = subject;
    return_ticket(exchange);
    free(exchange->text.data);
    exchange->text = (fv_text){0};
}

static void release(void *subject)
{
    fv_api_exchange *exchange = subject;
    if (--exchange->holds)
        return;
    drop_text(exchange);
    fv_body_free(&exchange->body);
    if (exchange->client)
        fv_client_free(exchange->client);
    free(exchange);
}

/* The caller holds the exchange. */
static void return_arrays(fv_api_exchange *exchange)
{
    const fv_callback sent = exchange->sent;
    exchange->sent.run = NULL;
    if (sent.run)
        sent.run(sent.subject);
}

void fv_exchange_end(void *record, bool delivered)
{
    fv_api_exchange *exchange = record;
    exchange->connection = NULL;
    LIST_REMOVE(exchange, link);
    if (exchange->step == IN_CORE)
        fv_client_abandon(exchange->client);
    else if (exchange->step != RECEIVING && !delivered)
        exchange->services->metrics->dropped_replies++;
    if (exchange->step == SENDING)
        return_arrays(exchange);
    release(exchange);
}

/* ---- Errors ---- */

static void send_error(fv_api_exchange *exchange, const fv_refusal *refusal)
{
    const bool unknown_model = exchange->failure.unknown_model;
    exchange->step = SENDING;
    if (exchange->connection)
        fv_respond_error(exchange->all->http, exchange->connection,
                         &(fv_api_error){.refusal = *refusal,
                                         .param = exchange->failure.param,
                                         .status = unknown_model ? 404 : 0,
                                         .code = unknown_model ? "model_not_found" : NULL});
}

/* For errors that the core has not seen, so that it counts them. */
static void refuse(fv_api_exchange *exchange, const fovea_error *error)
{
    const fv_refusal refusal = fv_core_refusal(exchange->services->core, error);
    send_error(exchange, &refusal);
    drop_text(exchange);
}

static void on_refusal(void *origin, const fv_wire_request *wire, const fv_refusal *given)
{
    fv_api_exchange *exchange = origin;
    fv_refusal refusal = *given;
    if (refusal.item) {
        exchange->failure.error = refusal.error;
        fv_body_blame(&exchange->body, (size_t)(refusal.item - wire->embed.items), &exchange->failure);
        refusal.error = exchange->failure.error;
    }
    send_error(exchange, &refusal);
}

/* ---- Work ---- */

/* `done` must release the exchange. */
static void run(fv_api_exchange *exchange, void (*work)(void *), void (*done)(void *), bool instant,
                bool lengthy)
{
    exchange->holds++;
    exchange->work_item = (fv_work_item){.work = work, .done = {.run = done, .subject = exchange}};
    if (instant) {
        work(exchange);
        done(exchange);
    } else {
        fv_workers_start(lengthy ? exchange->services->long_workers : exchange->services->workers,
                         &exchange->work_item);
    }
}

/* ---- The answer ---- */

static void write_reply(void *subject)
{
    fv_api_exchange *exchange = subject;
    exchange->reply = fv_write_vectors(&exchange->body, &exchange->outcome);
}

static void send_reply(void *subject)
{
    fv_api_exchange *exchange = subject;
    const fv_text reply = exchange->reply;
    exchange->step = SENDING;
    exchange->since_ms = fv_now_ms();
    if (!exchange->connection) {
        free(reply.data);
        return_arrays(exchange);
    } else if (reply.data) {
        exchange->all->http->respond(exchange->connection, &(fv_http_response){.status = 200,
                                                                               .type = FV_JSON_TYPE,
                                                                               .body = reply.data,
                                                                               .bytes = reply.bytes});
    } else {
        (void)fv_fail_memory(&exchange->failure.error);
        refuse(exchange, &exchange->failure.error);
    }
    release(exchange);
}

static void on_answer(void *origin, const fv_job_outcome *outcome, const fv_callback *sent)
{
    fv_api_exchange *exchange = origin;
    const fovea_job *job = fv_arrays_job(outcome->arrays);
    exchange->sent = *sent;
    if (fv_body_check_cuts(&exchange->body, job, &exchange->failure) != FOVEA_OK) {
        refuse(exchange, &exchange->failure.error);
        return;
    }
    size_t values = 0;
    for (size_t i = 0; i < job->count; i++)
        values += job->results[i].bytes / sizeof(float);
    exchange->outcome = *outcome;
    exchange->step = WRITING;
    run(exchange, write_reply, send_reply, values <= INSTANT_VALUES, values > SHORT_VALUES);
}

static const fv_responder responder = {
    .refuse = on_refusal, .answer = on_answer, .drop_payloads = drop_text, .release = release};

/* ---- From the whole body to the core ---- */

static void read_body(void *subject)
{
    fv_api_exchange *exchange = subject;
    const fv_api_services *services = exchange->services;
    exchange->failure.error.status =
        fv_body_read(&exchange->body, exchange->text, exchange->modality, services->models,
                     (size_t)services->config->max_items, &exchange->failure);
}

static fovea_status start(fv_api_exchange *exchange, fovea_error *err)
{
    if (!(exchange->client = fv_core_add_client(exchange->services->core)))
        return fv_fail_memory(err);
    exchange->services->metrics->requests[FV_OP_EMBED]++;
    fv_incoming incoming = {.wire = exchange->body.wire,
                            .responder = &responder,
                            .origin = exchange,
                            .arrival_ms = exchange->since_ms,
                            .payload_bytes = exchange->text.bytes,
                            .copies = fv_encoding_growth(exchange->body.encoding),
                            .all_or_nothing = true};
    return_ticket(exchange);
    exchange->step = IN_CORE;
    exchange->holds++;
    const fovea_status status = fv_client_start(exchange->client, &incoming, err);
    exchange->holds -= status != FOVEA_OK;
    exchange->body.wire = incoming.wire;
    return status;
}

static void follow_reading(void *subject)
{
    fv_api_exchange *exchange = subject;
    fovea_error error = exchange->failure.error;
    if (exchange->connection && (error.status != FOVEA_OK || start(exchange, &error) != FOVEA_OK))
        refuse(exchange, &error);
    release(exchange);
}

void fv_exchange_complete(void *record)
{
    fv_api_exchange *exchange = record;
    const size_t bytes = exchange->text.bytes;
    if (!bytes) {
        refuse(exchange,
               &(fovea_error){FOVEA_BAD_REQUEST, "the body is empty; the shortest is {\"input\":\"a cat\"}"});
        return;
    }
    fv_admission_settle(&exchange->ticket);
    exchange->step = READING;
    exchange->since_ms = fv_now_ms();
    run(exchange, read_body, follow_reading, bytes <= INSTANT_BODY_BYTES, bytes > SHORT_BODY_BYTES);
}

/* ---- Receiving ---- */

static void on_displaced(void *subject)
{
    fv_api_exchange *exchange = subject;
    exchange->services->metrics->displaced++;
    refuse(exchange, &fv_displaced_error);
}

static fovea_status check_size(const fv_config *config, uint64_t bytes, bool known, fovea_error *err)
{
    if (bytes <= (uint64_t)config->max_request_bytes)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_TOO_LARGE,
                   "the body has %s%" PRIu64 " bytes, over the limit of %" PRId64
                   " (max_request_bytes); send fewer or smaller inputs at once",
                   known ? "" : "at least ", bytes, config->max_request_bytes);
}

static fovea_status append(fv_api_exchange *exchange, const char *data, size_t bytes, fovea_error *err)
{
    const fv_api_services *services = exchange->services;
    fv_text *text = &exchange->text;
    const size_t total = text->bytes + bytes;
    FV_TRY(check_size(services->config, total, false, err));
    FV_TRY(fv_admission_charge(fv_core_admission(services->core), &exchange->ticket, total, 0, err));
    if (total > exchange->capacity) {
        const size_t capacity = FV_MAX(total, FV_CLAMP(2 * total, FIRST_CAPACITY, exchange->most_bytes));
        char *larger = realloc(text->data, capacity + 1);
        if (!larger)
            return fv_fail_memory(err);
        text->data = larger;
        exchange->capacity = capacity;
    }
    memcpy(text->data + text->bytes, data, bytes);
    text->data[text->bytes = total] = 0;
    return FOVEA_OK;
}

void fv_exchange_data(void *record, const char *data, size_t bytes)
{
    fv_api_exchange *exchange = record;
    exchange->services->metrics->received_bytes += bytes;
    fovea_error error;
    if (append(exchange, data, bytes, &error) != FOVEA_OK)
        refuse(exchange, &error);
}

static fovea_status admit(fv_api_exchange *exchange, const fv_http_head *head, fovea_error *err)
{
    const fv_api_services *services = exchange->services;
    if (head->content_encoding && strcasecmp(head->content_encoding, "identity") != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "Content-Encoding is \"%.80s\"; send the body uncompressed",
                       head->content_encoding);
    exchange->most_bytes =
        (size_t)(head->body_bytes < 0 ? services->config->max_request_bytes : head->body_bytes);
    FV_TRY(check_size(services->config, exchange->most_bytes, true, err));
    FV_TRY(fv_admission_enter(fv_core_admission(services->core), &exchange->account, &(int){0},
                              (fv_callback){.run = on_displaced, .subject = exchange}, &exchange->ticket,
                              err));
    exchange->has_ticket = true;
    return FOVEA_OK;
}

void *fv_exchange_begin(fv_exchanges *all, fv_http_connection *connection, const fv_http_head *head,
                        fv_modality modality)
{
    fovea_error error;
    fv_api_exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        (void)fv_fail_memory(&error);
        fv_respond_error(all->http, connection,
                         &(fv_api_error){.refusal = fv_core_refusal(all->services.core, &error)});
        return NULL;
    }
    *exchange = (fv_api_exchange){.all = all,
                                  .services = &all->services,
                                  .connection = connection,
                                  .holds = 1,
                                  .since_ms = fv_now_ms(),
                                  .modality = modality};
    LIST_INSERT_HEAD(&all->connected, exchange, link);
    if (admit(exchange, head, &error) != FOVEA_OK)
        refuse(exchange, &error);
    return exchange;
}

/* ---- All of them ---- */

void fv_exchanges_evict_stalled(fv_exchanges *all)
{
    const double latest_ms = fv_now_ms() - all->services.config->stall_timeout_ms;
    for (fv_api_exchange *exchange = LIST_FIRST(&all->connected); exchange;
         exchange = LIST_NEXT(exchange, link)) {
        const bool receiving = exchange->step == RECEIVING && exchange->text.bytes;
        const bool sending = exchange->step == SENDING && exchange->sent.run;
        if (exchange->since_ms > latest_ms || (!receiving && !sending))
            continue;
        all->services.metrics->evictions++;
        fv_log(FV_LOG_WARNING, "evicting an HTTP client that %s too slowly", receiving ? "sends" : "reads");
        if (receiving)
            refuse(exchange, &(fovea_error){FOVEA_BUSY, "the body took longer than stall_timeout_ms to "
                                                        "arrive, and others needed its room in the queue"});
        else
            all->http->cut(exchange->connection);
    }
}

void fv_exchanges_refuse_receiving(fv_exchanges *all)
{
    for (fv_api_exchange *exchange = LIST_FIRST(&all->connected); exchange;
         exchange = LIST_NEXT(exchange, link)) {
        if (exchange->step == RECEIVING)
            refuse(exchange, &fv_draining_error);
    }
}
