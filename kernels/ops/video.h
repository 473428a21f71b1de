/* What a device's video decoder is given. */
#ifndef FV_KERNELS_OPS_VIDEO_H
#define FV_KERNELS_OPS_VIDEO_H

#include "kernels/pixels.h"

typedef enum fv_video_coding { FV_H264, FV_HEVC, FV_VP9, FV_AV1 } fv_video_coding;

/* A stream of progressive 8-bit 4:2:0 frames of one size, which is even. */
typedef struct fv_coded_video {
    fv_video_coding coding;
    int width, height; /* after cropping */
} fv_coded_video;

/* All the data of one frame, in host memory. H.264 and HEVC have start codes, and parameter sets in line. */
typedef struct fv_coded_frame {
    const uint8_t *data;
    size_t bytes;
    int number; /* in the order of display; negative if it is never shown */
} fv_coded_frame;

#endif
