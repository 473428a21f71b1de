/* The server's life: it opens its modules, runs the event loop, drains, and closes them again.
 *
 *     zmq/      the ROUTER socket, its connections and their keys, and the wire protocol
 *     core/     a request's way from its transport to the engine, and back to its answer
 *     shm/      regions of shared memory for replies
 *     http/     the API, and the health pages
 *     support/  the mailbox, the workers, the metrics, addresses and descriptors
 *
 * One thread, the event loop, owns all the server's state. The other threads reach it through the mailbox. */
#include "server/server.h"

#include <inttypes.h>
#include <malloc.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/log_writer.h"
#include "base/process.h"
#include "server/core/models.h"
#include "server/defaults.h"
#include "server/drain.h"
#include "server/event_loop.h"
#include "server/signals.h"
#include "server/support/descriptors.h"

/* Nothing can interrupt a thread inside a decoder or a driver. So once every client has its answer, each
 * remaining step has a time limit, after which the process simply ends. */
enum {
    STUCK_LOOP_MS = 3000, /* for the event loop to be late in ending the drain */
    CLOSE_SECONDS = 2,    /* for the workers and the engine to stop */
    LOG_FLUSH_MS = 500,
    EXIT_SECONDS = 5, /* for the caller's last words, and libraries' exit handlers */
};

/* The modules are in the order in which they are opened. Each is null until then. */
typedef struct server {
    fv_config config;
    fv_connection_limits limits;
    fv_metrics metrics;
    fv_mailbox *mailbox;
    fv_router *router;
    fv_health_pages *health;
    fv_api *api;
    fv_workers *workers, *long_workers;
    fv_regions *regions;
    fv_array_store *store;
    fv_models models;
    fv_core *core;
    fv_zmq_service zmq;
    fv_event_loop *loop;
} server;

static void take_over_process(const fv_config *config)
{
    fv_set_up_log(config);
    fv_signals_install(config->curve_clients || config->api_key_file);

    /* libzmq allocates each payload. Left alone, glibc would map fresh pages for most of them. But each
     * thread's heap may keep this much unused, which a small container cannot afford. */
    const int64_t memory = fv_host_memory();
    const int kept_bytes = (int)FV_MIN(32 << 20, memory / 128);
    mallopt(M_MMAP_THRESHOLD, kept_bytes / 4);
    mallopt(M_TRIM_THRESHOLD, kept_bytes);
}

/* The model is loaded after all that a bad setting can break, so that such an error shows at once. */
static fovea_status start(server *s, const fv_config *given, const fovea_options *options, fovea_error *err)
{
    const fv_config *config = &s->config;
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot initialise libsodium");
    FV_TRY(fv_router_open(config, s->mailbox, &s->metrics, &s->router, err));
    if (config->http)
        FV_TRY(
            fv_health_pages_open(config, (unsigned)s->limits.http_connections, &s->metrics, &s->health, err));
    if (config->api)
        FV_TRY(fv_api_open(config, &s->api, err));
    else if (config->api_key_file)
        fv_log(FV_LOG_WARNING, "api_key_file guards nothing without --api: the ZeroMQ port takes CURVE keys, "
                               "and the pages of --http are open");
    FV_TRY(fv_workers_open("fovea-plan", fv_server_worker_count(), s->mailbox, &s->workers, err));
    FV_TRY(fv_workers_open("fovea-plan-long", fv_server_worker_count(), s->mailbox, &s->long_workers, err));
    if (config->shm)
        FV_TRY(fv_regions_open(config, (size_t)s->limits.regions, &s->metrics, s->workers, &s->regions, err));
    FV_TRY(fv_models_open(&s->models, config, options, err));
    for (size_t i = 0; i < s->models.count; i++)
        FV_TRY(fv_metrics_add_model(&s->metrics, s->models.at[i].info, err));
    fv_fit_budgets(&s->config, given, s->models.at->info);
    s->metrics.queue_limit = (uint64_t)config->queue_bytes;
    FV_TRY(fv_array_store_open(config, s->regions, &s->metrics, &s->store, err));
    for (size_t i = 0; i < s->models.count && !fv_array_store_warm(s->store, s->models.at[i].info); i++)
        continue;

    const fv_core_setup core = {
        .config = config,
        .models = &s->models,
        .mailbox = s->mailbox,
        .workers = s->workers,
        .long_workers = s->long_workers,
        .store = s->store,
        .metrics = &s->metrics,
        .shm_socket = s->regions ? fv_regions_socket(s->regions) : NULL,
    };
    FV_TRY(fv_core_open(&core, &s->core, err));
    s->zmq = (fv_zmq_service){config, s->router, s->core, &s->metrics};
    fv_zmq_service_start(&s->zmq);
    fv_api_start(s->api,
                 &(fv_api_services){config, &s->models, s->core, s->workers, s->long_workers, &s->metrics});
    s->loop = fv_event_loop_create(&(fv_event_loop_setup){
        .models = &s->models,
        .core = s->core,
        .router = s->router,
        .zmq = &s->zmq,
        .mailbox = s->mailbox,
        .store = s->store,
        .regions = s->regions,
        .api = s->api,
        .health = s->health,
        .metrics = &s->metrics,
    });
    return s->loop ? FOVEA_OK : fv_fail_memory(err);
}

