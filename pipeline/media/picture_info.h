/* What probing tells of a still picture. */
#ifndef FV_PIPELINE_MEDIA_PICTURE_INFO_H
#define FV_PIPELINE_MEDIA_PICTURE_INFO_H

#include "base/error.h"
#include "kernels/pixels.h"

/* No setting admits more, so byte counts and coordinates cannot overflow. Callers apply lower limits. */
enum { FV_PICTURE_MAX_SIDE = 1000000, FV_PICTURE_MAX_PIXELS = 1 << 30 };

typedef enum fv_picture_format {
    FV_PICTURE_JPEG, /* MPO too */
    FV_PICTURE_PNG,
    FV_PICTURE_GIF,
    FV_PICTURE_BMP,
    FV_PICTURE_WEBP,
    FV_PICTURE_TIFF,
    FV_PICTURE_HEIC,
    FV_PICTURE_AVIF,
    FV_PICTURE_PNM, /* PBM, PGM and PPM */
    FV_PICTURE_JPEG_2000,
    FV_PICTURE_JPEG_XL,
} fv_picture_format;

/* What the header tells, at a cost that does not depend on the size it claims. */
typedef struct fv_picture_info {
    fv_picture_format format;
    fv_pixel_format pixel_format; /* FV_GRAY, FV_RGB or FV_RGBA, in rows without padding */
    int width, height;            /* as stored, or as reduced */
    int orientation;              /* as in fv_pixels */
    size_t pixel_bytes;           /* the buffer that decoding fills */
    size_t decoding_bytes;        /* what the decoder holds besides, while it works */
    int halvings;                 /* how often fv_picture_reduce has halved both sides */

    bool salvage;  /* set by the caller, before decoding: use what decodes of a damaged file */
    bool salvaged; /* set by decoding, if it had to */
} fv_picture_info;

#endif
