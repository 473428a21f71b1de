/* How much of a batch a segment takes. Needs no device, so planning can ask too. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_USAGE_H
#define FV_PIPELINE_ENGINE_DEVICE_USAGE_H

#include "pipeline/engine/job/job.h"
#include "pipeline/engine/settings/settings.h"

/* Whether the frame's source is uploaded as it is, for the device to resize. */
bool fv_device_resizes(const fv_job_segment *segment, const fv_frame *frame);
/* Whether a batch has room to decode one of the segment's frames, even if the others are as large. */
bool fv_device_decodes(const fv_job_segment *segment, const fv_jpeg_job *jpeg, size_t input_bytes);

/* The room that a segment's tables take in a batch's input. */
size_t fv_tables_bytes(const fv_job_segment *segment);

/* Fails if a picture of the segment would not fit a batch even alone. */
fovea_status fv_check_batch_fit(const fv_job_segment *segment, const fv_geometry *geometry, fovea_error *err);

/* The usage of the segment's first crops: as many as fit a batch if the host decodes. There is at least one.
 */
fv_batch_usage fv_crops_that_fit(const fv_job_segment *segment);

/* Adds a decoded segment to the usage of a batch of its tower, unless the batch is too full for it. An empty
 * one never is. */
bool fv_batch_usage_add(fv_batch_usage *usage, const fv_job_segment *segment);

#endif
