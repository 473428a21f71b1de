#include "server/core/requests.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/parse.h"
#include "server/core/plan_queue.h"
#include "server/core/planning.h"

enum {
    SEGMENT_OVERHEAD_BYTES = 2048, /* for a payload, a crop or a temporal patch, here and in the engine */
    JSON_EXPANSION = 8,            /* how much larger a header is once it is parsed */
};

typedef struct fv_request {
    const fv_request_services *services;
    fv_client *client;
    int holds; /* one for the step that it is at, and one for each of its replies that is being sent */
    fv_incoming in;
    double answered_ms; /* when its results were handed to the transport */
    fv_ticket ticket;

    /* Planning sets these. While a worker plans, the event loop must not touch them. */
    fovea_error plan_error;
    double planned_ms;
    fovea_job *job;
    fv_arrays *arrays;

    bool submitted;
    bool answered; /* set before the answer is sent, since sending may reveal that the client has left */
    atomic_bool parts_posted; /* `parts_ready` is in the mailbox */
    fv_callback parts_ready, encoded;
    fv_plan_entry plan_entry;
    fv_work_item copying;
    LIST_ENTRY(fv_request) link; /* in its client's `requests` */
} fv_request;

struct fv_client {
    fv_requests *all;
    uint64_t id; /* by which the engine shares the device fairly */
    fv_account account;
    LIST_HEAD(, fv_request) requests;
    fv_plan_lanes unplanned;
    LIST_ENTRY(fv_client) link;
};

struct fv_requests {
    fv_request_services services;
    LIST_HEAD(, fv_client) clients;
    fv_plan_queue plan_queue;
    uint64_t last_client_id;
    double last_ended_ms;
};

/* ---- Ending ---- */

static void release(void *subject)
{
    fv_request *request = subject;
    if (--request->holds)
        return;
    LIST_REMOVE(request, link);
    request->client->all->last_ended_ms = fv_now_ms();
    fv_admission_leave(request->services->admission, &request->ticket);
    fv_arrays_free(request->arrays);
    fovea_job_free(request->job);
    fv_wire_request_free(&request->in.wire);
    request->in.responder->release(request->in.origin); /* last, because this may free the client */
    free(request);
}

static void mark_answered(fv_request *request)
{
    request->answered = true;
    fv_admission_settle(&request->ticket);
}

static void refuse(fv_request *request, const fovea_error *error)
{
    mark_answered(request);
    fv_answer_error(request->services->answers, &request->in, error, NULL);
}

/* Refuses an unanswered request that is all or nothing, if one of its items has failed. */
static void refuse_if_flawed(fv_request *request)
{
    for (size_t i = 0; request->in.all_or_nothing && !request->answered && i < request->job->count; i++) {
        const fovea_error *error = &request->job->results[i].error;
        if (error->status == FOVEA_OK)
            continue;
        mark_answered(request);
        fv_answer_error(request->services->answers, &request->in, error, &request->in.wire.embed.items[i]);
    }
}

/* Stops an unanswered request at whatever step it is, and answers it with `why` if there is one. The request
 * is not freed in here, so lists of requests are safe to walk. */
static void interrupt(fv_request *request, const fovea_error *why)
{
    mark_answered(request);
    if (request->submitted)
        fovea_cancel(request->job);
    else
        fv_plan_queue_withdraw(&request->client->all->plan_queue, &request->plan_entry);
    if (why)
        refuse(request, why);
    else
        request->services->metrics->dropped_replies++;
}

static void on_displaced(void *subject)
{
    fv_request *request = subject;
    request->services->metrics->displaced++;
    interrupt(request, &fv_displaced_error);
}

/* ---- Parts ---- */

static void send_parts(void *subject)
{
    fv_request *request = subject;
    request->parts_posted = false;
    fv_admission_settle(&request->ticket);
    for (size_t i = 0; i < request->job->count && !request->answered; i++) {
        request->holds++;
        request->in.responder->part(request->in.origin, &request->in.wire, request->arrays, i,
                                    &(fv_callback){.run = release, .subject = request});
    }
}

/* Runs on any thread. Rows that finish before the event loop gets to them leave together, as one part. */
static void on_part(void *user, fovea_job *job, const fovea_part *part)
{
    (void)job;
    fv_request *request = user;
    fv_arrays_set_rows_ready(request->arrays, part->item, part->first_row + part->rows);
    if (!atomic_exchange(&request->parts_posted, true))
        fv_mailbox_post(request->services->mailbox, &request->parts_ready);
}

/* ---- The final answer ---- */

static void on_answer_sent(void *subject)
{
    fv_request *request = subject;
    if (request->in.wire.op == FV_OP_EMBED)
        fv_histogram_add(&request->services->metrics->stages[FV_STAGE_SEND],
                         fv_now_ms() - request->answered_ms);
    release(request);
}

static void answer(fv_request *request)
{
    mark_answered(request);
    request->holds++;
    request->answered_ms = fv_now_ms();
    fv_answer_job(request->services->answers, &request->in, request->arrays, request->planned_ms,
                  &(fv_callback){.run = on_answer_sent, .subject = request});
}

