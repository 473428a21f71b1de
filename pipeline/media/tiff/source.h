/* libtiff over a file in memory. */
#ifndef FV_PIPELINE_MEDIA_TIFF_SOURCE_H
#define FV_PIPELINE_MEDIA_TIFF_SOURCE_H

#include <tiffio.h>

#include "base/error.h"

typedef struct fv_tiff_source {
    const uint8_t *file;
    uint64_t bytes, at;
} fv_tiff_source;

/* Reads the directory at that offset, but not yet its table of strips. `source` must outlive the result. */
TIFF *fv_tiff_open(fv_tiff_source *source, uint64_t directory);

/* The first error that libtiff reported on this thread since fv_tiff_open. */
const char *fv_tiff_complaint(void);

#endif
