/* A WebP picture, or an animation's first frame. */
#ifndef FV_PIPELINE_MEDIA_WEBP_STILL_H
#define FV_PIPELINE_MEDIA_WEBP_STILL_H

#include "pipeline/media/codec.h"

extern const fv_picture_codec fv_webp_codec;

#endif
