/* Planning a video, which comes as one file or as a list of frames. */
#ifndef FV_PIPELINE_ENGINE_PLAN_VIDEO_H
#define FV_PIPELINE_ENGINE_PLAN_VIDEO_H

#include "pipeline/engine/plan/segments.h"

fovea_status fv_plan_video_file(const fv_item_planning *p, fovea_error *err);
fovea_status fv_plan_frame_list(const fv_item_planning *p, fovea_error *err);

/* A model with temporal patches pools a whole video into one row, the mean of its segments' rows. */
static inline bool fv_pools_whole_videos(const fv_item_planning *p)
{
    return p->job->form.pooled && p->settings->model_info->temporal > 1;
}

#endif
