#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log_writer.h"
#include "base/module.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/interrupt.h"
#include "clients/cli/request/model.h"
#include "clients/cli/request/remote.h"
#include "clients/cli/watch/watcher.h"
#include "config/values.h"

enum {
    MAX_SOURCES = 256,
    OUTAGE_S = 1, /* then a newer frame waits for the server instead */
    TIMEOUT_S = 60,
    CHECK_MS = 20,
    GRACE_MS = 300, /* for the watchers to end, and again for the log to be written */
};

static struct {
    bool as_json, insecure;
    double duration_s, min_change, stall_s;
    const char *publish, *curve_key, *curve_clients, *demuxer;
    fv_words options;
} given = {.duration_s = INFINITY, .stall_s = 5};

static const fv_flag flags[] = {
    {"json", NULL, "print a line of JSON for each result, with its values under \"embedding\"",
     .on = &given.as_json},
    {"duration", "S", "stop after this long", .real = &given.duration_s,
     .allowed = {FV_SECONDS, 0, 1e9, .above_low = true}},
    {"min-change", "D", "report a frame only if 1 - its cosine to the last reported one is at least D",
     .real = &given.min_change, .allowed = {FV_RATE, 0, 2}},
    {"stall", "S", "connect again to a camera that sends no video for this long (default 5)",
     .real = &given.stall_s, .allowed = {FV_SECONDS, 0, 86400, .above_low = true}},
    {"demuxer", "NAME", "FFmpeg's name for what pipes and files hold, such as rawvideo",
     .text = &given.demuxer},
    {"source-option", "KEY=VALUE",
     "an FFmpeg option for the sources that know it, such as video_size=1280x720", .list = &given.options},
    {0},
};

static const fv_flag publishing_flags[] = {
    {"publish", "ENDPOINT", "bind a ZeroMQ PUB socket to tcp://HOST:PORT or ipc://PATH",
     .text = &given.publish},
    {"curve-key", "FILE", "its secret key, from `fovea keygen`; turns on CURVE encryption",
     .text = &given.curve_key},
    {"curve-clients", "PATH", "public keys of the subscribers to admit: a file, or a folder of .key files",
     .text = &given.curve_clients},
    {"insecure", NULL, "publish to anyone who reaches the port, even beyond loopback", .on = &given.insecure},
    {0},
};

typedef struct command {
    fv_request_flags request;
    fv_named_sources sources;
    fv_config publishing; /* owns only `bind` */
    fv_watch_run watch;
    fv_watcher watchers[MAX_SOURCES];
    int started;
} command;

/* ---- Starting ---- */

static fovea_status check_arguments(const fv_words *sources, fovea_error *err)
{
    if (sources->count < 1 || sources->count > MAX_SOURCES)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "give from 1 to %d sources, such as rtsp://HOST/PATH, /dev/video0, a file or -",
                       MAX_SOURCES);
    if (!given.publish && (given.curve_key || given.curve_clients))
        return fv_fail(err, FOVEA_BAD_REQUEST, "--curve-key and --curve-clients go with --publish");
    for (int i = 0; i < given.options.count; i++) {
        if (!strchr(given.options.at[i], '='))
            return fv_fail(err, FOVEA_BAD_REQUEST, "--source-option takes KEY=VALUE");
    }
    return FOVEA_OK;
}

/* The flags come before the settings of the same names, which a file or the environment may hold. */
static fovea_status start_publishing(command *self, const fv_config *config, fovea_error *err)
{
    self->publishing = (fv_config){
        .curve_key = given.curve_key ? (char *)given.curve_key : config->curve_key,
        .curve_clients = given.curve_clients ? (char *)given.curve_clients : config->curve_clients,
        .insecure = given.insecure || config->insecure,
    };
    const fv_setting *bind = fv_setting_find("bind", strlen("bind"));
    FV_TRY(fv_blame_flag("publish", fv_setting_set(&self->publishing, bind, given.publish, err), err));
    /* Every source's result may come at once, from one batch. */
    return fv_publisher_open(&self->publishing, 16 + 2 * self->sources.count, &self->watch.outlets.publisher,
                             err);
}

static fovea_status open_model(command *self, const fv_invocation *call, bool remote, fovea_error *err)
{
    fv_watch_run *watch = &self->watch;
    watch->provider.server = fv_remote_options(OUTAGE_S, TIMEOUT_S);
    if (!remote)
        FV_TRY(fv_open_engine(fv_options_for(&call->config, &self->request), &watch->provider.engine, err));
    for (int i = 0; i < self->sources.count; i++) {
        self->watchers[i] = (fv_watcher){.watch = watch, .source = &self->sources.at[i]};
        FV_TRY(fv_embedder_open(&watch->provider, &self->watchers[i].embedder, err));
    }
    return fv_framing_choose(self->watchers->embedder, &self->request.query, &watch->framing, err);
}

