#include "server/core/answer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/zmq/replies.h"

enum { RETRY_LEAST_MS = 10, RETRY_MOST_MS = 5000 };

struct fv_answers {
    fv_router *router;
    fovea_engine *engine;
    const fv_admission *admission;
    fv_metrics *metrics;
    double typical_ms; /* a moving average of the time from arrival to answer, which sets retry_after_ms */
};

fv_answers *fv_answers_create(fv_router *router, fovea_engine *engine, const fv_admission *admission,
                              fv_metrics *metrics)
{
    fv_answers *answers = malloc(sizeof *answers);
    if (answers)
        *answers =
            (fv_answers){.router = router, .engine = engine, .admission = admission, .metrics = metrics};
    return answers;
}

void fv_answers_free(fv_answers *answers)
{
    free(answers);
}

/* ---- Without arrays ---- */

void fv_answer_error(fv_answers *answers, const fv_route *route, json_t *id, const fovea_error *error)
{
    answers->metrics->request_errors[error->status]++;
    fv_log(error->status == FOVEA_INTERNAL ? FV_LOG_ERROR : FV_LOG_DEBUG, "a request failed with %s: %s",
           fovea_status_name(error->status), error->message);
    const double retry_after_ms = FV_CLAMP(answers->typical_ms / 2, RETRY_LEAST_MS, RETRY_MOST_MS);
    char *header = fv_reply_error(id, error, retry_after_ms, fv_admission_is_draining(answers->admission));
    fv_router_send(answers->router, route, header, NULL, 0, NULL);
}

static void answer_out_of_memory(fv_answers *answers, const fv_route *route, json_t *id)
{
    fovea_error error;
    (void)fv_fail_memory(&error);
    fv_answer_error(answers, route, id, &error);
}

void fv_answer_header(fv_answers *answers, const fv_route *route, json_t *id, char *header)
{
    if (header)
        fv_router_send(answers->router, route, header, NULL, 0, NULL);
    else
        answer_out_of_memory(answers, route, id);
}

static char *job_header(const fv_answers *answers, const fv_wire_request *wire, const fv_arrays *arrays,
                        const fv_request_times *times)
{
    return fv_reply_job(wire, arrays, fovea_describe(answers->engine)->numerics,
                        fovea_queued_patches(answers->engine), fv_now_ms() - times->arrival_ms);
}

void fv_answer_plan(fv_answers *answers, const fv_route *route, const fv_wire_request *wire,
                    const fv_arrays *arrays, const fv_request_times *times)
{
    fv_answer_header(answers, route, wire->id, job_header(answers, wire, arrays, times));
}

/* ---- With arrays ---- */

void fv_answer_part(fv_answers *answers, const fv_route *route, const fv_wire_request *wire,
                    fv_arrays *arrays, size_t item, const fv_callback *sent)
{
    /* If memory runs out for the header, the rows leave with a later part or with the final answer. */
    const int64_t rows = fv_arrays_unsent_rows(arrays, item);
    char *header = rows > 0 ? fv_reply_part(wire, arrays, item, rows) : NULL;
    if (!header) {
        sent->run(sent->subject);
        return;
    }
    const fovea_payload frame = fv_arrays_take_rows(arrays, item, rows);
    fv_router_send(answers->router, route, header, &frame, 1, sent);
}

static void count_items(fv_metrics *metrics, const fv_arrays *arrays)
{
    const fovea_job *job = fv_arrays_job(arrays);
    fv_count *reply_bytes =
        fv_arrays_region_bytes(arrays) ? &metrics->shm_reply_bytes : &metrics->socket_reply_bytes;
    for (const fovea_result *result = job->results; result < job->results + job->count; result++) {
        metrics->items[result->error.status]++;
        if (result->error.status == FOVEA_OK)
            *reply_bytes += result->bytes;
        else if (result->error.status == FOVEA_INTERNAL)
            fv_log(FV_LOG_ERROR, "an item failed with internal: %s", result->error.message);
    }
}

static void record_times(fv_answers *answers, const fovea_job *job, const fv_request_times *times)
{
    fv_histogram *stages = answers->metrics->stages;
    const double total_ms = times->answered_ms - times->arrival_ms;
    fv_histogram_add(&stages[FV_STAGE_PLAN], times->planned_ms - times->arrival_ms);
    fv_histogram_add(&stages[FV_STAGE_DECODE], job->timing.decode_ms);
    fv_histogram_add(&stages[FV_STAGE_QUEUE], job->timing.queue_ms);
    fv_histogram_add(&stages[FV_STAGE_ENCODE], job->timing.encode_ms);
    fv_histogram_add(&stages[FV_STAGE_TOTAL], total_ms);
    answers->typical_ms += (total_ms - answers->typical_ms) / 8;
}

void fv_answer_results(fv_answers *answers, const fv_route *route, const fv_wire_request *wire,
                       const fv_arrays *arrays, fv_request_times *times, const fv_callback *sent)
{
    const fovea_job *job = fv_arrays_job(arrays);
    fovea_payload *frames = malloc(job->count * sizeof *frames);
    char *header = frames ? job_header(answers, wire, arrays, times) : NULL;
    if (header) {
        for (size_t i = 0; i < job->count; i++)
            frames[i] = fv_arrays_rest(arrays, i);
        /* The metrics come first, so that a client which has its answer also finds it counted. */
        count_items(answers->metrics, arrays);
        times->answered_ms = fv_now_ms();
        record_times(answers, job, times);
        fv_router_send(answers->router, route, header, frames, job->count, sent);
    } else {
        answer_out_of_memory(answers, route, wire->id);
        sent->run(sent->subject);
    }
    free(frames);
}
