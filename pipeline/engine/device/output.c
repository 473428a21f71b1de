#include "pipeline/engine/device/output.h"

enum { AFTER_TOWER = -1 }; /* in place of a hidden state: when every other kind of result is written */

static fv_output_job result_of(const fv_tower *tower, const fv_segment *picture, const fv_output_form *form,
                               int state)
{
    fv_output_job job = state != AFTER_TOWER ? fv_tower_state(tower, picture, state)
                        : form->logits       ? fv_tower_logits(tower, picture)
                                             : fv_tower_result(tower, picture, form->pooled);
    job.normalize = form->normalize;
    job.dtype = form->dtype;
    job.encoding = form->encoding;
    return job;
}

/* Writes the results that are to be had at `state`. It visits them in fv_batch_lay_out_results's order. */
static void write_results(void *context, int state)
{
    const fv_batch_output *o = context;
    const fv_batch *batch = o->batch;
    const fv_backend_ops *ops = batch->backend->ops;
    fv_segment_flags *flags = fv_batch_written_at(batch, 0);
    const fv_segment *picture = o->tower_segments;
    int count = 0, result = 1;
    for (int i = 0; i < batch->usage.segments; i++) {
        const fv_output_form *form = &batch->segments[i]->form;
        for (const fv_segment *end = picture + fv_picture_count(batch->segments[i]); picture < end;
             picture++) {
            for (int n = 0; n < fv_arrays_each(form); n++, result++) {
                if (state != (form->layer_count ? form->layers[n] : AFTER_TOWER))
                    continue;
                if (count == o->most_jobs) {
                    ops->write_output(o->stream, o->jobs, count);
                    count = 0;
                }
                fv_output_job *job = &o->jobs[count++];
                *job = result_of(o->tower, picture, form, state);
                job->out = fv_batch_written_at(batch, result);
                job->not_finite = &flags[i].not_finite;
            }
        }
    }
    if (count)
        ops->write_output(o->stream, o->jobs, count);
}

void fv_encode_and_write(fv_batch_output *output)
{
    const fv_batch *batch = output->batch;
    fv_tower_extras extras = {.context = output};
    for (int i = 0; i < batch->usage.segments; i++) {
        extras.logits |= batch->segments[i]->form.logits;
        if (batch->segments[i]->form.layer_count)
            extras.read_state = write_results;
    }
    fv_tower_encode(output->tower, output->stream, output->tower_segments, batch->usage.pictures, extras);
    write_results(output, AFTER_TOWER);
}
