/* A WebP picture, or an animation's first frame. */
#ifndef FV_PIPELINE_MEDIA_WEBP_STILL_H
#define FV_PIPELINE_MEDIA_WEBP_STILL_H

#include "pipeline/media/codec.h"

extern const fv_picture_codec fv_webp_codec;

/* Fails if the file is shorter than it says. A probe lets such a file pass, since it may be salvaged. */
fovea_status fv_webp_check_complete(const uint8_t *file, size_t bytes, fovea_error *err);

#endif
