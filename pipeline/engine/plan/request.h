/* From a request to a job: everything that can be known, or refused, before a pixel is decoded. Planning
 * changes nothing in the engine, so it needs no lock. */
#ifndef FV_PIPELINE_ENGINE_PLAN_REQUEST_H
#define FV_PIPELINE_ENGINE_PLAN_REQUEST_H

#include "pipeline/engine/job/job.h"
#include "pipeline/engine/settings/settings.h"

/* Fails if the request is wrong as a whole. An item that is wrong gets an error in its result instead.
 * `digest` is the model's. On success the caller frees *planned. */
fovea_status fv_plan_job(const fv_model_settings *settings, const uint8_t digest[FV_DIGEST_BYTES],
                         const fovea_request *request, fv_job **planned, fovea_error *err);

#endif
