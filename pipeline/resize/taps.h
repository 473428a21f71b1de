/* Resampling filters, with the weights that torchvision and torch compute. */
#ifndef FV_PIPELINE_RESIZE_TAPS_H
#define FV_PIPELINE_RESIZE_TAPS_H

#include "kernels/backend.h"
#include "pipeline/resize/staging.h"

typedef enum fv_filter {
    FV_FILTER_BILINEAR,
    FV_FILTER_BICUBIC,
    FV_FILTER_LANCZOS,
    FV_FILTER_FLOAT_BILINEAR, /* these three have float weights, and round nothing */
    FV_FILTER_FLOAT_BICUBIC,
    FV_FILTER_FLOAT_LANCZOS,
} fv_filter;

static inline bool fv_filter_is_float(fv_filter filter)
{
    return filter >= FV_FILTER_FLOAT_BILINEAR;
}

/* One axis of a picture: `source` pixels are resized to `resized`, of which `count` from `crop` on are kept.
 */
typedef struct fv_axis {
    int source, resized, crop, count;
    int padding; /* this many of the last of `count` are black instead */
    /* This fraction of the last source pixel lies beyond the picture's edge; if negative, of the first. That
     * happens when a decoder shrinks a picture, and rounds its size up. */
    float overhang;
} fv_axis;

/* The taps of torchvision's antialiased resize, which is exact in 8 bits. They are written to the staging,
 * where they take fv_pixel_taps_size bytes, and the result points to their place on the device. */
size_t fv_pixel_taps_size(const fv_axis *axis, fv_filter filter);
fv_taps fv_pixel_taps(const fv_axis *axis, fv_filter filter, fv_staging *staging);

/* The modes of torch's `interpolate` that towers use on their position tables. */
typedef enum fv_table_filter {
    FV_TABLE_BILINEAR_CORNERS = 0, /* align_corners=True */
    FV_TABLE_BICUBIC,
    FV_TABLE_BICUBIC_ANTIALIASED,
    FV_TABLE_BILINEAR_ANTIALIASED,
} fv_table_filter;

/* Likewise, the float taps that resample `source` entries of a position table to `count`. */
size_t fv_table_taps_size(int source, int count, fv_table_filter filter);
fv_taps fv_table_taps(int source, int count, fv_table_filter filter, fv_staging *staging);

#endif
