/* Finds the size that a HEIF file's coded data really has. libheif decodes that size, and only afterwards
 * compares it with the declared one, which is too late to bound memory. */
#ifndef FV_PIPELINE_MEDIA_HEIF_CODED_H
#define FV_PIPELINE_MEDIA_HEIF_CODED_H

#include "base/common.h"

/* The most pixels that an AV1 or HEVC header, or a grid, in the file calls for; 0 if none is found. */
uint64_t fv_heif_coded_pixels(const uint8_t *file, size_t bytes);

#endif
