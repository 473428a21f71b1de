/* Which kind of video a file is, by its first bytes. */
#ifndef FV_PIPELINE_MEDIA_CONTAINER_H
#define FV_PIPELINE_MEDIA_CONTAINER_H

#include "base/common.h"

/* A raw stream has no container, but is named here as if it had. */
typedef enum fv_container {
    FV_CONTAINER_NONE,
    FV_CONTAINER_MP4,      /* and MOV, but not the pictures that share its boxes */
    FV_CONTAINER_MATROSKA, /* and WebM */
    FV_CONTAINER_AVI,
    FV_CONTAINER_FLV,
    FV_CONTAINER_ASF,
    FV_CONTAINER_TS, /* an MPEG transport stream, with or without a camcorder's time codes */
    FV_CONTAINER_PS, /* an MPEG program stream */
    FV_CONTAINER_RAW_H264,
    FV_CONTAINER_RAW_HEVC,
    FV_CONTAINER_RAW_MPEG2,
    FV_CONTAINER_UNSUPPORTED,
} fv_container;

fv_container fv_recognise_container(const uint8_t *file, size_t bytes);

/* The name of an FV_CONTAINER_UNSUPPORTED, or null for any other file. */
const char *fv_unsupported_container(const uint8_t *file, size_t bytes);

#endif
