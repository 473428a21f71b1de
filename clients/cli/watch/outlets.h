/* Where results go: to standard output, to a PUB socket, or both. Any thread may report. */
#ifndef FV_CLI_WATCH_OUTLETS_H
#define FV_CLI_WATCH_OUTLETS_H

#include <fovea/client.h>
#include <pthread.h>

#include "pipeline/media/live.h"
#include "server/zmq/publisher.h"

typedef struct fv_outlets {
    bool as_json;
    fv_publisher *publisher; /* may be null. With one, nothing but JSON is printed */
    pthread_mutex_t printing;
    atomic_bool reader_left; /* standard output is a pipe whose other end has closed */
} fv_outlets;

typedef struct fv_sighting {
    const char *source;
    const fv_live_frame *frame;
    const fovea_reply *reply;
    int64_t dropped;
    double change; /* NAN if there is nothing to compare with */
} fv_sighting;

/* Waits for standard output to take the line, but never for a subscriber. */
fovea_status fv_outlets_report(fv_outlets *outlets, const fv_sighting *sighting, fovea_error *err);

#endif
