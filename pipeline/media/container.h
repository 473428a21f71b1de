/* Which kind of video a file is, by its first bytes. */
#ifndef FV_PIPELINE_MEDIA_CONTAINER_H
#define FV_PIPELINE_MEDIA_CONTAINER_H

#include "base/common.h"

typedef enum fv_container {
    FV_CONTAINER_NONE,
    FV_CONTAINER_MP4,
    FV_CONTAINER_MATROSKA,
    FV_CONTAINER_AVI
} fv_container;

/* MP4 includes MOV, but not the HEIC and AVIF pictures that share its boxes. Matroska includes WebM. */
fv_container fv_recognise_container(const uint8_t *file, size_t bytes);

#endif
