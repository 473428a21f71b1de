/* A watcher is a thread that takes one source's newest frame, embeds it, reports it, and takes the next.
 *
 * So each source has at most one frame at the model, which gives them even shares and leaves no queue to
 * grow. A source that is dead holds up only its own watcher. */
#ifndef FV_CLI_WATCH_WATCHER_H
#define FV_CLI_WATCH_WATCHER_H

#include "clients/cli/watch/framing.h"
#include "clients/cli/watch/names.h"
#include "clients/cli/watch/outlets.h"

/* What the watchers share. */
typedef struct fv_watch_run {
    const fv_live *live;
    fv_live_options source_options; /* those that all sources have in common */
    fv_provider provider;
    fv_framing framing;
    double min_change;
    fv_outlets outlets;

    atomic_bool stop;
    atomic_int running;     /* watchers */
    atomic_bool has_failed; /* the model or an outlet has, which stops every watcher */
    fovea_error failure;    /* set before `has_failed`, by the watcher that first sets `stop` */
} fv_watch_run;

typedef struct fv_watcher {
    fv_watch_run *watch;
    const fv_named_source *source;
    fv_embedder *embedder;
    pthread_t thread;

    _Atomic int64_t embedded, dropped; /* frames */
    atomic_bool gave_up;               /* the source ended by a failure, which has been logged */
} fv_watcher;

/* The thread ends with its source, or once watch->stop is set and its frame is done. The caller joins it. */
fovea_status fv_watcher_start(fv_watcher *watcher, fovea_error *err);

#endif
