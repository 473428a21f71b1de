/* libheif decodes whatever size the coded data has, and compares it with the declared size only then. */
#ifndef FV_PIPELINE_MEDIA_HEIF_CODED_H
#define FV_PIPELINE_MEDIA_HEIF_CODED_H

#include "base/common.h"

/* The most pixels that an AV1 or HEVC header, or a grid, in the file calls for; 0 if none is found. */
uint64_t fv_heif_coded_pixels(const uint8_t *file, size_t bytes);

#endif
