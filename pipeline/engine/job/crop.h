/* The crops of a picture, which share its one decode.
 *
 * A crop is resized as a picture of its own would be, by taps that are then moved to its place in the source.
 * So nothing is copied to cut it out, and chroma is interpolated as in the whole picture.
 *
 * A segment holds as many of its item's crops as fit a batch. The first segment is decoded for them all, and
 * the others then share its frame. */
#ifndef FV_PIPELINE_ENGINE_JOB_CROP_H
#define FV_PIPELINE_ENGINE_JOB_CROP_H

#include "pipeline/models/model.h"

typedef struct fv_crop {
    fv_rectangle window;  /* of the upright picture */
    fv_geometry geometry; /* of a picture of the window's size */
    size_t scratch_bytes; /* for its resize on a device */
    size_t resized_at;    /* its offset in the frame's buffer, if the host resizes */
    fv_taps x, y;         /* set by decoding; they point into that buffer */
} fv_crop;

typedef struct fv_crops {
    fv_crop *at;
    int count;
    size_t taps_bytes, resized_bytes; /* of them all */
    size_t most_scratch_bytes;        /* of any one */

    /* Where a batch left the source on the device, for the next segment. Only the launching thread uses it.
     */
    const struct fv_batch *uploaded_by;
    uint64_t input_version; /* that batch's, at the time */
    const uint8_t *uploaded_to;
} fv_crops;

#endif
