/* Start-up, the event loop and the drain. */
#include "server/server.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/log.h"
#include "server/core/core.h"
#include "server/http/health.h"
#include "server/support/host.h"

enum {
    TICK_MS = 100,   /* between looks at the device's health and at stalled readers */
    TRIM_MS = 30000, /* reply memory that lies unused for this long goes back to the system */
    FLUSH_MS = 1000, /* for the last replies to leave */
    PAUSE_MS = 50,   /* without a request, before the socket is closed */
    BURST = 16,      /* requests read before finished jobs get their turn */
    WARM_PIXELS = 1 << 20,
    LAST_RESORT_SECONDS = 5, /* for a failed device's driver to let go */
};

typedef struct server {
    fv_config config; /* borrows its strings */
    fv_front front;
    fv_probes probes;
    double started_ms, next_tick_ms, next_trim_ms;
    fovea_error failure; /* the device's */
} server;

/* ---- Signals ---- */

static atomic_int stop_signals;
static atomic_bool reload_wanted;
static atomic_int wake_fd = -1; /* the mailbox's, while there are clients to answer */
static atomic_int exit_status;

static void on_signal(int number)
{
    const int saved = errno, fd = wake_fd;
    if (number == SIGHUP)
        reload_wanted = true;
    else if (fd < 0)
        _exit(exit_status);
    else
        stop_signals++;
    eventfd_write(fd, 1);
    errno = saved;
}

static void take_over_process(const fv_config *config)
{
    static const char *const levels[] = {"debug", "info", "warning", "error"};
    for (size_t i = 0; i < FV_COUNT(levels); i++) {
        if (!strcmp(config->log_level, levels[i]))
            fv_log_set_level((fv_log_level)i);
    }
    fv_log_set_json(!strcmp(config->log_format, "json"));

    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    if (config->curve_clients)
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);

    /* libzmq allocates each payload. Left alone, glibc would map fresh pages for most of them. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

/* ---- Starting ---- */

fovea_options fv_engine_options(const fv_config *config)
{
    return (fovea_options){
        .model = config->model,
        .device = config->device,
        .precision = config->precision,
        .kernels = config->kernels,
        .jpeg_decoder = config->jpeg_decoder,
        .threads = (int)config->threads,
        .decode_threads = (int)config->decode_threads,
        .batch_patches = (int)config->batch_patches,
        .batch_wait_ms = config->batch_wait_ms,
        .max_pixels = config->max_pixels,
        .max_source_pixels = config->max_source_pixels,
        .decode_bytes = (uint64_t)config->decode_bytes,
        .staging_bytes = (uint64_t)config->staging_bytes,
        .keep_layers = config->keep_layers,
        .quantize_activations = config->quantize_activations,
        .max_video_seconds = (double)config->max_video_seconds,
        .max_video_frames = (int)config->max_video_frames,
        .max_video_pixels = config->max_video_pixels,
        .max_sampled_frames = (int)config->max_sampled_frames,
        .watchdog_ms = config->watchdog_ms,
        .fault = config->fault,
    };
}

static fv_config with_defaults(fv_config config)
{
    const int64_t memory = fv_host_memory(), files = fv_allow_open_files();
    if (!config.queue_bytes)
        config.queue_bytes = FV_MIN(memory / 4, INT64_C(8) << 30);
    if (!config.shm_bytes)
        config.shm_bytes = config.queue_bytes;
    if (!config.io_threads)
        config.io_threads = FV_CLAMP(fv_usable_cores() / 4, 1, 8);
    config.max_request_bytes = FV_MIN(config.max_request_bytes, config.queue_bytes);
    /* Regions take two descriptors each. */
    config.max_connections = FV_MIN(config.max_connections, FV_MAX(files / 2, files - 3 * FV_MAX_REGIONS));
    return config;
}

/* Readies memory for the default reply to a picture of one megapixel, or to one of two in 16 bits. */
static void warm_replies(fv_front *front)
{
    const fovea_info *info = fovea_describe(front->engine);
    if (info->pooled_by_default)
        return;
    const int64_t side = (int64_t)info->patch * info->merge;
    const int64_t tokens = FV_MIN(info->options.max_pixels, WARM_PIXELS) / side / side;
    const size_t bytes = (size_t)(tokens * info->token_cols) * sizeof(float);
    fv_arena_warm(&front->arena, bytes);
    if (front->regions)
        fv_regions_keep_spares(front->regions, bytes);
}