/* Fails only if the device has. */
static fovea_status run(server *s, double started_ms, fovea_error *err)
{
    const fv_config *config = &s->config;
    fv_log(FV_LOG_INFO,
           "limits: max_items %" PRId64 ", max_request_bytes %" PRId64 ", queue_bytes %" PRId64
           ", shm_bytes %" PRId64 ", max_connections %" PRId64,
           config->max_items, config->max_request_bytes, config->queue_bytes,
           config->shm ? config->shm_bytes : 0, config->max_connections);
    if (config->fault)
        fv_log(FV_LOG_WARNING, "injecting faults: %s", config->fault);
    fv_signals_defer(fv_mailbox_fd(s->mailbox), config->drain_timeout_ms, FV_DRAIN_FLUSH_MS + STUCK_LOOP_MS);
    s->metrics.ready = true;
    fv_log(FV_LOG_INFO, "ready on %s after %.0f ms", fv_router_endpoint(s->router), fv_now_ms() - started_ms);

    while (!fv_signals_stop_count() && !fv_event_loop_failure(s->loop))
        fv_event_loop_step(s->loop, FV_TICK_MS, true);

    s->metrics.ready = false;
    fv_drain(s->loop, s->core, fv_router_peers(s->router), s->api, config->drain_timeout_ms);
    const fovea_error *failure = fv_event_loop_failure(s->loop);
    return failure ? fv_fail(err, FOVEA_INTERNAL, "%s", failure->message) : FOVEA_OK;
}

static void stop(server *s)
{
    const bool has_served = s->loop != NULL;
    /* libzmq, the workers and the engine post their last callbacks as they stop. Those free the requests that
     * are left, so everything that a request uses stays open until the mailbox has run. */
    fv_router_stop(s->router);
    fv_api_stop(s->api);
    fv_regions_stop(s->regions);
    fv_signals_stop_deferring(); /* since no client is waiting for an answer any more */
    if (has_served)
        fv_signals_exit_after(CLOSE_SECONDS);
    fv_workers_close(s->workers);
    fv_workers_close(s->long_workers);
    fv_models_close(&s->models);
    fv_mailbox_run(s->mailbox);

    fv_event_loop_free(s->loop);
    fv_core_close(s->core);
    fv_array_store_close(s->store);
    fv_regions_close(s->regions);
    fv_api_close(s->api);
    fv_health_pages_close(s->health);
    fv_metrics_free(&s->metrics);
    fv_router_close(s->router);
    fv_mailbox_close(s->mailbox);
    fv_signals_exit_after(EXIT_SECONDS);
    fv_log_writer_flush(LOG_FLUSH_MS);
}

fovea_status fv_serve(const fv_config *config, fovea_progress_fn *progress, void *progress_user,
                      fovea_error *err)
{
    if (!config->model)
        return fv_fail(err, FOVEA_BAD_REQUEST, "no model is named: pass --model, or set the key model");
    const double started_ms = fv_now_ms() - fv_process_age_ms();
    server s = {.limits = fv_descriptors_share_out()};
    s.config = fv_with_server_defaults(*config, s.limits.connections);
    take_over_process(config);
    FV_TRY(fv_log_writer_start(err));
    FV_TRY(fv_mailbox_open(&s.mailbox, err));

    fovea_options options = fv_engine_options(config);
    options.text_tower |= config->api != NULL;
    options.progress = progress;
    options.progress_user = progress_user;
    fovea_status status = start(&s, config, &options, err);
    bool device_failed = false;
    if (status == FOVEA_OK) {
        status = run(&s, started_ms, err);
        device_failed = status != FOVEA_OK;
    }
    fv_signals_set_exit_status(status != FOVEA_OK);
    /* The caller prints the error too. But a failed device may end the process before this returns, and a log
     * in JSON should hold the reason in its own form. */
    if (device_failed || (status != FOVEA_OK && !strcmp(config->log_format, "json")))
        fv_log(FV_LOG_ERROR, "exiting: %s", err->message);
    stop(&s);
    return status;
}
