#ifndef FV_PIPELINE_MEDIA_FFMPEG_FEED_H
#define FV_PIPELINE_MEDIA_FFMPEG_FEED_H

#include "pipeline/media/video_feed.h"

extern const fv_feed_ops fv_clip_feed;

#endif
