/* Finds the directory that holds a TIFF's picture, since the first may be only a thumbnail. The directories
 * are read here because libtiff refuses those of many cameras, and makes up tags that others lack. */
#ifndef FV_PIPELINE_MEDIA_TIFF_DIRECTORIES_H
#define FV_PIPELINE_MEDIA_TIFF_DIRECTORIES_H

#include "base/error.h"

typedef struct fv_tiff_picture {
    uint64_t directory;             /* its offset */
    uint16_t inherited_orientation; /* that of the thumbnail whose SubIFD it is, or 0 */
    bool describes_extra_samples;
} fv_tiff_picture;

/* Takes the first directory that is not marked as a reduced copy or a mask. Each page comes before its
 * SubIFDs, and they before the next page. Camera RAW, and a file of nothing but thumbnails, are
 * FOVEA_UNSUPPORTED. */
fovea_status fv_tiff_find_picture(const uint8_t *file, size_t bytes, fv_tiff_picture *picture,
                                  fovea_error *err);

#endif
