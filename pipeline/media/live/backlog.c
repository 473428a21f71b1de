#include "pipeline/media/live/backlog.h"

#include <stdlib.h>

#include "pipeline/media/ffmpeg/orientation.h"

enum {
    MAX_BYTES = 32 << 20, /* for streams whose keyframes are rare */
    OVERHEAD_BYTES = 512, /* of a packet, roughly */
};

void fv_live_backlog_init(fv_live_backlog *backlog)
{
    *backlog = (fv_live_backlog){0};
    STAILQ_INIT(&backlog->packets);
}

static void skip_all(fv_live_backlog *backlog)
{
    for (fv_live_packet *first; (first = STAILQ_FIRST(&backlog->packets));) {
        STAILQ_REMOVE_HEAD(&backlog->packets, link);
        backlog->skipped++;
        av_packet_free(&first->packet);
        free(first);
    }
    backlog->bytes = 0;
}

void fv_live_backlog_free(fv_live_backlog *backlog)
{
    skip_all(backlog);
    avcodec_parameters_free(&backlog->parameters);
}

bool fv_live_backlog_restart(fv_live_backlog *backlog, const AVStream *stream)
{
    fv_live_backlog_free(backlog);
    backlog->orientation = fv_stream_orientation(stream);
    backlog->parameters = avcodec_parameters_alloc();
    return backlog->parameters && avcodec_parameters_copy(backlog->parameters, stream->codecpar) >= 0;
}

bool fv_live_backlog_add(fv_live_backlog *backlog, AVPacket *packet, fv_arrival arrival)
{
    if (packet->flags & AV_PKT_FLAG_KEY || backlog->bytes > MAX_BYTES)
        skip_all(backlog);
    fv_live_packet *added = malloc(sizeof *added);
    if (!added || !(added->packet = av_packet_alloc())) {
        free(added);
        return false;
    }
    backlog->bytes += (size_t)packet->size + OVERHEAD_BYTES;
    av_packet_move_ref(added->packet, packet);
    added->arrival = arrival;
    STAILQ_INSERT_TAIL(&backlog->packets, added, link);
    return true;
}

void fv_live_backlog_take(fv_live_backlog *backlog, fv_live_backlog *taken)
{
    *taken = *backlog;
    STAILQ_INIT(&taken->packets);
    STAILQ_CONCAT(&taken->packets, &backlog->packets);
    fv_live_backlog_init(backlog);
}
