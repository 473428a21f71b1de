#ifndef FV_PIPELINE_MEDIA_WEBP_WEBP_H
#define FV_PIPELINE_MEDIA_WEBP_WEBP_H

#include "pipeline/media/codec.h"

extern const fv_picture_codec fv_webp_codec;
extern const fv_video_codec fv_webp_animation_codec;

#endif