/* Whatever may be wrong with the settings shows before the model is loaded. */
static fovea_status start(server *s, const fovea_options *options, fovea_error *err)
{
    fv_front *front = &s->front;
    const fv_config *config = front->config = &s->config;
    front->metrics.queue_limit = front->budget.limit = (uint64_t)config->queue_bytes;
    fv_cache_open(&front->cache, (uint64_t)config->cache_bytes);
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot initialise libsodium");
    front->router = (fv_router){.mailbox = &front->mailbox,
                                .peers = {.metrics = &front->metrics, .on_close = fv_front_forget}};
    FV_TRY(fv_router_open(&front->router, config, err));
    if (config->http)
        FV_TRY(fv_probes_open(&s->probes, config, &front->metrics, err));
    FV_TRY(fv_workers_open(FV_CLAMP(fv_usable_cores() / 2, 2, 8), &front->mailbox, &front->workers, err));
    if (config->shm)
        FV_TRY(fv_regions_open(config, &front->metrics, front->workers, &front->regions, err));
    FV_TRY(fv_arena_open(&front->arena, (size_t)config->queue_bytes, err));
    FV_TRY(fovea_open(options, &front->engine, err));
    warm_replies(front);
    return FOVEA_OK;
}

static void announce(server *s)
{
    const fv_config *config = &s->config;
    fv_log(FV_LOG_INFO,
           "limits: max_items %" PRId64 ", max_request_bytes %" PRId64 ", queue_bytes %" PRId64
           ", max_connections %" PRId64,
           config->max_items, config->max_request_bytes, config->queue_bytes, config->max_connections);
    if (config->fault)
        fv_log(FV_LOG_WARNING, "injecting faults: %s", config->fault);
    wake_fd = s->front.mailbox.fd;
    s->front.metrics.ready = true;
    fv_log(FV_LOG_INFO, "ready on %s after %.0f ms", s->front.router.endpoint, fv_now_ms() - s->started_ms);
}

/* ---- Serving ---- */

static void tick(server *s)
{
    fv_front *front = &s->front;
    const double now = fv_now_ms();
    if (now >= s->next_tick_ms) {
        s->next_tick_ms = now + TICK_MS;
        front->metrics.failed = fovea_health(front->engine, &s->failure) != FOVEA_OK;
        fv_metrics_read_engine(&front->metrics, front->engine);
        fv_router_evict_stalled(&front->router);
        if (front->regions)
            fv_regions_refill(front->regions);
    }
    if (now >= s->next_trim_ms) {
        s->next_trim_ms = now + TRIM_MS;
        fv_arena_trim(&front->arena);
    }
    if (atomic_exchange(&reload_wanted, false))
        fv_access_reload(&front->router.gate.access);
    front->metrics.cache_bytes = front->cache.held;
    front->metrics.admitted = front->tasks;
    front->metrics.queue_bytes = front->budget.held;
}

/* Waits up to `wait_ms` for something to do, and does it. Returns whether a request came. */
static bool turn(server *s, long wait_ms, bool reading)
{
    fv_front *front = &s->front;
    enum { MAILBOX, MONITOR, GATE, REGIONS, ROUTER, SOURCES };
    zmq_pollitem_t sources[SOURCES] = {
        [MAILBOX] = {.fd = front->mailbox.fd, .events = ZMQ_POLLIN},
        [MONITOR] = {.socket = front->router.peers.monitor, .events = ZMQ_POLLIN},
        [GATE] = {.socket = front->router.gate.socket, .events = ZMQ_POLLIN},
        [REGIONS] = {.fd = front->regions ? fv_regions_fd(front->regions) : -1, .events = ZMQ_POLLIN},
        [ROUTER] = {.socket = front->router.socket, .events = ZMQ_POLLIN},
    };
    const bool holding = fv_gate_is_holding(&front->router.gate);
    zmq_poll(sources, reading ? SOURCES : ROUTER, holding ? FV_MIN(wait_ms, TICK_MS / 10) : wait_ms);

    if (sources[MONITOR].revents)
        fv_peers_serve(&front->router.peers);
    if (sources[GATE].revents || holding)
        fv_gate_serve(&front->router.gate);
    if (sources[MAILBOX].revents)
        fv_mailbox_run(&front->mailbox);
    if (sources[REGIONS].revents)
        fv_regions_serve(front->regions);
    for (int i = 0; sources[ROUTER].revents && i < BURST && fv_front_serve_one(front); i++)
        continue;
    tick(s);
    return sources[ROUTER].revents;
}

