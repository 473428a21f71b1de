#include "pipeline/engine/plan/request.h"

#include <string.h>

#include "base/clock.h"
#include "pipeline/engine/plan/form.h"
#include "pipeline/engine/plan/item.h"

static fovea_status check_request(const fovea_request *request, fovea_error *err)
{
    if (!request->items || !request->item_count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the request has no items");
    if ((unsigned)request->output > FOVEA_OUTPUT_LOGITS)
        return fv_fail(err, FOVEA_BAD_REQUEST, "output is %d: expected a fovea_output", (int)request->output);
    if ((unsigned)request->dtype > FOVEA_BINARY)
        return fv_fail(err, FOVEA_BAD_REQUEST, "dtype is %d: expected a fovea_dtype", (int)request->dtype);
    if ((unsigned)request->fit > FOVEA_FIT_STRETCH)
        return fv_fail(err, FOVEA_BAD_REQUEST, "fit is %d: expected a fovea_fit", (int)request->fit);
    if ((unsigned)request->decode > FOVEA_DECODE_FAST)
        return fv_fail(err, FOVEA_BAD_REQUEST, "decode is %d: expected a fovea_decode", (int)request->decode);
    if (!(request->deadline_ms >= 0))
        return fv_fail(err, FOVEA_BAD_REQUEST, "deadline_ms is %g: it must be positive",
                       request->deadline_ms);
    return FOVEA_OK;
}

static void add_to_totals(fv_job *job, const fv_job_item *item)
{
    job->segment_count += (size_t)item->segment_count;
    FV_FOR_EACH_SEGMENT (segment, item) {
        job->base.patches += fv_segment_patches(segment);
        for (int i = 0; i < segment->frame_count && !segment->follows; i++)
            job->base.decoded_bytes += segment->frames[i].picture.pixel_bytes;
    }
}

fovea_status fv_plan_job(const fv_model_settings *settings, const uint8_t digest[FV_DIGEST_BYTES],
                         const fovea_request *request, fv_job **planned, fovea_error *err)
{
    fv_bounds bounds;
    fv_output_form form;
    int layers[FOVEA_MAX_LAYERS];
    FV_TRY(check_request(request, err));
    FV_TRY(fv_resolve_bounds(settings, request, &bounds, err));
    FV_TRY(fv_resolve_form(settings->model, request, layers, &form, err));

    char fingerprint[FOVEA_FINGERPRINT_SIZE];
    fv_fingerprint(settings, digest, &bounds, fingerprint);
    if (request->fingerprint && strcmp(request->fingerprint, fingerprint) != 0)
        return fv_fail(err, FOVEA_MISMATCH, "fingerprint is \"%.64s\", but the reply would carry %s",
                       request->fingerprint, fingerprint);

    fv_job *job = fv_job_create(request, form);
    if (!job)
        return fv_fail_memory(err);
    job->model_index = settings->index;
    memcpy(job->base.fingerprint, fingerprint, sizeof fingerprint);
    for (size_t i = 0; i < request->item_count; i++) {
        fv_job_item *item = &job->items[i];
        const fv_item_planning planning = {settings, &bounds, &request->items[i], job, item};
        if (fv_plan_item(&planning, &item->result->error) == FOVEA_OK)
            add_to_totals(job, item);
        else
            fv_job_item_clear(item);
    }
    job->base.timing.total_ms = fv_now_ms() - job->planned_at;
    *planned = job;
    return FOVEA_OK;
}
