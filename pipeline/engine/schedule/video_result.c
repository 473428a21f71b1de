#include "pipeline/engine/schedule/video_result.h"

const fovea_error fv_not_finite_error = {
    FOVEA_INTERNAL, "the embedding has a NaN or an infinity; if a 16-bit float overflowed, use bf16 or "
                    "32 bits for the precision and the dtype"};

/* A video's temporal patches have equally many tokens, so the mean of their means is the video's. The
 * reference back end averages them, since it can also normalize and encode the row. */
static fovea_status write_mean(const fv_job *job, const fv_job_item *item, int dim, fovea_error *err)
{
    const fv_backend_ops *ops = &fv_reference_backend;
    int32_t overflowed = 0;
    const fv_output_job output = {
        .in = {.data = item->means, .rows = item->segment_count, .cols = dim, .stride = (size_t)dim},
        .mean = true,
        .normalize = job->form.normalize,
        .dtype = job->form.dtype,
        .encoding = job->form.encoding,
        .out = item->result->data,
        .not_finite = &overflowed,
    };
    fv_backend *host = ops->open(&(fv_backend_options){.threads = 1}, err);
    if (!host)
        return err->status;
    fv_stream *stream = ops->stream_create(host, err);
    if (stream)
        ops->write_output(stream, &output, 1);
    const fovea_status status = stream ? ops->stream_wait(stream, err) : err->status;
    ops->stream_destroy(stream);
    ops->close(host);
    if (status == FOVEA_OK && overflowed)
        return fv_fail(err, fv_not_finite_error.status, "%s", fv_not_finite_error.message);
    return status;
}

static void announce(fv_job *job, const fv_job_item *item, int first)
{
    const int count = item->finished - first;
    const int64_t rows = item->result->shape[0] / item->segment_count;
    const size_t bytes = item->segments->out_bytes;
    const fovea_part part = {
        .item = (size_t)(item - job->items),
        .first_patch = first,
        .patches = count,
        .first_row = first * rows,
        .rows = count * rows,
        .offset = (size_t)first * bytes,
        .bytes = (size_t)count * bytes,
    };
    job->part(job->user, &job->base, &part);
}

fovea_status fv_advance_video_result(const fv_job_segment *segment, int dim, fovea_error *err)
{
    fv_job_item *item = segment->item;
    const int first = item->finished;
    while (item->finished < item->segment_count && item->segments[item->finished].encoded)
        item->finished++;
    if (item->finished == first)
        return FOVEA_OK;
    if (item->means)
        return item->finished == item->segment_count ? write_mean(segment->job, item, dim, err) : FOVEA_OK;
    if (segment->job->part && !segment->form.layer_count)
        announce(segment->job, item, first);
    return FOVEA_OK;
}
