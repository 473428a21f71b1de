/* A video's packets, indexed once. Readers take them straight from the file, so they need no demuxer, and
 * seeking is exact in every container. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CLIP_H
#define FV_PIPELINE_MEDIA_FFMPEG_CLIP_H

#include "pipeline/media/ffmpeg/convert.h"
#include "pipeline/media/ffmpeg/packets.h"
#include "pipeline/media/video_info.h"

typedef struct fv_clip {
    AVCodecParameters *parameters; /* with the size of every frame read, as stored */
    const AVCodec *decoder;
    int64_t max_pixels; /* to which the stream may grow */
    int64_t max_run;    /* packets that may be decoded in a row */
    int orientation;
    bool alpha;
    bool salvage;
    bool seekable;  /* decoding may start at any key packet */
    bool skippable; /* no frame depends on one that the decoder takes for a non-reference */
    bool unordered; /* only the decoder knows the display order, so every frame must be decoded */
    bool unsealed;  /* neither the container nor the decoder would notice that the last packet is cut */

    fv_packet *packets; /* in decoding order */
    int packet_count, frame_count;
    int *packet_of, *keyframes; /* per frame */
    double *times;
} fv_clip;

static inline fv_frame_shape fv_shape_of(const fv_clip *clip)
{
    return (fv_frame_shape){clip->parameters->width, clip->parameters->height, clip->orientation,
                            clip->alpha};
}

/* The packet at which decoding starts from a keyframe. Frame 0 may need hidden packets before its own. */
static inline int fv_first_packet(const fv_clip *clip, int keyframe)
{
    return keyframe ? clip->packet_of[keyframe] : 0;
}

/* As in fv_video_codec. */
fovea_status fv_clip_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, void **clip,
                          fv_video_info *info, fovea_error *err);
void fv_clip_close(void *clip);

#endif
