/* The orientation in a picture's metadata. Damaged metadata never fails a picture: it only says nothing. */
#ifndef FV_PIPELINE_MEDIA_EXIF_H
#define FV_PIPELINE_MEDIA_EXIF_H

#include "base/common.h"

/* Views into a file. Either may be empty. */
typedef struct fv_metadata {
    const uint8_t *exif, *xmp; /* EXIF is a TIFF structure, with or without "Exif\0\0" before it */
    size_t exif_bytes, xmp_bytes;
} fv_metadata;

/* 1 to 8. As in Pillow, XMP counts only where EXIF has no orientation tag. */
int fv_metadata_orientation(const fv_metadata *metadata);

#endif
