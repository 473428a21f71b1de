/* A small JPEG of a picture, or of a video's frame, for people to look at. */
#ifndef FV_PIPELINE_MEDIA_THUMBNAIL_H
#define FV_PIPELINE_MEDIA_THUMBNAIL_H

#include "base/error.h"

typedef struct fv_thumbnail {
    uint8_t *jpeg; /* the caller frees it */
    size_t bytes;
    int source_width, source_height; /* upright */
} fv_thumbnail;

/* The thumbnail is upright, and at most `side` pixels each way. A video or an animation gives the frame that
 * shows at `seconds`; if that is negative, its first. */
fovea_status fv_thumbnail_make(const uint8_t *file, size_t bytes, double seconds, int side,
                               fv_thumbnail *thumbnail, fovea_error *err);

#endif
