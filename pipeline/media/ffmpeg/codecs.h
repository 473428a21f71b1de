/* The codecs that may be decoded, and how they differ. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CODECS_H
#define FV_PIPELINE_MEDIA_FFMPEG_CODECS_H

#include <libavcodec/avcodec.h>

#include "base/error.h"

/* How the order in which frames are shown can be learnt without timestamps. */
typedef enum fv_ordering {
    FV_ORDER_AS_CODED,
    FV_ORDER_BY_COUNT,    /* each picture has an order count */
    FV_ORDER_BY_TYPE,     /* B-frames are shown before the frame that precedes them */
    FV_ORDER_BY_DECODING, /* a packet may hold two frames, or its type is hard to read */
} fv_ordering;

typedef struct fv_codec_traits {
    enum AVCodecID id;
    int frames_held; /* how many frames' worth of memory a decoder holds at most */
    fv_ordering ordering;
} fv_codec_traits;

fovea_status fv_find_codec(const AVCodecParameters *p, const fv_codec_traits **traits,
                           const AVCodec **decoder, fovea_error *err);

#endif
