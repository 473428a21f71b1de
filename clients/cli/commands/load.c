#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/commands/commands.h"
#include "clients/cli/load/report_html.h"
#include "clients/cli/load/report_text.h"
#include "clients/cli/load/sweep.h"
#include "clients/cli/load/target.h"
#include "clients/cli/output/print.h"
#include "clients/cli/request/remote.h"

enum { MAX_INPUT_BYTES = 1 << 30, DEFAULT_CONCURRENCY = 8, DEFAULT_SECONDS = 10, DEFAULT_STEP_SECONDS = 5 };

enum { OUTAGE_S = 5, TIMEOUT_S = 60 };

static struct {
    fv_traffic plan;
    double sweep_ms;
    const char *model, *key_file, *stream, *html;
    bool retry, no_check, as_json;
} given = {.plan = {.batch = 1, .connections = 4}};

static const fv_flag flags[] = {
    {"model", "NAME", "one of the server's models (default: its first)", .text = &given.model},
    {"api-key-file", "FILE", "for --server http://HOST:PORT: holds the API's key", .text = &given.key_file},
    {"concurrency", "N", "requests in flight (default 8)", .integer = &given.plan.concurrency,
     .allowed = {FV_WHOLE, 1, 1 << 16}},
    {"rate", "R", "requests a second, whether or not answers come", .real = &given.plan.rate,
     .allowed = {FV_RATE, 0, 10000000, .above_low = true}},
    {"sweep", "MS", "find the highest rate whose 99th percentile is within this", .real = &given.sweep_ms,
     .allowed = {FV_MILLISECONDS, 0, INT32_MAX, .above_low = true}},
    {"requests", "N", "stop after this many", .integer = &given.plan.requests,
     .allowed = {FV_WHOLE, 1, INT32_MAX}},
    {"duration", "S", "stop after this long (default 10; 5 for each step of a sweep)",
     .real = &given.plan.duration_s, .allowed = {FV_SECONDS, 0, 604800, .above_low = true}},
    {"warmup", "S", "first run this long without measuring", .real = &given.plan.warm_up_s,
     .allowed = {FV_SECONDS, 0, 86400}},
    {"batch", "N", "files or texts in each request (default 1)", .integer = &given.plan.batch,
     .allowed = {FV_WHOLE, 1, FV_TRAFFIC_MAX_BATCH}},
    {"connections", "N", "clients to spread the requests over (default 4)",
     .integer = &given.plan.connections, .allowed = {FV_WHOLE, 1, FV_TRAFFIC_MAX_CONNECTIONS}},
    {"stream", "NAME", "make each connection a camera, whose newest frame wins", .text = &given.stream},
    {"retry", NULL, "wait out busy and restarting servers, as other clients do", .on = &given.retry},
    {"no-check", NULL, "do not read the arrays, and so count none as wrong", .on = &given.no_check},
    {"json", NULL, "print one JSON object", .on = &given.as_json},
    {"html", "FILE", "also write a page with charts", .text = &given.html},
    {0},
};

typedef struct load {
    fv_traffic plan;
    fv_request_flags request;
    fv_files files;
    fv_contents contents;
    FILE *page;
    json_t *report;
} load;

