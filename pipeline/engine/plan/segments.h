/* The steps of planning that pictures, lists of frames and videos share. */
#ifndef FV_PIPELINE_ENGINE_PLAN_SEGMENTS_H
#define FV_PIPELINE_ENGINE_PLAN_SEGMENTS_H

#include "pipeline/engine/job/job.h"
#include "pipeline/engine/plan/bounds.h"

/* One item as it is being planned. */
typedef struct fv_item_planning {
    const fv_model_settings *settings;
    const fv_bounds *bounds;
    const fovea_item *given;
    fv_job *job;
    fv_job_item *item;
} fv_item_planning;

/* Gives the item enough copies of `pattern` to hold `frames` frames, and at least one. */
fovea_status fv_create_segments(const fv_item_planning *p, fv_job_segment pattern, int frames,
                                fovea_error *err);

/* Points the frame to the item's payload of that index, and finds its size without decoding it. */
fovea_status fv_probe_frame(const fovea_item *given, size_t index, fv_source source, fv_frame *frame,
                            fovea_error *err);

/* Sets the segment's tower, geometry and out_bytes from its frames and form, or says which limit they break.
 */
fovea_status fv_plan_segment(const fv_model_settings *settings, fv_job_segment *segment, fv_sizing bounds,
                             fovea_error *err);

/* The first and the last of its checks. */
fovea_status fv_check_source_size(const fv_model_settings *settings, const fv_job_segment *segment,
                                  fovea_error *err);
fovea_status fv_check_decoding_memory(const fv_model_settings *settings, const fv_job_segment *segment,
                                      fovea_error *err);

#endif