/* Refuses the requests that are still coming in, until they pause, and lets the last replies leave. Closing a
 * socket with unread requests in it would reset the connection, and lose what the kernel still holds. */
static void flush(server *s)
{
    const double start_ms = fv_now_ms();
    double now, heard_ms = start_ms;
    while ((now = fv_now_ms()) < start_ms + FLUSH_MS) {
        if (turn(s, 1, now < start_ms + FLUSH_MS / 2.0))
            heard_ms = now;
        else if (fv_peers_flushed(&s->front.router.peers) &&
                 (!s->front.router.peers.count || now > heard_ms + PAUSE_MS))
            return;
    }
}

/* Finishes what was admitted, unless time runs out or a second signal comes. Newcomers hear `busy`. */
static void drain(server *s)
{
    fv_front *front = &s->front;
    front->draining = true;
    front->metrics.ready = false;
    fv_log(FV_LOG_INFO, "stopping, with %zu requests to finish", front->tasks);
    const double deadline_ms = fv_now_ms() + s->config.drain_timeout_ms;
    while (front->tasks && stop_signals < 2 && !front->metrics.failed && fv_now_ms() < deadline_ms)
        turn(s, TICK_MS, true);

    const fovea_error late = {FOVEA_CANCELLED, "the server stopped before this request was done"};
    if (front->tasks)
        fv_log(FV_LOG_WARNING, "giving up on %zu requests", front->tasks);
    fv_front_abandon(front, front->metrics.failed ? &s->failure : &late);

    flush(s);
}

/* libzmq, the workers and the engine post their last notes as they close; the notes need the memory. */
static void stop(server *s)
{
    fv_front *front = &s->front;
    fv_router_close(&front->router);
    wake_fd = -1; /* nobody waits for an answer now, so a further signal may end the process */
    if (front->metrics.failed)
        alarm(LAST_RESORT_SECONDS);
    fv_workers_close(front->workers);
    fovea_close(front->engine);
    fv_mailbox_run(&front->mailbox);
    fv_cache_close(&front->cache);
    fv_regions_close(front->regions);
    fv_arena_close(&front->arena);
    fv_probes_close(&s->probes);
    fv_mailbox_close(&front->mailbox);
}

fovea_status fv_serve(const fv_config *config, fovea_progress_fn *progress, void *progress_user,
                      fovea_error *err)
{
    if (!config->model)
        return fv_fail(err, FOVEA_BAD_REQUEST, "no model is named: pass --model, or set the key model");
    server s = {.config = with_defaults(*config), .started_ms = fv_now_ms() - fv_process_age_ms()};
    take_over_process(config);
    FV_TRY(fv_mailbox_open(&s.front.mailbox, err));

    fovea_options options = fv_engine_options(config);
    options.progress = progress;
    options.progress_user = progress_user;
    fovea_status status = start(&s, &options, err);
    if (status == FOVEA_OK) {
        announce(&s);
        while (!stop_signals && !s.front.metrics.failed)
            turn(&s, TICK_MS, true);
        drain(&s);
        if (s.front.metrics.failed)
            status = fv_fail(err, FOVEA_INTERNAL, "%s", s.failure.message);
    }
    exit_status = status != FOVEA_OK;
    if (s.front.metrics.failed || (status != FOVEA_OK && !strcmp(config->log_format, "json")))
        fv_log(FV_LOG_ERROR, "exiting: %s", err->message);
    stop(&s);
    return status;
}
