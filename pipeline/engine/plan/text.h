/* Planning a text. It is tokenized here, since its cost depends on its tokens, so it needs no decoding. */
#ifndef FV_PIPELINE_ENGINE_PLAN_TEXT_H
#define FV_PIPELINE_ENGINE_PLAN_TEXT_H

#include "pipeline/engine/plan/segments.h"

fovea_status fv_plan_text(const fv_item_planning *p, fovea_error *err);

#endif
