#include "pipeline/engine/job/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

enum { RESULT_ALIGNMENT = 16 }; /* what `write_output` needs, when it writes straight into a result */

static const int *copy_layers(const fv_output_form *form)
{
    const size_t bytes = (size_t)form->layer_count * sizeof *form->layers;
    int *copy = bytes ? malloc(bytes) : NULL;
    return copy ? memcpy(copy, form->layers, bytes) : NULL;
}

fv_job *fv_job_create(const fovea_request *request, fv_output_form form)
{
    fv_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->request = *request;
    job->request.items = NULL;
    job->request.fingerprint = NULL;
    job->request.stream = request->stream ? strdup(request->stream) : NULL;
    job->request.layers = NULL;
    job->form = form;
    job->form.layers = copy_layers(&form);
    job->items = calloc(request->item_count, sizeof *job->items);
    job->base.results = calloc(request->item_count, sizeof *job->base.results);
    if (!job->items || !job->base.results || (request->stream && !job->request.stream) ||
        (form.layer_count && !job->form.layers)) {
        fv_job_free(job);
        return NULL;
    }
    job->base.count = request->item_count;
    job->base.dtype = request->dtype;
    for (size_t i = 0; i < job->base.count; i++)
        job->items[i].result = &job->base.results[i];
    job->first_tag = FV_NO_TAG;
    job->planned_at = fv_now_ms();
    job->deadline = request->deadline_ms > 0 ? job->planned_at + request->deadline_ms : INFINITY;
    return job;
}

void fv_job_item_clear(fv_job_item *item)
{
    fv_video_close(item->video);
    fv_frame_choice_free(&item->choice);
    free(item->tokens);
    free(item->crops.at);
    free(item->ranges);
    free(item->means);
    free(item->timestamps);
    free(item->segments);
    free(item->owned);
    *item = (fv_job_item){.result = item->result};
}

void fv_job_free(fv_job *job)
{
    if (!job || atomic_exchange(&job->stranded, false))
        return;
    assert(!job->active);
    for (size_t i = 0; i < job->base.count; i++)
        fv_job_item_clear(&job->items[i]);
    free(job->items);
    free((char *)job->request.stream);
    free((int *)job->form.layers);
    free(job->base.results);
    free(job);
}

static void *allocate(fv_fault *fault, size_t bytes)
{
    return fv_fault_strikes(fault, FV_FAULT_ALLOC) ? NULL : malloc(bytes);
}

static fovea_status provide_memory(fv_job_item *item, fv_fault *fault, fovea_error *err)
{
    fovea_result *result = item->result;
    if (!result->data && !(result->data = item->owned = allocate(fault, result->bytes)))
        return fv_fail(err, FOVEA_INTERNAL, "out of host memory for a result of %zu bytes", result->bytes);
    if ((uintptr_t)result->data % RESULT_ALIGNMENT)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the result's memory is not aligned to %d bytes",
                       RESULT_ALIGNMENT);

    uint8_t *out = result->data;
    const size_t step = item->segments->out_bytes;
    if (item->segments->is_video && result->rank == 1) {
        if (!(item->means = allocate(fault, step * (size_t)item->segment_count)))
            return fv_fail_memory(err);
        out = (uint8_t *)item->means;
    }
    /* A video's layers are outermost. A picture's lie within its crops. */
    FV_FOR_EACH_SEGMENT (segment, item) {
        segment->out = out;
        segment->array_stride = segment->is_video ? step * (size_t)item->segment_count : step;
        out += segment->is_video ? step : step * (size_t)fv_array_count(segment);
    }
    return FOVEA_OK;
}

void fv_job_prepare_results(fv_job *job, fv_fault *fault)
{
    job->segment_count = 0;
    for (fv_job_item *item = job->items; item < job->items + job->base.count; item++) {
        fovea_error *error = &item->result->error;
        if (error->status || !item->segment_count || provide_memory(item, fault, error) != FOVEA_OK)
            item->segment_count = 0;
        FV_FOR_EACH_SEGMENT (segment, item)
            segment->serial = job->segment_count++;
    }
    job->unstarted = job->unended = job->segment_count;
}

void fv_free_pixels(fv_job_segment *segment, fv_budget *budget)
{
    for (fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
        fv_buffer_return(budget, frame->buffer);
        frame->buffer = NULL;
    }
}
