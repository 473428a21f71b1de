/* Frames of bare pixels, as cameras deliver them. */
#ifndef FV_PIPELINE_MEDIA_RAW_H
#define FV_PIPELINE_MEDIA_RAW_H

#include "base/error.h"
#include "kernels/pixels.h"

/* As the client gave it, unchecked. Planes follow each other without gaps, and chroma sizes round up. */
typedef struct fv_raw_layout {
    const char *format; /* as in fovea_item */
    int64_t width, height;
    int64_t stride;     /* bytes per row of the first plane, or 0 for no padding. I420's chroma has half */
    const char *matrix; /* YUV only: "bt601" (if null), "bt709" or "bt2020" */
    const char *range;  /* YUV only: "limited" (if null) or "full" */
} fv_raw_layout;

/* Points `pixels` into `data`, which is neither read nor copied. A wrong layout is FOVEA_BAD_REQUEST, a size
 * beyond picture_info.h's bounds is FOVEA_TOO_LARGE, and any length but that of all rows of all planes is
 * FOVEA_BAD_MEDIA. */
fovea_status fv_raw_describe(const fv_raw_layout *layout, const uint8_t *data, size_t bytes,
                             fv_pixels *pixels, fovea_error *err);

#endif