static fovea_status complete_plan(load *self, fovea_error *err)
{
    fv_traffic *plan = &self->plan;
    const bool sweep = given.sweep_ms > 0;
    if (plan->concurrency && plan->rate > 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --concurrency or --rate, not both");
    if (plan->requests && plan->duration_s > 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --requests or --duration, not both");
    if (sweep && (plan->rate > 0 || plan->requests))
        return fv_fail(err, FOVEA_BAD_REQUEST, "--sweep chooses the rates, and runs each for --duration");
    if (self->request.one_clip && plan->batch > 1)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "--type frames sends all the files as one clip, so it takes no --batch");
    if (!plan->requests && plan->duration_s == 0)
        plan->duration_s = sweep ? DEFAULT_STEP_SECONDS : DEFAULT_SECONDS;
    if (!plan->concurrency && plan->rate == 0)
        plan->concurrency = DEFAULT_CONCURRENCY;
    plan->server.options = fv_remote_options(given.retry ? FV_OUTAGE_S : OUTAGE_S, TIMEOUT_S);
    plan->server.options.impatient = !given.retry;
    plan->server.options.model = given.model;
    self->request.query.stream = given.stream;
    plan->request = &self->request;
    plan->files = &self->files;
    plan->contents = &self->contents;
    return fv_load_target_prepare(&plan->server, given.key_file, &self->request, &plan->transport, err);
}

/* The files are read and encoded first, so that the test measures neither. */
static fovea_status prepare_inputs(load *self, const fv_words *paths, fovea_error *err)
{
    FV_TRY(fv_request_flags_list(&self->request, paths, &self->files, err));
    FV_TRY(fv_request_flags_load(&self->request, &self->files, MAX_INPUT_BYTES, &self->contents, err));
    for (size_t i = 0; self->plan.transport->encode && i < self->contents.count; i++)
        if (self->plan.transport->encode(&self->contents.at[i], self->request.item.type, err) != FOVEA_OK)
            return fv_fail(err, err->status, "%s: %s", self->files.at[i].path, err->message);
    return FOVEA_OK;
}

static void keep_freed_memory(void)
{
    /* libzmq allocates every frame anew. Keeping freed memory saves a page fault on each 4 KB received. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

static fovea_status page_failure(fovea_error *err)
{
    return fv_fail(err, FOVEA_INTERNAL, "cannot write %s: %s", given.html, strerror(errno));
}

static fovea_status present(const load *self, fovea_error *err)
{
    if (given.as_json)
        FV_TRY(fv_print_json(json_incref(self->report), err));
    else
        fv_report_print(self->report);
    if (self->page) {
        fv_report_write_html(self->page, self->report);
        if (fflush(self->page) || ferror(self->page))
            return page_failure(err);
    }
    const char *example = json_string_value(json_object_get(self->report, "first_error"));
    if (fv_json_number(self->report, "ok") == 0)
        return fv_fail(err, FOVEA_INTERNAL, "no request succeeded: %s", example ? example : "none was sent");
    if (given.sweep_ms > 0 && fv_json_number(json_object_get(self->report, "sweep"), "rate") == 0)
        return fv_fail(err, FOVEA_DEADLINE,
                       "no rate that was tried kept every request ok and p99 within %g ms", given.sweep_ms);
    return FOVEA_OK;
}

static fovea_status test(load *self, const fv_words *paths, fovea_error *err)
{
    FV_TRY(fv_request_flags_read(&self->request, err));
    FV_TRY(complete_plan(self, err));
    FV_TRY(prepare_inputs(self, paths, err));
    if (!given.no_check && !(self->plan.checker = fv_reply_checker_create(self->files.count)))
        return fv_fail_memory(err);
    if (given.html && !(self->page = fopen(given.html, "we")))
        return page_failure(err);
    keep_freed_memory();
    FV_TRY(given.sweep_ms > 0 ? fv_sweep(self->plan, given.sweep_ms, &self->report, err)
                              : fv_traffic_run(&self->plan, &self->report, err));
    return present(self, err);
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    load self = {.plan = given.plan};
    const fovea_status status = test(&self, &call->operands, err);
    if (self.page)
        fclose(self.page);
    json_decref(self.report);
    free(self.plan.checker);
    free((char *)self.plan.server.api_key);
    fv_contents_free(&self.contents);
    fv_files_free(&self.files);
    fv_request_flags_free(&self.request);
    return fv_exit_for(status);
}

const fv_command fv_load_command = {
    .name = "load",
    .summary = "measure a server's throughput and latency",
    .synopsis = "--server ENDPOINT (PATH... | --text WORDS) [--concurrency N | --rate R | --sweep MS] "
                "[--requests N | --duration S]",
    .about =
        "Sends the files or texts to a server in turn, again and again, and reports throughput and "
        "latency. --concurrency keeps that many requests in flight, which finds the highest rate. --rate "
        "sends on a timetable, and counts latency from when each request was due, so a stalled server "
        "cannot hide. The first request goes alone and is reported apart, as cold.\n"
        "With --server http://HOST:PORT, the requests go to the HTTP API.\n"
        "Each request ends as ok, replaced (by a newer frame of its --stream), "
        "failed (an error came back), lost (nothing did) or wrong (its file "
        "had other bytes before). Rates and latencies are of the steady, ok requests. Exits 1 if no "
        "request was ok, or no rate of a sweep passed.",
    .examples = {"fovea load --server tcp://127.0.0.1:5555 photos/ --concurrency 32 --duration 20",
                 "fovea load --server tcp://127.0.0.1:5555 frame.jpg --rate 30 --requests 300 --json",
                 "fovea load --server http://127.0.0.1:8000 --text 'a red fox' --text 'a harbour' --batch 2",
                 "fovea load --server 127.0.0.1:5555,127.0.0.1:5556 photos/ --sweep 100 --html report.html"},
    .groups = {{"Options", flags},
               {"Connection", fv_remote_flags},
               {"Text", fv_text_flags},
               {"Request", .make = fv_make_request_flag},
               {"Crops, video and raw frames", .make = fv_make_item_flag}},
    .takes_operands = true,
    .run = run,
};
