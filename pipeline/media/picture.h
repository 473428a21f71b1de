/* Still pictures, recognised by content. Every function may run on several threads at once. */
#ifndef FV_PIPELINE_MEDIA_PICTURE_H
#define FV_PIPELINE_MEDIA_PICTURE_H

#include "pipeline/media/picture_info.h"

/* Fails unless the size is positive and within picture_info.h's bounds. `what` names the picture in the
 * message. */
fovea_status fv_picture_check_size(const char *what, int64_t width, int64_t height, fovea_error *err);

/* The first WebP, TIFF, HEIC or AVIF file loads a module; without it, that format is FOVEA_UNSUPPORTED. */
fovea_status fv_picture_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err);

/* Decodes into `buffer`, of info->pixel_bytes, and describes the result in `pixels`. */
fovea_status fv_picture_decode(const uint8_t *file, size_t bytes, const fv_picture_info *info,
                               uint8_t *buffer, fv_pixels *pixels, fovea_error *err);

#endif
