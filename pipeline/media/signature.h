/* Which kind of picture a file is, by its first bytes. */
#ifndef FV_PIPELINE_MEDIA_SIGNATURE_H
#define FV_PIPELINE_MEDIA_SIGNATURE_H

#include "pipeline/media/picture_info.h"

bool fv_recognise_picture(const uint8_t *file, size_t bytes, fv_picture_format *format);

#endif
