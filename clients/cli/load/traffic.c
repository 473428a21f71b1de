#include "clients/cli/load/traffic.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "clients/cli/interrupt.h"
#include "clients/cli/load/tally.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/progress.h"

/* An open loop stops sending while this much is unanswered, to bound its memory. The delay counts as
 * latency. */
enum { MAX_UNANSWERED_BYTES = 1 << 30, MAX_UNANSWERED = 1 << 16, LONGEST_WAIT_MS = 100 };

/* Requests are numbered from 0, and the number is their tag. */
typedef struct run {
    const fv_traffic *plan;
    int64_t connections, cold_requests;
    double start_ms, steady_ms, end_ms; /* start_ms is when the cold request had ended */
    atomic_int_fast64_t next;           /* a closed loop's next request */
    atomic_bool broken;

    pthread_mutex_t lock; /* guards the rest */
    fv_tally *tally;
    fv_progress progress;
} run;

typedef struct connection {
    run *shared;
    const fv_load_transport *transport;
    void *client;
    pthread_t thread;
    size_t window; /* requests in flight, at most */
    int64_t next;  /* an open loop's next request on this connection */
    bool finished; /* it has sent its last request */
    fovea_file *files;
    fovea_query_item *items;
    fovea_error error;
} connection;

static size_t input_of(const fv_traffic *plan, int64_t request, size_t item)
{
    return plan->request->one_clip ? 0 : ((size_t)(request * plan->batch) + item) % plan->contents->count;
}

static double due_ms(const run *self, int64_t request)
{
    return self->start_ms + (double)(request - self->cold_requests) * 1e3 / self->plan->rate;
}

/* ---- Sending ---- */

static void send_request(connection *self, int64_t request)
{
    const fv_traffic *plan = self->shared->plan;
    for (size_t i = 0; i < (size_t)plan->batch; i++)
        self->files[i] = plan->contents->at[input_of(plan, request, i)];
    fovea_query query =
        plan->request->one_clip
            ? fv_request_flags_apply(plan->request, plan->contents->at, plan->contents->count, self->items)
            : fv_request_flags_apply(plan->request, self->files, (size_t)plan->batch, self->items);
    query.tag = (uint64_t)request;
    if (self->transport->send(self->client, &query, &self->error) != FOVEA_OK)
        self->shared->broken = true;
}

/* Sends the requests that are due, and returns how long the caller may wait before it calls again. */
static double send_due(connection *self)
{
    run *shared = self->shared;
    const fv_traffic *plan = shared->plan;
    while (!self->finished && self->transport->pending(self->client) < self->window) {
        const int64_t request = plan->rate > 0 ? self->next : shared->next++;
        const double now = fv_now_ms(), due = plan->rate > 0 ? due_ms(shared, request) : now;
        self->finished = (plan->requests ? request >= plan->requests : due >= shared->end_ms) ||
                         shared->broken || fv_interrupted();
        if (self->finished)
            break;
        if (due > now)
            return fmin(due - now, LONGEST_WAIT_MS);
        send_request(self, request);
        self->next += shared->connections;
    }
    return LONGEST_WAIT_MS;
}

/* ---- Receiving ---- */

static const fovea_array *find_bad_item(const fv_traffic *plan, const fovea_reply *reply)
{
    const fovea_array *failed = NULL;
    for (const fovea_array *item = reply->items; reply->count && item < reply->items + reply->count; item++) {
        if (item->error.status != FOVEA_OK)
            failed = failed ? failed : item;
        else if (plan->checker &&
                 !fv_reply_checker_agrees(plan->checker, input_of(plan, (int64_t)reply->tag, item->item),
                                          reply, item))
            return item;
    }
    return failed;
}

static void count_reply(run *self, fovea_reply *reply, double now)
{
    const bool cold = (int64_t)reply->tag < self->cold_requests;
    const fovea_array *bad_item = find_bad_item(self->plan, reply);
    const fv_outcome outcome = {
        .reply = reply,
        .bad_item = bad_item,
        .path = bad_item
                    ? self->plan->files->at[input_of(self->plan, (int64_t)reply->tag, bad_item->item)].path
                    : NULL,
        .crops = (int64_t)self->plan->request->item.crop_count,
        .phase = cold                    ? FV_PHASE_COLD
                 : now < self->steady_ms ? FV_PHASE_WARM_UP
                                         : FV_PHASE_STEADY,
        .at_s = (now - self->steady_ms) / 1e3,
        .latency_ms =
            self->plan->rate > 0 && !cold ? now - due_ms(self, (int64_t)reply->tag) : reply->elapsed_ms,
    };
    pthread_mutex_lock(&self->lock);
    fv_tally_add(self->tally, &outcome);
    pthread_mutex_unlock(&self->lock);
    self->plan->transport->free_reply(reply);
}

static void show_progress(run *self, double now)
{
    pthread_mutex_lock(&self->lock);
    const fv_tally *tally = self->tally;
    const int64_t all = fv_tally_requests(tally), ok = tally->verdicts[FV_VERDICT_OK],
                  steady = tally->latency.count;
    const double fraction = self->plan->requests ? (double)all / (double)self->plan->requests
                                                 : (now - self->start_ms) / (self->end_ms - self->start_ms);
    fv_progress_show(&self->progress, fraction, "%" PRId64 " ok, %" PRId64 " not, %.1f/s, p99 %.1f ms", ok,
                     all - ok - tally->verdicts[FV_VERDICT_REPLACED],
                     steady ? (double)steady * 1e3 / (now - self->steady_ms) : 0,
                     steady ? fv_times_percentile(&tally->latency, 0.99) : 0);
    pthread_mutex_unlock(&self->lock);
}

