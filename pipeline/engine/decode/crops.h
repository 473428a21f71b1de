/* The steps of decoding that differ for a picture with crops. Each but the last takes the item's first
 * segment, and works for all of the item's crops. */
#ifndef FV_PIPELINE_ENGINE_DECODE_CROPS_H
#define FV_PIPELINE_ENGINE_DECODE_CROPS_H

#include "pipeline/engine/job/job.h"

/* The staging must be in host memory alone. */
void fv_write_crop_taps(const fv_job_segment *segment, fv_staging *staging);
/* The part of the upright picture that those taps read. */
fv_rectangle fv_crops_reach(const fv_job_segment *segment);

/* Resizes them on the calling thread. `upright` has fv_upright_copy_bytes. */
fovea_status fv_resize_crops(const fv_job_segment *segment, uint8_t *upright, uint8_t *out, fovea_error *err);

/* Gives a later segment of the item the first one's decoded frame. */
void fv_share_frame(const fv_job_segment *first, fv_job_segment *follower);

#endif
