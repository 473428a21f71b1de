/* Plans the crops of a picture. */
#ifndef FV_PIPELINE_ENGINE_PLAN_CROPS_H
#define FV_PIPELINE_ENGINE_PLAN_CROPS_H

#include "pipeline/engine/plan/segments.h"

/* The item has one segment, whose frame is probed. This takes the place of fv_plan_segment for it, and adds
 * as many more as the crops need. */
fovea_status fv_plan_crops(const fv_item_planning *p, fovea_error *err);

#endif
