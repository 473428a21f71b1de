/* From an item to its segments and the shape of its result, by its files' headers alone. */
#ifndef FV_PIPELINE_ENGINE_PLAN_ITEM_H
#define FV_PIPELINE_ENGINE_PLAN_ITEM_H

#include "pipeline/engine/plan/segments.h"

/* Clear p->item if this fails. */
fovea_status fv_plan_item(const fv_item_planning *p, fovea_error *err);

#endif
