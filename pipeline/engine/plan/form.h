/* What a request wants made of the tower's output, and the size of the arrays that follow from it. */
#ifndef FV_PIPELINE_ENGINE_PLAN_FORM_H
#define FV_PIPELINE_ENGINE_PLAN_FORM_H

#include "pipeline/engine/job/job.h"

/* The form's `layers` point into `room`, and count from the front. */
fovea_status fv_resolve_form(const fv_model *model, const fovea_request *request, int room[FOVEA_MAX_LAYERS],
                             fv_output_form *form, fovea_error *err);

/* These describe the array of one picture, crop or temporal patch, and of one of the form's layers. */
int fv_form_rows(const fv_model *model, const fv_output_form *form, const fv_geometry *geometry);
int fv_form_cols(const fv_model *model, const fv_output_form *form);
size_t fv_form_bytes(const fv_model *model, const fv_output_form *form, const fv_geometry *geometry);

#endif
