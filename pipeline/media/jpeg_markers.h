/* What a JPEG's markers tell without libjpeg, and without allocating. */
#ifndef FV_PIPELINE_MEDIA_JPEG_MARKERS_H
#define FV_PIPELINE_MEDIA_JPEG_MARKERS_H

#include "pipeline/media/picture_info.h"

/* Reads as far as the first scan. */
fovea_status fv_jpeg_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err);

/* The scans of the first picture in the file, counted no further than `most`. */
int fv_jpeg_count_scans(const uint8_t *file, size_t bytes, int most);

#endif
