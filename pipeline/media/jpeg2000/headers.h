/* A JPEG 2000 file's size and cost, from its headers. OpenJPEG is not asked, because it allocates for every
 * tile and component that a header claims while it reads that header. */
#ifndef FV_PIPELINE_MEDIA_JPEG2000_HEADERS_H
#define FV_PIPELINE_MEDIA_JPEG2000_HEADERS_H

#include "pipeline/media/picture_info.h"

enum { FV_JPEG2000_MAX_CHANNELS = 4 };

/* Whether the file is a bare codestream, and not one in JP2's boxes. */
static inline bool fv_jpeg2000_is_bare(const uint8_t *file)
{
    return file[0] == 0xFF;
}

fovea_status fv_jpeg2000_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err);

#endif
