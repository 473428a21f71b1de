/* The packets that have arrived and are not yet decoded. A keyframe makes all before it needless, so the
 * backlog holds at most one group of pictures, however slowly frames are taken. It has no lock of its own. */
#ifndef FV_PIPELINE_MEDIA_LIVE_BACKLOG_H
#define FV_PIPELINE_MEDIA_LIVE_BACKLOG_H

#include <libavformat/avformat.h>
#include <sys/queue.h>

#include "base/common.h"

typedef struct fv_arrival {
    double time, position; /* as in fv_live_frame */
} fv_arrival;

typedef struct fv_live_packet {
    AVPacket *packet;
    fv_arrival arrival;
    STAILQ_ENTRY(fv_live_packet) link;
} fv_live_packet;

typedef struct fv_live_backlog {
    STAILQ_HEAD(, fv_live_packet) packets;
    size_t bytes;
    int64_t skipped; /* packets that were given up, all of which came before these */

    /* Set if the packets are of another connection than those that were taken before. */
    AVCodecParameters *parameters;
    int orientation;
} fv_live_backlog;

void fv_live_backlog_init(fv_live_backlog *backlog);
void fv_live_backlog_free(fv_live_backlog *backlog);

/* These return false if memory ran out. Adding takes the packet's contents. */
bool fv_live_backlog_restart(fv_live_backlog *backlog, const AVStream *stream);
bool fv_live_backlog_add(fv_live_backlog *backlog, AVPacket *packet, fv_arrival arrival);

/* Moves everything into `taken`, which need not be initialised. */
void fv_live_backlog_take(fv_live_backlog *backlog, fv_live_backlog *taken);

#endif