static void *drive(void *argument)
{
    connection *self = argument;
    double shown_ms = 0;
    for (double wait_ms;
         wait_ms = send_due(self), !self->finished || self->transport->pending(self->client);) {
        fovea_reply *reply = self->transport->receive(self->client, wait_ms);
        const double now = fv_now_ms();
        if (reply) {
            send_due(self); /* first, so that the server does not wait while the reply is checked */
            count_reply(self->shared, reply, now);
        }
        if (now > shown_ms + LONGEST_WAIT_MS)
            show_progress(self->shared, shown_ms = now);
    }
    return NULL;
}

/* ---- The whole test ---- */

static double cpu_ms(void)
{
    return (double)clock() * 1e3 / CLOCKS_PER_SEC;
}

/* A failure is left in the `error` of the connection that met it. */
static void apply_load(run *self, connection *connections)
{
    const fv_traffic *plan = self->plan;
    if (self->cold_requests)
        send_request(connections, 0);
    while (plan->transport->pending(connections->client)) {
        fovea_reply *reply = plan->transport->receive(connections->client, -1);
        if (reply)
            count_reply(self, reply, fv_now_ms());
    }
    const double cpu_before_ms = cpu_ms();
    self->start_ms = fv_now_ms();
    self->steady_ms = self->start_ms + plan->warm_up_s * 1e3;
    self->end_ms = self->steady_ms + plan->duration_s * 1e3;

    int64_t started = 0;
    for (; started < self->connections; started++) {
        connection *next = &connections[started];
        if (fv_thread_start(&next->thread, "fovea-load", drive, next, &next->error) != FOVEA_OK) {
            self->broken = true;
            break;
        }
    }
    while (started--)
        pthread_join(connections[started].thread, NULL);
    fv_progress_clear(&self->progress);
    self->tally->tester_cores = (cpu_ms() - cpu_before_ms) / (fv_now_ms() - self->start_ms);
}

static size_t window_of(const run *self, int64_t index)
{
    const fv_traffic *plan = self->plan;
    if (plan->rate == 0)
        return (size_t)((plan->concurrency + index) / self->connections);
    size_t largest = 1;
    for (size_t i = 0; i < plan->contents->count; i++)
        largest = FV_MAX(largest, plan->contents->at[i].bytes);
    const size_t files = plan->request->one_clip ? plan->contents->count : (size_t)plan->batch;
    const size_t fits = MAX_UNANSWERED_BYTES / largest / FV_MAX(files, 1) / (size_t)self->connections;
    return FV_CLAMP(fits, 1, MAX_UNANSWERED);
}

static fovea_status connect_one(run *self, int64_t index, connection *out, fovea_error *err)
{
    *out = (connection){
        .shared = self,
        .transport = self->plan->transport,
        .window = window_of(self, index),
        .next = self->cold_requests + index,
        .files = calloc((size_t)self->plan->batch, sizeof *out->files),
        .items = calloc((size_t)self->plan->batch, sizeof *out->items),
    };
    return out->files && out->items ? out->transport->open(&self->plan->server, &out->client, err)
                                    : fv_fail_memory(err);
}

static json_t *describe_test(const run *self, const fovea_server_info *server)
{
    const fv_traffic *plan = self->plan;
    return json_pack("{so so so sI sI sI so}", "model", fv_json_text(server->model), "fingerprint",
                     fv_json_text(server->fingerprint), "numerics", fv_json_text(server->numerics), "files",
                     (json_int_t)plan->files->count, "batch", (json_int_t)plan->batch, "connections",
                     (json_int_t)self->connections, plan->rate > 0 ? "rate" : "concurrency",
                     plan->rate > 0 ? json_real(plan->rate) : json_integer(plan->concurrency));
}

fovea_status fv_traffic_run(const fv_traffic *plan, json_t **report, fovea_error *err)
{
    /* If there is only one request, it counts as steady. Otherwise the report would have no figures. */
    const int64_t cold = plan->requests != 1;
    run self = {
        .plan = plan,
        .connections = plan->rate > 0 ? plan->connections : FV_MIN(plan->connections, plan->concurrency),
        .cold_requests = cold,
        .next = cold,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .tally = fv_tally_create(plan->duration_s),
    };
    connection *connections = calloc((size_t)self.connections, sizeof *connections);
    fovea_status status = connections && self.tally ? FOVEA_OK : fv_fail_memory(err);
    for (int64_t i = 0; i < self.connections && status == FOVEA_OK; i++)
        status = connect_one(&self, i, &connections[i], err);
    if (status == FOVEA_OK) {
        fv_interrupt_catch();
        apply_load(&self, connections);
    }
    for (int64_t i = 0; i < self.connections && status == FOVEA_OK; i++)
        if (connections[i].error.status != FOVEA_OK)
            status = fv_fail(err, connections[i].error.status, "%s", connections[i].error.message);
    if (status == FOVEA_OK) {
        *report = fv_tally_json(self.tally);
        json_object_set_new(*report, "test",
                            describe_test(&self, plan->transport->info(connections->client)));
    }
    for (int64_t i = 0; connections && i < self.connections; i++) {
        plan->transport->close(connections[i].client);
        free(connections[i].files);
        free(connections[i].items);
    }
    free(connections);
    fv_tally_free(self.tally);
    return status;
}
