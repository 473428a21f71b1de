/* A video's result arrives over several batches. This streams it in parts, or averages it at the end. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_VIDEO_RESULT_H
#define FV_PIPELINE_ENGINE_SCHEDULE_VIDEO_RESULT_H

#include "pipeline/engine/job/job.h"

/* The error of a result that has a NaN or an infinity. */
extern const fovea_error fv_not_finite_error;

/* Call it after marking one of a video's segments `encoded`, and before ending that segment, which keeps the
 * job alive. Announces the part that has become final, or writes the mean, `dim` wide, once all segments are
 * in. Only the completer may call it, and without the lock. */
fovea_status fv_advance_video_result(const fv_job_segment *segment, int dim, fovea_error *err);

#endif
