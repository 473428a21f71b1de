#include "server/core/answer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

enum { RETRY_LEAST_MS = 10, RETRY_MOST_MS = 5000 };

struct fv_answers {
    const fv_models *models;
    const fv_admission *admission;
    fv_metrics *metrics;
    double typical_ms; /* a moving average of the time from arrival to answer, which sets retry_after_ms */
};

fv_answers *fv_answers_create(const fv_models *models, const fv_admission *admission, fv_metrics *metrics)
{
    fv_answers *answers = malloc(sizeof *answers);
    if (answers)
        *answers = (fv_answers){.models = models, .admission = admission, .metrics = metrics};
    return answers;
}

void fv_answers_free(fv_answers *answers)
{
    free(answers);
}

/* ---- Errors ---- */

fv_refusal fv_answers_refusal(fv_answers *answers, const fovea_error *error)
{
    answers->metrics->request_errors[error->status]++;
    fv_log(error->status == FOVEA_INTERNAL ? FV_LOG_ERROR : FV_LOG_DEBUG, "a request failed with %s: %s",
           fovea_status_name(error->status), error->message);
    return (fv_refusal){.error = *error,
                        .retry_after_ms = FV_CLAMP(answers->typical_ms / 2, RETRY_LEAST_MS, RETRY_MOST_MS),
                        .draining = fv_admission_is_draining(answers->admission)};
}

void fv_answer_error(fv_answers *answers, const fv_incoming *incoming, const fovea_error *error,
                     const fovea_item *item)
{
    fv_refusal refusal = fv_answers_refusal(answers, error);
    refusal.item = item;
    answers->metrics->models[incoming->model->index].request_errors[error->status]++;
    incoming->responder->refuse(incoming->origin, &incoming->wire, &refusal);
}

/* ---- Jobs ---- */

static void count_items(fv_metrics *metrics, fv_model_metrics *of_model, const fv_arrays *arrays)
{
    const fovea_job *job = fv_arrays_job(arrays);
    fv_count *reply_bytes =
        fv_arrays_region_bytes(arrays) ? &metrics->shm_reply_bytes : &metrics->socket_reply_bytes;
    for (const fovea_result *result = job->results; result < job->results + job->count; result++) {
        of_model->items[result->error.status]++;
        if (result->error.status == FOVEA_OK)
            *reply_bytes += result->bytes;
        else if (result->error.status == FOVEA_INTERNAL)
            fv_log(FV_LOG_ERROR, "an item failed with internal: %s", result->error.message);
    }
}

static void record_times(fv_answers *answers, const fovea_job *job, double plan_ms, double total_ms)
{
    fv_histogram *stages = answers->metrics->stages;
    fv_histogram_add(&stages[FV_STAGE_PLAN], plan_ms);
    fv_histogram_add(&stages[FV_STAGE_DECODE], job->timing.decode_ms);
    fv_histogram_add(&stages[FV_STAGE_QUEUE], job->timing.queue_ms);
    fv_histogram_add(&stages[FV_STAGE_ENCODE], job->timing.encode_ms);
    fv_histogram_add(&stages[FV_STAGE_TOTAL], total_ms);
    answers->typical_ms += (total_ms - answers->typical_ms) / 8;
}

void fv_answer_job(fv_answers *answers, const fv_incoming *incoming, const fv_arrays *arrays,
                   double planned_ms, const fv_callback *sent)
{
    const fv_job_outcome outcome = {.wire = &incoming->wire,
                                    .arrays = arrays,
                                    .model = incoming->model->info,
                                    .queued_patches = fv_models_queued_patches(answers->models),
                                    .total_ms = fv_now_ms() - incoming->arrival_ms};
    /* The metrics come first, so that a client which has its answer also finds it counted. */
    if (incoming->wire.op == FV_OP_EMBED) {
        fv_model_metrics *of_model = &answers->metrics->models[incoming->model->index];
        count_items(answers->metrics, of_model, arrays);
        fv_histogram_add(&of_model->latency, outcome.total_ms);
        record_times(answers, fv_arrays_job(arrays), planned_ms - incoming->arrival_ms, outcome.total_ms);
    }
    incoming->responder->answer(incoming->origin, &outcome, sent);
}
