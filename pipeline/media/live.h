/* Live sources: network cameras, V4L2 devices, pipes, and files that are played at their own pace. This is
 * the table of the `live` module, which only `fovea watch` loads. The engine's video decoders open nothing.
 */
#ifndef FV_PIPELINE_MEDIA_LIVE_H
#define FV_PIPELINE_MEDIA_LIVE_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/log.h"

enum { FV_LIVE_VERSION = 1 };

typedef struct fv_live_options {
    const char *address;        /* a URL, a path, or "-" for standard input */
    const char *demuxer;        /* FFmpeg's name for what a pipe or a file holds, or null to recognise it */
    const char *const *options; /* FFmpeg's own, each as KEY=VALUE */
    int option_count;
    double stall_ms;         /* a camera that sends no video for this long is opened again */
    bool salvage;            /* hand on damaged frames, instead of waiting for the next keyframe */
    const atomic_bool *stop; /* once it is set, the source ends within a tenth of a second */

    /* Tells what becomes of the source, on any thread. No text quotes the address or an option's value. */
    void (*notify)(void *user, fv_log_level level, const char *text);
    void *user;
} fv_live_options;

typedef struct fv_live_frame {
    /* Upright pixels without padding, in the terms of a raw item. */
    const void *data;
    size_t bytes;
    const char *format, *matrix, *range;
    int width, height;

    double time;     /* when it arrived, in seconds since 1970 */
    double position; /* seconds into a file; NAN for other sources */
    int64_t dropped; /* frames that were passed over since the last one */
    bool salvaged;
} fv_live_frame;

typedef struct fv_live_source fv_live_source;

typedef struct fv_live {
    /* Starts a thread that connects, and connects again whenever it must. `options` must outlive the source.
     */
    fovea_status (*open)(const fv_live_options *options, fv_live_source **source, fovea_error *err);
    /* Waits for a frame that is newer than the last, and gives the newest. It lasts until the next call.
     * Returns false once the source has ended, and then `err` says whether by a failure. A camera never ends
     * by itself. */
    bool (*next)(fv_live_source *source, fv_live_frame *frame, fovea_error *err);
    /* Call it once `next` has returned false, or `stop` is set. */
    void (*close)(fv_live_source *source);
} fv_live;

#endif
