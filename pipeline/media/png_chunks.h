/* What a PNG's chunks tell without libpng. */
#ifndef FV_PIPELINE_MEDIA_PNG_CHUNKS_H
#define FV_PIPELINE_MEDIA_PNG_CHUNKS_H

#include "pipeline/media/picture_info.h"

fovea_status fv_png_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err);

#endif