static void conclude(void *subject)
{
    fv_request *request = subject;
    if (!request->answered && request->job->error.status != FOVEA_OK)
        refuse(request, &request->job->error);
    refuse_if_flawed(request);
    if (!request->answered)
        answer(request);
    fv_arrays_release_region(request->arrays);
    release(request);
}

/* Runs on a worker. */
static void copy_to_region(void *subject)
{
    const fv_request *request = subject;
    fv_arrays_copy_to_region(request->arrays);
}

static void finish_encoding(void *subject)
{
    fv_request *request = subject;
    request->in.responder->drop_payloads(request->in.origin);
    fv_admission_refund_payloads(request->services->admission, &request->ticket);
    const bool needs_copy = fv_arrays_complete(request->arrays);
    if (needs_copy && !request->answered) {
        request->copying = (fv_work_item){.work = copy_to_region,
                                          .done = {.run = conclude, .subject = request},
                                          .priority = request->in.wire.embed.priority};
        fv_workers_start(request->services->workers, &request->copying);
    } else {
        conclude(request);
    }
}

/* Runs on any thread. */
static void on_encoded(void *user, fovea_job *job)
{
    (void)job;
    fv_request *request = user;
    fv_mailbox_post(request->services->mailbox, &request->encoded);
}

/* ---- Reserving and submitting ---- */

/* Charges the request for its payloads, for `array_bytes`, and for the records that describe them. Answering
 * those that it displaces may reveal that its own client has left. */
static fovea_status charge(fv_request *request, uint64_t array_bytes, fovea_error *err)
{
    const fv_incoming *in = &request->in;
    const fovea_job *job = request->job;
    size_t segments = 0;
    for (size_t i = 0; i < in->wire.embed.item_count; i++)
        segments += in->wire.embed.items[i].payload_count + in->wire.embed.items[i].crop_count;
    for (size_t i = 0; job && i < job->count; i++) {
        if (job->results[i].error.status == FOVEA_OK && job->results[i].timestamps)
            segments += (size_t)job->results[i].grid_thw[0];
    }
    const uint64_t overhead = segments * SEGMENT_OVERHEAD_BYTES + in->header_bytes * JSON_EXPANSION;
    return fv_admission_charge(request->services->admission, &request->ticket, in->payload_bytes,
                               array_bytes * (1 + in->copies) + overhead, err);
}

static fovea_status reserve(fv_request *request, fovea_error *err)
{
    const size_t bytes = fv_arrays_lay_out(request->arrays, request->in.wire.shm);
    FV_TRY(charge(request, bytes, err));
    return fv_arrays_place(request->arrays, request->in.wire.parts) ? FOVEA_OK
                                                                    : fv_fail_queue_full(bytes, err);
}

static void submit(fv_request *request)
{
    request->submitted = true;
    request->parts_ready = (fv_callback){.run = send_parts, .subject = request};
    request->encoded = (fv_callback){.run = finish_encoding, .subject = request};
    if (request->in.wire.parts)
        fovea_watch_parts(request->job, on_part);
    fovea_submit(request->job, on_encoded, request);
}

/* ---- Planning ---- */

static bool uses_cache(const fv_request *request)
{
    return fv_array_store_has_cache(request->services->store) && request->in.wire.op == FV_OP_EMBED;
}

static fovea_status try_to_plan(fv_request *request, fovea_error *err)
{
    FV_TRY(fv_plan_request(request->in.model->engine, &request->in.wire, request->client->id,
                           fv_now_ms() - request->in.arrival_ms, &request->job, err));
    request->arrays = fv_arrays_create(request->services->store, request->job);
    if (!request->arrays ||
        (uses_cache(request) && !fv_arrays_hash(request->arrays, &request->in.wire, request->in.model->name)))
        return fv_fail_memory(err);
    return FOVEA_OK;
}

/* Runs on a worker, or on the event loop if it is sure to be quick. */
static void plan(void *subject)
{
    fv_request *request = subject;
    request->plan_error.status = try_to_plan(request, &request->plan_error);
    request->planned_ms = fv_now_ms();
}

/* Submits a planned request, or else ends it. */
static void follow_plan(fv_request *request)
{
    fovea_error *error = &request->plan_error;
    if (error->status == FOVEA_OK)
        refuse_if_flawed(request);
    if (!request->answered && error->status == FOVEA_OK) {
        if (request->in.wire.op == FV_OP_PLAN) {
            answer(request);
        } else if (reserve(request, error) == FOVEA_OK && !request->answered) {
            submit(request);
            return;
        }
    }
    if (!request->answered)
        refuse(request, error);
    release(request);
}

static void on_planned(void *subject)
{
    fv_request *request = subject;
    fv_plan_queue_leave(&request->client->all->plan_queue, &request->plan_entry);
    follow_plan(request);
}