static fovea_status start(command *self, const fv_invocation *call, fovea_error *err)
{
    fv_watch_run *watch = &self->watch;
    bool remote;
    FV_TRY(check_arguments(&call->operands, err));
    FV_TRY(fv_name_sources(&call->operands, &self->sources, err));
    FV_TRY(fv_remote_or_model(call, &remote, err));
    FV_TRY(fv_request_flags_read(&self->request, err));
    FV_TRY(fv_module_load("live", FV_LIVE_VERSION, (const void **)&watch->live, err));
    watch->source_options = (fv_live_options){.demuxer = given.demuxer,
                                              .options = given.options.at,
                                              .option_count = given.options.count,
                                              .stall_ms = given.stall_s * 1e3,
                                              .salvage = self->request.query.salvage};
    if (given.publish)
        FV_TRY(start_publishing(self, &call->config, err));
    FV_TRY(open_model(self, call, remote, err));

    fv_set_up_log(&call->config);
    FV_TRY(fv_log_writer_start(err));
    if (given.publish)
        fv_log(FV_LOG_INFO, "publishing on %s", fv_publisher_endpoint(watch->outlets.publisher));
    fv_interrupt_catch();
    for (; self->started < self->sources.count; self->started++)
        FV_TRY(fv_watcher_start(&self->watchers[self->started], err));
    return FOVEA_OK;
}

/* ---- Running and ending ---- */

static void pause_briefly(fv_watch_run *watch)
{
    if (watch->outlets.publisher)
        fv_publisher_serve(watch->outlets.publisher, CHECK_MS);
    else
        usleep(CHECK_MS * 1000);
}

static void wait_for_the_end(fv_watch_run *watch)
{
    const double end_ms = fv_now_ms() + given.duration_s * 1e3;
    while (watch->running && !watch->has_failed && !watch->outlets.reader_left && !fv_interrupted() &&
           fv_now_ms() < end_ms)
        pause_briefly(watch);
}

/* Returns false if a watcher is held up: by a slow model, a silent server, a name lookup or a full pipe. */
static bool stop_watchers(command *self)
{
    self->watch.stop = true;
    for (const double until_ms = fv_now_ms() + GRACE_MS; self->watch.running && fv_now_ms() < until_ms;)
        pause_briefly(&self->watch);
    if (self->watch.running)
        return false;
    for (int i = 0; i < self->started; i++)
        pthread_join(self->watchers[i].thread, NULL);
    return true;
}

static fv_exit sum_up(const command *self, fovea_error *err)
{
    bool embedded = false, gave_up = false;
    for (const fv_watcher *w = self->watchers; w < self->watchers + self->started; w++) {
        fv_log(FV_LOG_INFO, "%s: embedded %" PRId64 " frames and dropped %" PRId64, w->source->name,
               w->embedded, w->dropped);
        embedded |= w->embedded > 0;
        gave_up |= w->gave_up;
    }
    if (self->watch.has_failed)
        return fv_exit_for(fv_fail(err, self->watch.failure.status, "%s", self->watch.failure.message));
    if (!embedded && !fv_interrupted())
        return fv_exit_for(fv_fail(err, FOVEA_BAD_MEDIA, "no frame was embedded"));
    return gave_up ? FV_EXIT_SKIPPED : FV_EXIT_OK;
}

static void release(command *self)
{
    for (int i = 0; i < self->sources.count; i++)
        fv_embedder_close(self->watchers[i].embedder);
    fovea_close(self->watch.provider.engine);
    fv_publisher_close(self->watch.outlets.publisher);
    free(self->publishing.bind);
    fv_named_sources_free(&self->sources);
    fv_request_flags_free(&self->request);
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    command self = {.watch = {.min_change = given.min_change,
                              .outlets = {.as_json = given.as_json, .printing = PTHREAD_MUTEX_INITIALIZER}}};
    const fovea_status status = start(&self, call, err);
    if (status == FOVEA_OK)
        wait_for_the_end(&self.watch);
    const bool stopped = stop_watchers(&self);
    const fv_exit code = status == FOVEA_OK ? sum_up(&self, err) : FV_EXIT_FAILED;
    if (!stopped && code == FV_EXIT_FAILED)
        fv_log(FV_LOG_ERROR, "%s", err->message);
    fv_log_writer_flush(GRACE_MS);
    if (!stopped)
        _Exit((int)code); /* nothing is freed from under the watchers that are left */
    release(&self);
    return code;
}

const fv_command fv_watch_command = {
    .name = "watch",
    .summary = "embed the newest frames of cameras and other live sources",
    .synopsis = "(--model M | --server ENDPOINT) [NAME=]SOURCE... [--publish ENDPOINT] [--json]",
    .about =
        "A SOURCE is a URL such as rtsp://HOST/PATH, a V4L2 device, a pipe, - for standard input, or a file, "
        "which plays at its own pace. Whenever the model is free, it gets each source's newest frame; the "
        "others are "
        "dropped and counted. A camera that fails is tried again for as long as the command runs. Passwords "
        "are left out of results and of the log.\n"
        "The model sees the whole frame, in its own shape if the model takes a --size, unless --fit says "
        "otherwise. --output defaults to pooled.\n"
        "Without --json or --publish, it prints each result's time and how far the scene has changed.\n"
        "Exits 0, or 3 if it gave up a source, or 1 if no frame was embedded or the run failed.",
    .examples = {"fovea watch --model facebook/dinov2-small /dev/video0 --min-change 0.1",
                 "fovea watch --server 127.0.0.1:5555 door=rtsp://door/main --publish tcp://127.0.0.1:5556",
                 "fovea watch --model facebook/dinov2-small clip.mp4 --normalize --json"},
    .groups = {{"Options", flags},
               {"Publishing", publishing_flags},
               {"Request", .make = fv_make_request_flag},
               {"Connection", fv_remote_flags}},
    .settings = FV_ENGINE_SETTINGS,
    .takes_operands = true,
    .run = run,
};
