/* libavformat over a file in memory, able to open nothing else. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_DEMUXER_H
#define FV_PIPELINE_MEDIA_FFMPEG_DEMUXER_H

#include <libavformat/avformat.h>

#include "base/error.h"

/* It must not be moved while it is open, since libavformat points to it. */
typedef struct fv_demuxer {
    const uint8_t *file;
    size_t bytes, at;
    AVIOContext *io;
    AVFormatContext *format;
    AVStream *stream; /* the video; all others are discarded */
} fv_demuxer;

/* Reads the headers only. Close the demuxer even if this fails. */
fovea_status fv_demuxer_open(fv_demuxer *d, const uint8_t *file, size_t bytes, fovea_error *err);
void fv_demuxer_close(fv_demuxer *d);

/* The stream's display matrix, to the nearest of EXIF's eight orientations. */
int fv_demuxer_orientation(const fv_demuxer *d);

#endif
