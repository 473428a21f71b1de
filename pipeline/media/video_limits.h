#ifndef FV_PIPELINE_MEDIA_VIDEO_LIMITS_H
#define FV_PIPELINE_MEDIA_VIDEO_LIMITS_H

#include <inttypes.h>

#include "pipeline/media/video_info.h"

/* For a codec to call with what it has seen so far, before it allocates for more. */
static inline fovea_status fv_video_check_limits(const fv_video_limits *limits, int width, int height,
                                                 int frames, double seconds, fovea_error *err)
{
    const int64_t pixels = (int64_t)width * height;
    if (pixels > limits->frame_pixels)
        return fv_fail(err, FOVEA_TOO_LARGE, "the video is %dx%d; the limit is %" PRId64 " pixels a frame",
                       width, height, limits->frame_pixels);
    if (frames > limits->frames)
        return fv_fail(err, FOVEA_TOO_LARGE, "the video has more than the limit of %d frames",
                       limits->frames);
    if (seconds > limits->seconds)
        return fv_fail(err, FOVEA_TOO_LARGE, "the video lasts at least %g s; the limit is %g s", seconds,
                       limits->seconds);
    if (frames > 0 && pixels > limits->total_pixels / frames)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "the video has at least %d frames of %dx%d; the limit is %" PRId64 " pixels in all",
                       frames, width, height, limits->total_pixels);
    return FOVEA_OK;
}

#endif