/* The request will wait with its payloads, so it must be admitted before the size of its reply is known. */
static fovea_status wait_for_worker(fv_request *request, fv_workers *workers, fovea_error *err)
{
    fv_client *client = request->client;
    FV_TRY(charge(request, 0, err));
    if (request->answered)
        return FOVEA_CANCELLED;
    request->plan_entry = (fv_plan_entry){
        .work_item = {.work = plan,
                      .done = {.run = on_planned, .subject = request},
                      .priority = request->in.wire.embed.priority},
        .workers = workers,
        .on_stream = request->in.wire.embed.stream != NULL,
        .deadline_ms = request->in.arrival_ms + fv_time_allowed_ms(&request->in.wire),
    };
    const bool added = fv_plan_queue_add(&client->all->plan_queue, &client->unplanned, &request->plan_entry);
    return added ? FOVEA_OK : fv_fail_memory(err);
}

static void start_planning(fv_request *request)
{
    const fv_request_services *services = request->services;
    const fv_plan_cost cost = fv_estimate_plan(&request->in.wire.embed, uses_cache(request));
    const bool must_wait =
        request->in.wire.embed.stream && fv_plan_lanes_have_streams(&request->client->unplanned);
    if (cost == FV_PLAN_INSTANT && !must_wait) {
        plan(request);
        follow_plan(request);
        return;
    }
    fovea_error error;
    if (wait_for_worker(request, cost == FV_PLAN_LONG ? services->long_workers : services->workers, &error) ==
        FOVEA_OK)
        return;
    if (!request->answered)
        refuse(request, &error);
    release(request);
}

fovea_status fv_client_start(fv_client *client, fv_incoming *incoming, fovea_error *err)
{
    const fv_request_services *services = &client->all->services;
    FV_TRY(fv_models_find(services->models, incoming->wire.model, &incoming->model, err));
    fv_request *request = malloc(sizeof *request);
    if (!request)
        return fv_fail_memory(err);
    *request = (fv_request){.services = services, .client = client, .holds = 1, .in = *incoming};
    const fovea_status status =
        fv_admission_enter(services->admission, &client->account, &request->in.wire.embed.priority,
                           (fv_callback){.run = on_displaced, .subject = request}, &request->ticket, err);
    if (status != FOVEA_OK) {
        services->metrics->models[incoming->model->index].request_errors[status]++;
        free(request);
        return status;
    }
    *incoming = (fv_incoming){0};
    LIST_INSERT_HEAD(&client->requests, request, link);
    start_planning(request);
    return FOVEA_OK;
}

/* ---- Cancelling ---- */

/* A submitted request is answered when the engine gives it back, since it may be too late to stop it. */
size_t fv_client_cancel(fv_client *client, const json_t *id)
{
    size_t matched = 0;
    for (fv_request *request = LIST_FIRST(&client->requests); request; request = LIST_NEXT(request, link)) {
        if (request->answered || !json_equal(id, request->in.wire.id))
            continue;
        matched++;
        if (request->submitted)
            fovea_cancel(request->job);
        else
            interrupt(request, &(fovea_error){FOVEA_CANCELLED, "the request was cancelled"});
    }
    return matched;
}

/* Stops the work of a client's unanswered requests, and answers them with `why` if there is one. */
static size_t abandon(fv_client *client, const fovea_error *why)
{
    size_t count = 0;
    for (fv_request *request = LIST_FIRST(&client->requests); request; request = LIST_NEXT(request, link)) {
        if (request->answered)
            continue;
        count++;
        interrupt(request, why);
    }
    return count;
}

size_t fv_client_abandon(fv_client *client)
{
    return abandon(client, NULL);
}

void fv_requests_abandon(fv_requests *requests, const fovea_error *why)
{
    for (fv_client *client = LIST_FIRST(&requests->clients); client; client = LIST_NEXT(client, link))
        abandon(client, why);
}

double fv_requests_expire(fv_requests *requests)
{
    for (const fv_plan_entry *entry; (entry = fv_plan_queue_most_pressing(&requests->plan_queue));) {
        if (entry->deadline_ms > fv_now_ms())
            return entry->deadline_ms;
        fv_request *request = entry->work_item.done.subject;
        fovea_error late;
        (void)fv_fail_unplanned(&request->in.wire, &late);
        interrupt(request, &late);
    }
    return INFINITY;
}

double fv_requests_last_ended_ms(const fv_requests *requests)
{
    return requests->last_ended_ms;
}

/* ---- Creating and freeing ---- */

fv_client *fv_client_create(fv_requests *requests)
{
    fv_client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (fv_client){.all = requests, .id = ++requests->last_client_id};
    LIST_INSERT_HEAD(&requests->clients, client, link);
    return client;
}

void fv_client_free(fv_client *client)
{
    fv_admission_forget(client->all->services.admission, &client->account);
    LIST_REMOVE(client, link);
    free(client);
}

fv_requests *fv_requests_create(const fv_request_services *services)
{
    fv_requests *requests = malloc(sizeof *requests);
    if (!requests)
        return NULL;
    *requests = (fv_requests){.services = *services};
    fv_plan_queue_init(&requests->plan_queue, services->mailbox);
    return requests;
}

void fv_requests_free(fv_requests *requests)
{
    free(requests);
}
