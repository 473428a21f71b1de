#include "pipeline/engine/device/batch.h"

#include <stdlib.h>
#include <string.h>

#define IN_PLACE SIZE_MAX /* as the offset of a result */

fovea_status fv_batch_open(fv_batch *batch, fv_backend *backend, int max_segments, fovea_error *err)
{
    const size_t count = (size_t)max_segments;
    *batch = (fv_batch){.backend = backend,
                        .segments = calloc(count, sizeof(fv_job_segment *)),
                        .flags = calloc(count, sizeof *batch->flags),
                        .results = calloc(count * FOVEA_MAX_LAYERS + 1, sizeof *batch->results)};
    if (!batch->segments || !batch->flags || !batch->results)
        return fv_fail_memory(err);
    if (!(batch->uploaded = backend->ops->event_create(backend, err)) ||
        !(batch->started = backend->ops->event_create(backend, err)) ||
        !(batch->computed = backend->ops->event_create(backend, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_batch_close(fv_batch *batch)
{
    fv_backend *backend = batch->backend;
    if (!backend)
        return;
    backend->ops->free(backend, FV_MEMORY_DEVICE, batch->output);
    backend->ops->event_destroy(batch->uploaded);
    backend->ops->event_destroy(batch->started);
    backend->ops->event_destroy(batch->computed);
    free(batch->segments);
    free(batch->flags);
    free(batch->results);
}

static void add_result(fv_batch *batch, void *host, size_t bytes, bool padded, size_t *used)
{
    const bool in_place = batch->backend->host_memory && !padded;
    batch->results[batch->result_count++] =
        (fv_copy_range){host, in_place ? IN_PLACE : fv_area_append(used, bytes), bytes};
}

void fv_batch_lay_out_results(fv_batch *batch)
{
    _Static_assert(FV_STAGING_ALIGNMENT % (FV_COLUMN_MULTIPLE * sizeof(float)) == 0, "it covers the padding");
    size_t used = 0;
    const size_t flags = (size_t)batch->usage.segments * sizeof *batch->flags;
    batch->result_count = 0;
    add_result(batch, memset(batch->flags, 0, flags), flags, false, &used);
    for (int i = 0; i < batch->usage.segments; i++) {
        const fv_job_segment *segment = batch->segments[i];
        for (int array = 0; array < fv_array_count(segment); array++)
            add_result(batch, (char *)segment->out + (size_t)array * segment->array_stride,
                       segment->out_bytes, segment->form.logits, &used);
    }
}

void *fv_batch_written_at(const fv_batch *batch, int result)
{
    const fv_copy_range *range = &batch->results[result];
    return range->offset == IN_PLACE ? range->host : batch->output + range->offset;
}

void fv_batch_copy_results(const fv_batch *batch)
{
    for (const fv_copy_range *range = batch->results; range < batch->results + batch->result_count; range++)
        if (range->offset != IN_PLACE)
            memcpy(range->host, batch->output + range->offset, range->bytes);
}

fovea_status fv_batch_wait(const fv_batch *batch, fovea_error *err)
{
    return batch->backend->ops->event_wait(batch->computed, err);
}

double fv_batch_compute_ms(const fv_batch *batch)
{
    return batch->backend->ops->event_elapsed_ms(batch->started, batch->computed);
}
