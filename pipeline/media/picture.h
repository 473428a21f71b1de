/* Still pictures, recognised by content. Every function may run on several threads at once. */
#ifndef FV_PIPELINE_MEDIA_PICTURE_H
#define FV_PIPELINE_MEDIA_PICTURE_H

#include "pipeline/media/picture_info.h"

/* Fails unless the size is positive and within picture_info.h's bounds. `what` names the picture in the
 * message. */
fovea_status fv_picture_check_size(const char *what, int64_t width, int64_t height, fovea_error *err);

/* A format other than JPEG, PNG, GIF and BMP loads a module; without it, that format is FOVEA_UNSUPPORTED. */
fovea_status fv_picture_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err);

/* How often the picture's decoder can halve its sides, and so save time. */
int fv_picture_most_halvings(const fv_picture_info *info);
/* Makes `info` describe the picture as it decodes after that many halvings, which round up. */
void fv_picture_reduce(fv_picture_info *info, size_t file_bytes, int halvings);

/* Decodes into `buffer`, of info->pixel_bytes, and describes the result in `pixels`. Sets info->salvaged. */
fovea_status fv_picture_decode(const uint8_t *file, size_t bytes, fv_picture_info *info, uint8_t *buffer,
                               fv_pixels *pixels, fovea_error *err);

#endif
