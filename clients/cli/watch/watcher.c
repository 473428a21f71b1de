#include "clients/cli/watch/watcher.h"

#include <math.h>

#include "base/thread.h"
#include "base/throttle.h"
#include "clients/cli/watch/scene.h"

/* What only the watcher's own thread uses. */
typedef struct vigil {
    fv_watcher *watcher;
    fv_scene scene;
    int64_t unreported; /* dropped frames */
    double warned_ms;
} vigil;

static void notify(void *user, fv_log_level level, const char *text)
{
    const fv_watcher *watcher = user;
    fv_log(level, "%s: %s", watcher->source->name, text);
}

static void count_dropped(vigil *self, int64_t frames)
{
    self->unreported += frames;
    self->watcher->dropped += frames;
}

/* A server may come back, and the next frame may be of another size. Only a failed device is for good. */
static fovea_status pass_over(vigil *self, const fovea_error *why, fovea_error *err)
{
    fovea_engine *engine = self->watcher->watch->provider.engine;
    if (engine)
        FV_TRY(fovea_health(engine, err));
    count_dropped(self, 1);
    if (fv_is_time_to_warn(&self->warned_ms))
        fv_log(FV_LOG_WARNING, "%s: a frame was not embedded: %s", self->watcher->source->name, why->message);
    return FOVEA_OK;
}

static fovea_status take_frame(vigil *self, const fv_live_frame *frame, fovea_error *err)
{
    fv_watcher *watcher = self->watcher;
    fv_watch_run *watch = watcher->watch;
    fv_sighting sighting = {.source = watcher->source->name, .frame = frame};
    fovea_error why;
    count_dropped(self, frame->dropped);
    if (fv_framing_embed(&watch->framing, watcher->embedder, frame, &sighting.reply, &why) != FOVEA_OK)
        return pass_over(self, &why, err);
    watcher->embedded++;

    FV_TRY(fv_scene_compare(&self->scene, sighting.reply->items, &sighting.change, err));
    if (watch->min_change > 0 && sighting.change < watch->min_change)
        return FOVEA_OK;
    fv_scene_advance(&self->scene);
    sighting.dropped = self->unreported;
    self->unreported = 0;
    return fv_outlets_report(&watch->outlets, &sighting, err);
}

static void fail_all(fv_watch_run *watch, const fovea_error *why)
{
    if (!atomic_exchange(&watch->stop, true)) {
        watch->failure = *why;
        watch->has_failed = true;
    }
}

static void follow(fv_watcher *watcher, fv_live_source *source)
{
    fv_watch_run *watch = watcher->watch;
    vigil self = {.watcher = watcher};
    fv_live_frame frame;
    fovea_error ending = {0}, why;
    while (!watch->stop && watch->live->next(source, &frame, &ending) && !watch->stop) {
        if (take_frame(&self, &frame, &why) != FOVEA_OK)
            fail_all(watch, &why);
    }
    fv_scene_free(&self.scene);
    if (watch->stop)
        return;
    if (ending.status == FOVEA_OK && !watcher->embedded)
        fv_error_set(&ending, FOVEA_BAD_MEDIA, "it ended, and none of its frames was embedded");
    watcher->gave_up = ending.status != FOVEA_OK;
    if (watcher->gave_up)
        notify(watcher, FV_LOG_ERROR, ending.message);
}

static void *run(void *argument)
{
    fv_watcher *watcher = argument;
    fv_watch_run *watch = watcher->watch;
    fv_live_options options = watch->source_options;
    options.address = watcher->source->address;
    options.stop = &watch->stop;
    options.notify = notify;
    options.user = watcher;

    fv_live_source *source;
    fovea_error why;
    if (watch->live->open(&options, &source, &why) == FOVEA_OK) {
        follow(watcher, source);
        watch->live->close(source);
    } else {
        fail_all(watch, &why);
    }
    watch->running--;
    return NULL;
}

fovea_status fv_watcher_start(fv_watcher *watcher, fovea_error *err)
{
    watcher->watch->running++;
    const fovea_status status = fv_thread_start(&watcher->thread, "fovea-watch", run, watcher, err);
    if (status != FOVEA_OK)
        watcher->watch->running--;
    return status;
}
