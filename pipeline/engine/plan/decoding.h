/* What a request's `decode` and `salvage` mean for the picture files of a segment. */
#ifndef FV_PIPELINE_ENGINE_PLAN_DECODING_H
#define FV_PIPELINE_ENGINE_PLAN_DECODING_H

#include "pipeline/engine/job/job.h"

/* Call it once the segment has the geometry of its frames' full size. If they are to be decoded smaller, only
 * the geometry's source changes, so the result has the shape and the crop that it would have had. */
void fv_plan_decoding(const fovea_request *request, fv_job_segment *segment);

#endif
