/* What stands in a packet before its picture. FFmpeg's parsers read it, but do not tell. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_PROLOGUE_H
#define FV_PIPELINE_MEDIA_FFMPEG_PROLOGUE_H

#include <libavcodec/avcodec.h>

#include "base/common.h"

typedef struct fv_prologue {
    int bytes;    /* with start codes only */
    int recovery; /* frames from this one on that a gradual refresh leaves incomplete */
    bool has_picture;
    bool has_sets; /* parameter sets, or a sequence header */
    bool closed;   /* as in fv_coded_picture */
    bool layered;  /* the sets are HEVC's, and allow several temporal layers */
} fv_prologue;

/* Reads H.264, HEVC, MPEG-1 and MPEG-2. A packet of another codec is taken to have a picture and its sets. */
fv_prologue fv_read_prologue(const AVCodecParameters *parameters, const AVPacket *packet);

#endif
