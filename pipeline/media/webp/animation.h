/* A WebP animation as video. Frames are painted over each other, so reading always starts at the first. */
#ifndef FV_PIPELINE_MEDIA_WEBP_ANIMATION_H
#define FV_PIPELINE_MEDIA_WEBP_ANIMATION_H

#include "pipeline/media/codec.h"

extern const fv_video_codec fv_webp_animation_codec;

#endif
