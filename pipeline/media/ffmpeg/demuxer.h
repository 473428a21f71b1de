/* libavformat over a file in memory, able to open nothing else. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_DEMUXER_H
#define FV_PIPELINE_MEDIA_FFMPEG_DEMUXER_H

#include <libavformat/avformat.h>

#include "base/error.h"

/* What a container leaves to its reader. */
typedef struct fv_container_traits {
    const char *demuxer, *name;
    /* It is made for transmission. Its streams may first appear among the packets, its clock may wrap around
     * or start again, and it need not say that frames were lost. */
    bool streamed;
    bool unframed;   /* its packets need not hold one picture each */
    bool coded_time; /* it has only decoding times; the others that libavformat offers are guesses */
    bool resyncs;    /* its demuxer logs an error only when it skips packets */
} fv_container_traits;

/* It must not be moved while it is open, since libavformat points to it. */
typedef struct fv_demuxer {
    const uint8_t *file;
    size_t bytes, at;
    const fv_container_traits *container;
    uint64_t declared_bytes; /* more than `bytes` if frames are missing from the file's end */
    AVIOContext *io;
    AVFormatContext *format;
    AVStream *stream; /* the video; all others are discarded */
    AVPacket *packet;
    int64_t position; /* of the video's last packet */
    bool complained;
    bool ahead; /* opening has read `packet` */
    bool lost;  /* damage was passed over; the caller may clear this */
} fv_demuxer;

/* Reads up to the video's first packet at most. Close the demuxer even if this fails. */
fovea_status fv_demuxer_open(fv_demuxer *d, const uint8_t *file, size_t bytes, fovea_error *err);
void fv_demuxer_close(fv_demuxer *d);

/* Reads the video's next packet into d->packet. Returns 0, AVERROR_EOF or AVERROR(ENOMEM). */
int fv_demuxer_next(fv_demuxer *d);

#endif
