/* A video's packets, indexed once. Readers take them straight from the file, so they need no demuxer, and
 * seeking is exact in every container. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CLIP_H
#define FV_PIPELINE_MEDIA_FFMPEG_CLIP_H

#include <libavcodec/avcodec.h>

#include "pipeline/media/video_info.h"

enum { FV_NOT_SHOWN = -1 };

typedef struct fv_packet {
    const uint8_t *data; /* in the file, or in `kept` */
    AVPacket *kept;      /* if the demuxer changed the bytes, or attached new parameters */
    int bytes;
    int frame; /* its index, or FV_NOT_SHOWN */
    bool key;
} fv_packet;

typedef struct fv_clip {
    AVCodecParameters *parameters; /* with the size of every frame read, as stored */
    const AVCodec *decoder;
    int64_t max_pixels; /* to which the stream may grow */
    int orientation;
    bool alpha;
    bool seekable;  /* decoding may start at any key packet */
    bool skippable; /* no frame depends on one that the decoder takes for a non-reference */
    bool unordered; /* the container lacks the display order, so every frame must be decoded */

    fv_packet *packets; /* in decoding order */
    int packet_count, frame_count;
    int *packet_of, *keyframes; /* per frame */
    double *times;
} fv_clip;

/* As in fv_video_codec. */
fovea_status fv_clip_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, void **clip,
                          fv_video_info *info, fovea_error *err);
void fv_clip_close(void *clip);

#endif
