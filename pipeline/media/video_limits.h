#ifndef FV_PIPELINE_MEDIA_VIDEO_LIMITS_H
#define FV_PIPELINE_MEDIA_VIDEO_LIMITS_H

#include <inttypes.h>

#include "pipeline/media/video_info.h"

/* For a codec to call before it allocates for frames of this size. */
static inline fovea_status fv_video_check_size(const fv_video_limits *limits, int width, int height,
                                               fovea_error *err)
{
    const int64_t pixels = (int64_t)width * height;
    if (pixels <= limits->frame_pixels)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_TOO_LARGE, "the video is %dx%d; the limit is %" PRId64 " pixels a frame (%s)",
                   width, height, limits->frame_pixels,
                   limits->frame_pixels < FV_MAX_FRAME_PIXELS ? "max_source_pixels"
                                                              : "whatever max_source_pixels is");
}

#endif
